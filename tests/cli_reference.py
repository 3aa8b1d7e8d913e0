"""`python -m tests.cli_reference` writes docs/cli.md from the command tree."""

import enum
import inspect
import typing
from pathlib import Path

import typer.main

from signoff._cli.main import app

PAGE = Path(__file__).parents[1] / "docs/cli.md"
_VALUES = {int: "N", float: "NUMBER", Path: "PATH", list[Path]: "PATH"}
_HEAD = """# Commands

This page is made by `python -m tests.cli_reference`. Every command takes `--help`. With `--json`, it
prints only JSON on stdout. The [exit code](running.md#stops) says why a run stopped; 2 is always wrong
usage or bad input.
"""


def commands(command=None, path="signoff"):
    """Every command and group with the words that call it, hidden ones too."""
    command = command or typer.main.get_command(app)
    yield path, command
    context = typer.Context(command)
    for name in command.list_commands(context) if hasattr(command, "list_commands") else ():
        yield from commands(command.get_command(context, name), f"{path} {name}")


def is_option(parameter):
    return parameter.param_type_name == "option"


def _prose(text):
    return " ".join((text or "").split()).replace("|", "\\|")


def _spelling(command, parameter):
    if not is_option(parameter):
        word = (parameter.metavar or parameter.name).upper().strip("[].") + (
            "..." if parameter.nargs < 0 else ""
        )
        return word if parameter.required else f"[{word}]"
    names = ", ".join([*parameter.opts, *parameter.secondary_opts])
    kind = typing.get_type_hints(inspect.unwrap(command.callback))[parameter.name]
    enums = [k for k in (kind, *typing.get_args(kind)) if isinstance(k, enum.EnumType)]
    choices = "|".join(word for each in enums for word in each)
    value = parameter.metavar or next(
        (_VALUES[k] for k in (kind, *typing.get_args(kind)) if k in _VALUES), choices or "TEXT"
    )
    return names if parameter.is_flag else f"{names} {value}{'...' if parameter.multiple else ''}"


def _row(command, parameter):
    words = getattr(parameter, "help", None) or ""
    if is_option(parameter) and parameter.required:
        words += " Required."
    elif parameter.default not in (None, False, "", (), []) and "Default" not in words:
        words += f" Default: {'this folder' if parameter.default == Path() else parameter.default}."
    return f"| `{_prose(_spelling(command, parameter))}` | {_prose(words)} |"


def _section(path, command):
    shown = [parameter for parameter in command.params if not getattr(parameter, "hidden", False)]
    arguments = [_spelling(command, parameter) for parameter in shown if not is_option(parameter)]
    if as_json := [parameter for parameter in shown if "--json" in parameter.opts]:
        shown.remove(*as_json)
        arguments.append("[--json]")
    rows = [
        _row(command, parameter)
        for parameter in shown
        if is_option(parameter) or getattr(parameter, "help", None)
    ]
    title = f"{'#' * max(2, len(path.split()))} `{' '.join([path, *arguments])}`"
    table = "\n".join(["| Option | Meaning |", "| --- | --- |", *rows]) if rows else ""
    return "\n\n".join(filter(None, (title, inspect.cleandoc(command.help or "").replace("\b\n", ""), table)))


def page():
    return "\n".join([_HEAD, *(f"{_section(*each)}\n" for each in commands() if not each[1].hidden)])


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
