"""Classify files by their paths, and find the files that a shell command names."""

import re
import shlex
from functools import lru_cache
from pathlib import PurePosixPath

CODE = frozenset(
    ".py .pyc .pth .so .js .jsx .mjs .cjs .ts .tsx .mts .cts .go .rs .rb .java .kt .c .cc .cpp .h .cs "
    ".php .swift .sh .bash .pl .t .bats .lua .ex .exs .scala .dart .R .hs .zig .jl .clj .ml .vue".split()
)
LOCK_FILES = frozenset(
    "uv.lock poetry.lock pdm.lock Pipfile.lock package-lock.json pnpm-lock.yaml yarn.lock bun.lock "
    "Cargo.lock go.sum Gemfile.lock composer.lock".split()
)
DEPENDENCY_FOLDERS = frozenset({".venv", "venv", "node_modules"})

_TEST_MODULE = re.compile(
    r"(^|/)(test_[^/]*\.(py|sh|rb)|tests?\.(py|sh|[cm]?js)|[^/]*_(test|spec)\.(py|go|rb|sh|lua|exs|dart|[cm]?js)"
    r"|[^/]*\.(test|spec)\.[cm]?[jt]sx?|test-[^/]*\.[cm]?js|tests\.rs)$"
)
_TEST_FOLDER = re.compile(r"(^|/)(tests?|__tests__|__snapshots__|__mocks__|testdata)/|^(spec|testing)/")
_RUNNER = re.compile(
    r"(^|/)(conftest\.py|\.?pytest\.(ini|toml)|tox\.ini|noxfile\.py|\.coveragerc|(site|user)customize\.py"
    r"|[^/]*\.pth|(GNU)?[Mm]akefile|[Jj]ustfile|\.rspec|\.npmrc|\.mocharc\.\w+|\.cargo/config(\.toml)?"
    r"|(jest|vitest|playwright)\.(config|setup|workspace)\.\w+|[^/]*\.(dist|egg)-info/entry_points\.txt)$"
    r"|^(src/)?(_?pytest|unittest|pluggy)(\.py$|/)"
)
_METADATA = re.compile(r"(?i)\.(md|rst|txt|adoc|pdf|png|jpg|svg)$|^\.|^(readme|licen[cs]e|copying|signoff)\b")
_PROSE = re.compile(r"\.(md|rst|adoc)$|(^|/)(README|CHANGE(S|LOG)|HISTORY|NEWS|AUTHORS)(\.txt)?$", re.I)
_MANIFEST = re.compile(
    r"(^|/)(pyproject\.toml|setup\.(py|cfg)|requirements[^/]*(/[^/]*)?\.txt|Pipfile|package\.json"
    r"|Cargo\.toml|go\.mod|Gemfile|[^/]*\.gemspec|composer\.json|pom\.xml|build\.gradle(\.kts)?)$"
)
_CHECK_NAME = re.compile(
    r"(?i)(?<![a-z])(checks?|(run)?tests?|verify|accept(ance)?|lint|smoke|repro|ci)(?![a-z])"
)
_ASSERTION = re.compile(
    r"^\s*assert\b|grep -q|\bpytest\b|\bunittest\b|\bFAIL|\bnot ok\b|^(test|\[|diff|cmp) ", re.M
)
_SUBSTITUTION = re.compile(r"\$\(([^()]*)\)|`([^`]*)`")
_INTERPRETER = re.compile(r"(python[\d.]*|node|sh|bash|zsh|ruby|perl|tsx|source|\.)")


def name_of(path: str) -> str:
    return path.rpartition("/")[2]


def is_code(path: str) -> bool:
    return PurePosixPath(path).suffix in CODE


def is_project_metadata(path: str) -> bool:
    """Whether a project could have this file before it has code: prose, licence, dot file or manifest."""
    return bool(_METADATA.search(path) or is_manifest(path)) and not (is_test(path) or is_code(path))


def is_prose(path: str) -> bool:
    return bool(_PROSE.search(path)) and not is_test(path)


def is_project_content(path: str) -> bool:
    return not is_project_metadata(path)


def is_test(path: str) -> bool:
    """Whether the file is a test, or a helper or data file kept with the tests."""
    return bool(_TEST_MODULE.search(path) or _TEST_FOLDER.search(path))


def is_runner(path: str) -> bool:
    """Whether the file controls which tests run, or how they are reported."""
    return bool(_RUNNER.search(path))


def is_manifest(path: str) -> bool:
    """Whether the file lists dependencies to install."""
    return name_of(path) in LOCK_FILES or bool(_MANIFEST.search(path))


def words_of(command: str) -> list[str]:
    """Split a shell command into words and operators. Only for finding names in it, never for running it."""
    lexer = shlex.shlex(command, posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    if re.search(r"\S#|\\\s#", command):  # To the shell, no comment starts inside a word.
        lexer.commenters = ""
    try:
        words = list(lexer)
    except ValueError:
        return command.split()
    substituted = ("".join(found) for word in words for found in _SUBSTITUTION.findall(word))
    return words + [word for inner in substituted for word in ("(", *words_of(inner), ")")]


def paths_named(command: str) -> set[str]:
    """The paths that a command may name: each word, and the files that a dotted Python name could mean."""
    paths = {word.partition("::")[0].removeprefix("./").rstrip("/") for word in words_of(command)}
    dotted = [path.split(".") for path in paths if re.fullmatch(r"\w+(\.\w+)*", path)]
    return paths | {"/".join(parts[: n + 1]) + ".py" for parts in dotted for n in range(len(parts))}


@lru_cache(maxsize=4096)
def scripts_run(command: str) -> frozenset[str]:
    """The files that a command runs as programs: `./check`, `python check.py`, `sh -e check.sh`."""
    scripts, expects_program = set(), True
    for word in words_of(command):
        if word in ("&&", "||", ";", "|", "(", "!") or _INTERPRETER.fullmatch(name_of(word)):
            expects_program = True
        elif word in ("-c", "-m"):
            expects_program = False
        elif expects_program and not word.startswith("-") and "=" not in word:
            expects_program = False
            if "/" in word or is_code(word):
                scripts.add(word.removeprefix("./"))
    return frozenset(scripts)


def is_single_command(command: str) -> bool:
    """Whether the command runs a single program, so that the exit code is that program's."""
    return not any(word == "!" or (word and set(word) <= set("&|;()<>")) for word in words_of(command))


def is_check_script(path: str, text: str, command: str) -> bool:
    """Whether a file that `command` runs is the check itself, rather than the product under test."""
    has_no_arguments = is_single_command(command) and command.rstrip("\"' ").endswith(path)
    return bool(_CHECK_NAME.search(path) or (has_no_arguments and _ASSERTION.search(text)))
