"""Finds the formatters, linters and type checkers that a project's own scripts, hooks and CI run."""

import re
import shlex
from collections.abc import Callable, Collection, Iterator
from typing import NamedTuple

from signoff._core.commands import in_folder
from signoff._core.files import name_of
from signoff._core.manifests import json_object, table_in
from signoff._core.pre_commit import Hook, hooks_in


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
        r"ruff(?![ -]format)(?:[ -]check)?",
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
_TAKE_OPTIONS = ("isort", "black", "ruff format", "ruff check", "flake8", "pylint", "mypy", "pyright")
"""The paths and options that the project gives these decide what they do, so they are kept."""
_NOT_KEPT = re.compile(
    r"-c|--(fix|unsafe-fixes|show-fixes|exit-non-zero.*|output-format=.*|diff|check(-only)?)"
)
_COMMAND_FILES = re.compile(
    r"(\.github/workflows/[^/]+\.ya?ml|\.gitlab-ci\.yml|\.circleci/config\.yml"
    r"|(GNU)?[Mm]akefile|[Jj]ustfile|tox\.ini|(scripts?|\.ci)/(lint|check|format|run)[\w.-]*)"
)
_START = r"""(?:^[\s@-]*(?:run:|script:|commands ?=|uses: \S*/)?|&&|;|\$\()\s*["']?"""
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
    found = Linters([], [])
    commands = "\n".join(read(path) for path in sorted(paths) if _COMMAND_FILES.fullmatch(path))
    hooks = hooks_in(read(".pre-commit-config.yaml"), paths)
    for folder in sorted({"", *folders}):

        def read_here(name: str, folder: str = folder) -> str:
            return read(f"{folder}/{name}".removeprefix("/"))

        tools = _from_tools(read_here, "", []) if folder else _from_tools(read_here, commands, hooks)
        for formats, command in (*_from_scripts(read_here), *tools):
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


def _from_tools(read: Callable[[str], str], commands: str, hooks: list[Hook]) -> Iterator[tuple[bool, str]]:
    settings = "".join(map(read, ("pyproject.toml", "setup.cfg", "tox.ini", "mypy.ini")))
    scripts = table_in(json_object(read("package.json")), "scripts")
    from_scripts = {formats for formats, _ in _from_scripts(read)}
    commands += "".join(f"\n{text}" for text in scripts.values() if "prettier" in str(text))
    for name, tool in _TOOLS.items():
        uses = re.findall(rf"(?m){_START}{_LAUNCHER}(?:{tool.mention})(?![\w:/=<>-])([^\n;&|#]*)", commands)
        hook = next((hook for hook in hooks if re.fullmatch(tool.mention, hook.id)), None)
        is_marked = any(mark in settings if mark[0] == "[" else read(mark) for mark in tool.marks)
        if not (uses or hook or is_marked) or (
            tool.command.startswith(_NPX) and tool.formats in from_scripts
        ):
            continue
        command = tool.command
        if name in _TAKE_OPTIONS and (arguments := next(filter(None, map(_arguments, uses)), None)):
            command = shlex.join([*name.split(), *arguments])
        elif name == "mypy" and re.search(r"(?ms)^\[(tool\.)?mypy\][^\[]*?^(files|packages) *=", settings):
            command = name
        elif name in _TAKE_OPTIONS and hook:
            options = [word for word in hook.args if not _NOT_KEPT.fullmatch(word)]
            command = hook.on_its_files([*name.split(), *options]) or (
                command and shlex.join([*command.split(), *options])
            )
        if command:
            yield tool.formats, command


def _arguments(text: str) -> list[str]:
    """The options and paths of one use of a tool. A variable is taken for a path, and becomes the root."""
    text = re.sub(r"\$[({][^)}]*[)}]+|\$\w+|\{[^}]*\}", ".", text).strip(" \t\r\"'")
    if re.search(r"--(version|help)", text) or not re.fullmatch(r"[\w\s./=,-]+", text):
        return []
    return [word for word in text.split() if not _NOT_KEPT.fullmatch(word)]
