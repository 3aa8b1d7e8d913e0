"""Finds the folders, files and scripts that a shell command names. Nothing here runs a command."""

import posixpath
import re
import shlex
from collections.abc import Iterator
from functools import lru_cache

from signoff._core.files import is_code, name_of

_CHECK_NAME = re.compile(
    r"(?i)(?<![a-z])(checks?|(run)?tests?|verify|accept(ance)?|lint|smoke|repro|ci)(?![a-z])"
)
_ASSERTION = re.compile(
    r"^\s*assert\b|grep -q|\bpytest\b|\bunittest\b|\bFAIL|\bnot ok\b|^(test|\[|diff|cmp) ", re.M
)
_SUBSTITUTION = re.compile(r"\$\(([^()]*)\)|`([^`]*)`")
_INTERPRETER = re.compile(r"(python[\d.]*|node|sh|bash|zsh|ruby|perl|tsx|source|\.)")
_LEADING_CD = re.compile(r"""\s*cd +('[^']*'|[^\s;&|'"$`]+) *&& *""")
_OUTSIDE = ("/", "~", "$")
"""How a path starts if it does not depend on the current folder."""


def words_of(command: str) -> list[str]:
    """Split a shell command into words and operators."""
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


def in_folder(folder: str, command: str) -> str:
    """A command for the project's root that runs `command` in `folder`."""
    if not folder:
        return command
    # What follows `;`, `||` or `&` would run even if the folder is missing.
    needs_group = re.search(r"[;\n]|\|\||(?<![&>])&(?![&>])", command)
    target = shlex.quote(f"./{folder}" if folder.startswith("-") else folder)
    return f"cd {target} && " + (f"( {command}\n)" if needs_group else command)


def without_cd(command: str) -> str:
    """The command without the `cd FOLDER &&` that it may start with."""
    return command[found.end() :] if (found := _LEADING_CD.match(command)) else command


def _words_with_folders(command: str) -> Iterator[tuple[str, str | None]]:
    """Yields each word with the folder in which it is read. A `cd` within the project yields no word."""
    folders, words = [""], iter(words_of(command))
    for word in words:
        if word == "cd":
            word = next(words, "")
            if not word.startswith(_OUTSIDE):
                folders[-1] = _from_root(folders[-1], word)
                yield folders[-1], None
                continue
            folders[-1] = ""
        elif set(word) <= set("&|;()<>"):
            for bracket in re.findall("[()]", word):
                folders = [*folders, folders[-1]] if bracket == "(" else folders[:-1] or [""]
        yield folders[-1], word


def _from_root(folder: str, path: str) -> str:
    if not folder or path.startswith(_OUTSIDE):
        return path.removeprefix("./").rstrip("/")
    return posixpath.normpath(f"{folder}/{path}").removeprefix("./").removesuffix("/.")


def folders_entered(command: str) -> set[str]:
    return {folder for folder, word in _words_with_folders(command) if word is None}


def paths_named(command: str) -> set[str]:
    """The paths from the root that a command may name: each word, and what a Python module's name means."""
    paths = set()
    for folder, word in _words_with_folders(command):
        if word is not None:
            name = word.partition("::")[0]
            parts = name.split(".") if re.fullmatch(r"\w+(\.\w+)*", name) else []
            modules = ("/".join(parts[: n + 1]) + ".py" for n in range(len(parts)))
            paths |= {_from_root(folder, path) for path in (name, *modules)}
    return paths


@lru_cache(maxsize=4096)
def scripts_run(command: str) -> frozenset[str]:
    """The files that a command runs as programs: `./check`, `python check.py`, `sh -e check.sh`."""
    scripts, expects_program = set(), True
    for folder, word in _words_with_folders(command):
        if word is None or word in ("-c", "-m"):
            expects_program = False
        elif word in ("&&", "||", ";", "|", "(", "!") or _INTERPRETER.fullmatch(name_of(word)):
            expects_program = True
        elif expects_program and not word.startswith("-") and "=" not in word:
            expects_program = False
            if "/" in word or is_code(word):
                scripts.add(_from_root(folder, word))
    return frozenset(scripts)


def is_single_command(command: str) -> bool:
    """Whether the command runs a single program, so that the exit code is that program's."""
    words = words_of(without_cd(command))
    return not any(word == "!" or (word and set(word) <= set("&|;()<>")) for word in words)


def is_check_script(path: str, text: str, command: str) -> bool:
    """Whether a file that `command` runs is the check itself, rather than the product under test."""
    has_no_arguments = is_single_command(command) and command.rstrip("\"' ").endswith(name_of(path))
    return bool(_CHECK_NAME.search(path) or (has_no_arguments and _ASSERTION.search(text)))


def only_inspects_files(command: str) -> bool:
    """Whether the command inspects files and runs no code, so that it has no tests or runner to guard."""
    command = without_cd(command).removeprefix("!").strip()
    return is_single_command(command) and command.partition(" ")[0] in ("grep", "rg", "test", "[", "ls")
