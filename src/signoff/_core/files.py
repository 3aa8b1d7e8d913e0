"""Classifies files by their paths."""

import re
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
    r"|pnpm-workspace\.yaml|\.yarnrc\.yml|go\.work"
    r"|Cargo\.toml|go\.mod|Gemfile|[^/]*\.gemspec|composer\.json|pom\.xml|build\.gradle(\.kts)?)$"
)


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


def is_test_module(path: str) -> bool:
    return bool(_TEST_MODULE.search(path))


def is_runner(path: str) -> bool:
    """Whether the file controls which tests run, or how they are reported."""
    return bool(_RUNNER.search(path))


def is_manifest(path: str) -> bool:
    """Whether the file lists dependencies to install."""
    return name_of(path) in LOCK_FILES or bool(_MANIFEST.search(path))


def folders_above(path: str) -> list[str]:
    """The folders that hold `path`, nearest first. The last is the root, which is the empty string."""
    names = path.split("/")[:-1]
    return ["/".join(names[:count]) for count in range(len(names), -1, -1)]


def is_under(path: str, folder: str) -> bool:
    """Whether `path` is `folder` or lies inside it. The root is the empty string."""
    return not folder or f"{path}/".startswith(f"{folder}/")


def sets_attributes(path: str) -> bool:
    return name_of(path) == ".gitattributes"
