"""Finds the formatters, linters and type checkers that a project's own scripts, hooks and CI run."""

import re
from collections.abc import Callable, Collection, Iterator
from typing import NamedTuple

from signoff._core.commands import in_folder
from signoff._core.files import name_of
from signoff._core.manifests import json_object, table_in


class Linters(NamedTuple):
    format: list[str]
    """Commands that rewrite files."""
    lint: list[str]
    """Commands that report problems."""


class _Tool(NamedTuple):
    mention: str
    """A regular expression for its name in a command or among pre-commit's hooks."""
    command: str
    formats: bool = False
    marks: tuple[str, ...] = ()
    """Names of files, and headings in pyproject.toml or setup.cfg, that show that the project uses it."""


_NPX = "npx --no-install "
_TOOLS = {
    "isort": _Tool(r"isort", "isort .", formats=True),
    "black": _Tool(r"black", "black .", formats=True, marks=("[tool.black]",)),
    "ruff format": _Tool(r"ruff[ -]format", "ruff format .", formats=True, marks=("[tool.ruff.format]",)),
    "ruff check": _Tool(
        r"ruff(?![ -]format|-pre-commit)(?:[ -]check)?",
        "ruff check .",
        marks=("ruff.toml", ".ruff.toml", "[tool.ruff"),
    ),
    "flake8": _Tool(r"flake8", "flake8 --extend-exclude=.venv,venv", marks=(".flake8", "[flake8]")),
    "pylint": _Tool(r"pylint", ""),
    "mypy": _Tool(r"mypy", "mypy .", marks=("mypy.ini", ".mypy.ini", "[tool.mypy]", "[mypy]")),
    "pyright": _Tool(r"pyright", "pyright"),
    "prettier": _Tool(r"prettier", f"{_NPX}prettier --write .", formats=True),
    "eslint": _Tool(r"eslint", f"{_NPX}eslint ."),
    "tsc": _Tool(r"tsc", f"{_NPX}tsc --noEmit"),
    "gofmt": _Tool(r"go[ -]?fmt", "gofmt -w .", formats=True),
    "go vet": _Tool(r"go[ -]vet", "go vet ./..."),
    "golangci-lint": _Tool(r"golangci-lint(?:-action)?", "golangci-lint run"),
    "cargo fmt": _Tool(
        r"cargo[ -](?:\+\S+ )?fmt", "cargo fmt --all", formats=True, marks=("rustfmt.toml", ".rustfmt.toml")
    ),
    "cargo clippy": _Tool(r"cargo[ -](?:\+\S+ )?clippy", "cargo clippy --all-targets -- -D warnings"),
}
_TAKE_PATHS = ("ruff check", "flake8", "pylint", "mypy", "pyright")
"""The paths and options that the project gives these decide what they find, so its own command is kept."""
_COMMAND_FILES = re.compile(
    r"(\.github/workflows/[^/]+\.ya?ml|\.gitlab-ci\.yml|\.circleci/config\.yml|\.pre-commit-config\.ya?ml"
    r"|(GNU)?[Mm]akefile|[Jj]ustfile|tox\.ini|(scripts?|\.ci)/(lint|check|format|run)[\w.-]*)"
)
_START = r"""(?:^[\s@-]*(?:run:|id:|entry:|script:|commands ?=|uses: \S*/)?|&&|;|\$\()\s*["']?"""
_LAUNCHER = r"(?:(?:uv|poetry|pdm|hatch|pipenv) run (?:--\S+ )*|uvx |npx |python3? -m |\S*/bin/|\$\{?\w+\}?)?"
_FORMAT_SCRIPTS = ("format", "fmt", "format:write", "format:fix", "prettier")
_LINT_SCRIPTS = ("lint", "typecheck", "type-check", "check-types", "check:types", "types", "test:types")
_SETTINGS = re.compile(
    r"\.?ruff\.toml|\.flake8|\.?mypy\.ini|\.?pylintrc|pyrightconfig\.json|\.isort\.cfg|\.eslint(rc|ignore).*"
    r"|eslint\.config\.\w+|biome\.jsonc?|tsconfig.*\.json|\.golangci\.\w+|\.?clippy\.toml|setup\.cfg"
)
PYPROJECT_TABLES = ("ruff", "mypy", "pylint", "pyright", "flake8")


def is_linter_settings(path: str) -> bool:
    return bool(_SETTINGS.fullmatch(name_of(path)))


def find_linters(paths: Collection[str], read: Callable[[str], str], folders: Collection[str]) -> Linters:
    """`folders` are those of the project's stacks. `read` returns a file's text, or "" if there is none."""
    found, commands = (
        Linters([], []),
        "\n".join(read(p) for p in sorted(paths) if _COMMAND_FILES.fullmatch(p)),
    )
    for folder in sorted({"", *folders}):

        def read_here(name: str, folder: str = folder) -> str:
            return read(f"{folder}/{name}".removeprefix("/"))

        for formats, command in (
            *_from_scripts(read_here),
            *_from_tools(read_here, "" if folder else commands),
        ):
            (found.format if formats else found.lint).append(in_folder(folder, command))
    return found


def _from_scripts(read: Callable[[str], str]) -> Iterator[tuple[bool, str]]:
    scripts = table_in(json_object(read("package.json")), "scripts")
    writing = (
        n
        for n in _FORMAT_SCRIPTS
        if n in scripts and not re.search(r"--(check|list-diff)| -[cl]\b", str(scripts[n]))
    )
    yield from ((True, f"npm run --silent {name}") for name in list(writing)[:1])
    yield from ((False, f"npm run --silent {name}") for name in _LINT_SCRIPTS if name in scripts)


def _from_tools(read: Callable[[str], str], commands: str) -> Iterator[tuple[bool, str]]:
    settings = read("pyproject.toml") + read("setup.cfg") + read("tox.ini")
    scripts = table_in(json_object(read("package.json")), "scripts")
    from_scripts = {formats for formats, _ in _from_scripts(read)}
    commands += "".join(f"\n{text}" for text in scripts.values() if "prettier" in str(text))
    for name, tool in _TOOLS.items():
        used = re.search(rf"(?m){_START}{_LAUNCHER}(?:{tool.mention})(?![\w:/=<>-])([^\n;&|#]*)", commands)
        is_marked = any(mark in settings if mark[0] == "[" else read(mark) for mark in tool.marks)
        if not (used or is_marked) or (tool.command.startswith(_NPX) and tool.formats in from_scripts):
            continue
        command, arguments = tool.command, used[1].strip(" \t\r\"'") if used else ""
        if name in _TAKE_PATHS and arguments and re.fullmatch(r"[\w\s./=,-]+", arguments):
            kept = (word for word in arguments.split() if not re.match(r"--(fix|output-format=|diff)", word))
            command = " ".join([name, *kept])
        elif name == "mypy" and re.search(
            r"(?ms)^\[(tool\.)?mypy\][^\[]*?^(files|packages) *=", settings + read("mypy.ini")
        ):
            command = name
        if command:
            yield tool.formats, command
