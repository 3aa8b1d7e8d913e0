"""Ways to disable a piece of code, to see whether any test notices."""

import ast
import difflib
import re
from collections.abc import Iterator
from typing import NamedTuple

from signoff._checks.function_bodies import functions_in

_Function = ast.FunctionDef | ast.AsyncFunctionDef
_OPPOSITES = [(" + ", " - "), (" * ", " / "), (" == ", " != "), (" === ", " !== "), (" < ", " >= ")]
_OPPOSITES += [(" > ", " <= "), (" && ", " || "), ("true", "false")]
_SWAPS = {one: other for pair in _OPPOSITES for one, other in (pair, pair[::-1])}
_SWAPPABLE = re.compile("|".join(map(re.escape, _SWAPS)) + r"""|(?<=return )(?=["'`])["'`]|\b\d+\b""")

_STATEMENT = re.compile(r"([ \t]+)(return|raise|throw|yield|[\w.\[\]]+ ?[-+*]?= |[\w.]+\().*[^\s,:({\[]\s*")


class Knockout(NamedTuple):
    line: int
    what: str
    text: str
    """The whole file after the knock-out."""
    defines: bool = False
    """True if it removes a function, so that a test that merely names the function would notice."""


def undone_hunks(path: str, old: str, new: str) -> Iterator[Knockout]:
    before, after = old.splitlines(keepends=True), new.splitlines(keepends=True)
    starts = lines_of_new_functions(path, old, new)
    for tag, i, j, k, m in difflib.SequenceMatcher(None, before, after).get_opcodes():
        if tag != "equal" and "".join(before[i:j] + after[k:m]).strip():
            text = "".join(after[:k] + before[i:j] + after[m:])
            yield Knockout(k + 1, "hunk", text, defines=any(k < line <= m for line in starts))


def lines_of_new_functions(path: str, old: str, new: str) -> list[int]:
    def defined(source: str) -> list[tuple[str, int]]:
        if path.endswith(".py"):
            return [(function.name, function.lineno) for function in _functions(source)]
        return [(function.name, function.line) for function in functions_in(path, _as_bytes(source))]

    known = dict(defined(old))
    return [line for name, line in defined(new) if name not in known]


def _as_bytes(source: str) -> bytes:
    return source.encode(errors="surrogateescape")


def emptied_bodies(path: str, source: str, *, unchanged_from: str = "") -> Iterator[Knockout]:
    """Yields a knock-out that empties the body of each function that is not also in `unchanged_from`."""
    if path.endswith(".py"):
        yield from _emptied_python_bodies(source, unchanged_from)
    data, known = _as_bytes(source), {f.text for f in functions_in(path, _as_bytes(unchanged_from))}
    for function in (function for function in functions_in(path, data) if function.text not in known):
        text = data[: function.start] + function.early_return.encode() + data[function.end :]
        yield Knockout(function.line, f"the body of {function.name}", text.decode(errors="surrogateescape"))


def _emptied_python_bodies(source: str, unchanged_from: str) -> Iterator[Knockout]:
    known = {ast.dump(function) for function in _functions(unchanged_from)}
    lines = re.findall(r"[^\r\n]*(?:\r\n?|\n|$)", source)
    for function in _functions(source):
        if ast.dump(function) in known or all(map(_does_nothing, function.body)):
            continue
        first = function.body[0]
        start = min([first.lineno, *(d.lineno for d in getattr(first, "decorator_list", ()))])
        lead = lines[start - 1].encode()[: first.col_offset].decode()
        text = "".join([*lines[: start - 1], f"{lead}pass\n", *lines[function.end_lineno :]])
        yield Knockout(function.lineno, f"the body of {function.name}", text)


def swapped_operators(source: str) -> Iterator[Knockout]:
    """Yields knock-outs that each change one operator or literal. Works for any language."""
    for found in _SWAPPABLE.finditer(source):
        other = _SWAPS.get(found[0]) or (str(int(found[0]) + 1) if found[0].isdecimal() else f"{found[0]}x")
        text = source[: found.start()] + other + source[found.end() :]
        yield Knockout(source.count("\n", 0, found.start()) + 1, f"`{found[0].strip()}`", text)


def _functions(source: str) -> list[_Function]:
    try:
        return [
            node for node in ast.walk(ast.parse(source.removeprefix("\ufeff"))) if isinstance(node, _Function)
        ]
    except (SyntaxError, ValueError, RecursionError):
        return []


def _does_nothing(statement: ast.stmt) -> bool:
    is_constant = isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)
    return is_constant or ast.unparse(statement) in ("pass", "return", "return None")


def removed_statements(path: str, source: str) -> Iterator[Knockout]:
    """Yields knock-outs that each remove one single-line statement. Works for any language."""
    lines = source.split("\n")
    for index, text in enumerate(lines):
        if found := _STATEMENT.fullmatch(text):
            stand_in = f"{found[1]}pass" if path.endswith(".py") else ""
            yield Knockout(
                index + 1, "the statement", "\n".join([*lines[:index], stand_in, *lines[index + 1 :]])
            )
