"""Files that hold both product and tests, such as `pyproject.toml` or a Rust module.

`with_test_part` takes the product part from one version and the test part from another.
"""

import configparser
import io
import json
import re
from collections.abc import Callable, MutableMapping
from functools import lru_cache
from typing import Any

from signoff._core.files import name_of

_RUST_TESTS = re.compile(
    r"^#\[cfg\(test\)\]\s*\n\s*(pub )?mod \w+\s*(;|\{.*?^\}|\{[^\n]*\})[ \t\r]*\n?", re.M | re.S
)
_VITE_TEST = re.compile(r"^([ \t]*)test:\s*\{([^\n]*\}|.*?^\1\}),?[ \t\r]*\n", re.M | re.S)
_VITE_START = re.compile(r"(defineConfig\(|export default )\{[ \t\r]*\n?")
_TEST_SCRIPT = re.compile(r"(pre|post)?(test|check|lint|coverage|typecheck)")


def is_mixed(path: str) -> bool:
    return _combiner_for(path) is not None


def with_test_part(path: str, product: str, tests: str) -> str:
    """Return `product` with the test part of `tests`, or unchanged if either does not parse."""
    combine = _combiner_for(path)
    try:
        return combine(product, tests) if combine else product
    except (ValueError, TypeError, AttributeError, RecursionError, configparser.Error):
        return product


@lru_cache(maxsize=64)
def without_tests(path: str, text: str) -> str:
    """A form of the file that is equal for versions that differ only in their test part."""
    # No real file has the dummy test part, so every version is rewritten, and formatted the same way.
    return with_test_part(path, text, _DUMMY_TEST_PARTS.get(name_of(path), ""))


def _copy_keys(into: MutableMapping[str, Any], source: MutableMapping[str, Any], keys: set[str]) -> bool:
    """Make `into` agree with `source` on the keys. Returns True if that changed `into`."""
    differing = sorted(key for key in keys if into.get(key) != source.get(key))
    for key in differing:
        if key in source:
            into[key] = source[key]
        else:
            del into[key]
    return bool(differing)


def _toml(table: str | None, keys: set[str]) -> Callable[[str, str], str]:
    def combine(product: str, tests: str) -> str:
        import tomlkit

        ours, theirs = tomlkit.parse(product).unwrap(), tomlkit.parse(tests).unwrap()
        into, source = (ours.setdefault(table, {}), theirs.get(table, {})) if table else (ours, theirs)
        return tomlkit.dumps(ours) if _copy_keys(into, source, keys) else product

    return combine


def _package_json(product: str, tests: str) -> str:
    ours, theirs = json.loads(product or "{}"), json.loads(tests or "{}")
    scripts, their_scripts = ours.setdefault("scripts", {}), theirs.get("scripts", {})
    changed = _copy_keys(scripts, their_scripts, set(filter(_TEST_SCRIPT.match, {*scripts, *their_scripts})))
    changed |= _copy_keys(ours, theirs, {"jest", "mocha", "ava", "c8", "nyc"})
    return json.dumps(ours, indent=2) + "\n" if changed else product


def _setup_cfg(product: str, tests: str) -> str:
    def sections(text: str) -> dict[str, dict[str, str]]:
        parser = configparser.RawConfigParser()
        parser.read_string(text)
        return {name: dict(parser[name]) for name in parser.sections()}

    ours = sections(product)
    if not _copy_keys(ours, sections(tests), {"tool:pytest", "coverage:run", "coverage:report"}):
        return product
    parser, text = configparser.RawConfigParser(), io.StringIO()
    parser.read_dict(ours)
    parser.write(text)
    return text.getvalue()


def _joined_matches(pattern: re.Pattern[str], text: str) -> str:
    return "".join(match[0] for match in pattern.finditer(text))


def _rust(product: str, tests: str) -> str:
    wanted = _joined_matches(_RUST_TESTS, tests)
    if wanted == _joined_matches(_RUST_TESTS, product):
        return product
    return f"{_RUST_TESTS.sub('', product).rstrip()}\n\n{wanted}".rstrip() + "\n"


def _vite(product: str, tests: str) -> str:
    wanted = _joined_matches(_VITE_TEST, tests)
    if wanted == _joined_matches(_VITE_TEST, product):
        return product
    return _VITE_START.sub(lambda start: start[0] + wanted, _VITE_TEST.sub("", product), count=1)


_COMBINERS = {
    "pyproject.toml": _toml("tool", {"pytest", "coverage", "tox"}),
    "Cargo.toml": _toml(None, {"test"}),
    "package.json": _package_json,
    "setup.cfg": _setup_cfg,
}


_DUMMY_TEST_PARTS = {
    "pyproject.toml": "tool.pytest = 0",
    "Cargo.toml": "test = 0",
    "package.json": '{"jest": 0}',
    "setup.cfg": "[tool:pytest]\nnone = 0",
}


def _combiner_for(path: str) -> Callable[[str, str], str] | None:
    if path.endswith(".rs"):
        return _rust
    return _vite if name_of(path).startswith("vite.config.") else _COMBINERS.get(name_of(path))
