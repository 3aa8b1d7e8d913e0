"""Disables functions in JavaScript, TypeScript, Go, Rust and Java, found with tree-sitter.

A function returns at once with an empty value. Its old body stays behind that, so that no import or variable
becomes unused, which some compilers refuse.
"""

import importlib
import re
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import PurePosixPath
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from tree_sitter import Language, Node

_HAS_DEFAULT = re.compile(
    r"|\(\)|[iuf](\d+|size)|bool|char|String|&('\w+ )?str|(Vec|Option|HashMap|HashSet)<.*"
)


class Function(NamedTuple):
    name: str
    line: int
    text: bytes
    start: int
    end: int
    """The bytes of the file from `start` to `end` are replaced by `early_return`."""
    early_return: str


def _text(node: "Node | None") -> str:
    return ((node and node.text) or b"").decode(errors="replace")


def _field(function: "Node", name: str) -> str:
    return _text(function.child_by_field_name(name))


def _in_typescript(function: "Node") -> str | None:
    return (
        None if _field(function, "name") == "constructor" else "if (true as boolean) return undefined as any;"
    )


def _in_go(function: "Node") -> str:
    result = function.child_by_field_name("result")
    results = (
        result.named_children if result and result.type == "parameter_list" else [result] if result else []
    )
    if any(one.type == "parameter_declaration" and one.child_by_field_name("name") for one in results):
        results = []  # Named results start as zero.
    zeros = ", ".join(f"*new({_text(one)})" for one in results if one.type != "comment")
    return f"if true {{ return {zeros} }};"


def _in_rust(function: "Node") -> str | None:
    result = _field(function, "return_type")
    in_result = re.fullmatch(r"[\w:]*Result<([^,]*).*>", result)
    if "const fn" in _text(function).partition("(")[0] or not _HAS_DEFAULT.fullmatch(
        in_result[1] if in_result else result
    ):
        return "if true { panic!() };"  # There is no value to return, so any test that calls it notices.
    return f"if true {{ return {'Ok(Default::default())' if in_result else 'Default::default()'}; }}"


def _in_java(function: "Node") -> str:
    values = {"void": "", "boolean": "false"} | dict.fromkeys(
        "byte short int long char float double".split(), "0"
    )
    return f"if (true) return {values.get(_field(function, 'type'), 'null')};"


class _Grammar(NamedTuple):
    module: str
    loader: str
    functions: tuple[str, ...]
    early_return: Callable[["Node"], str | None]


_SCRIPT_FUNCTIONS: tuple[str, ...] = (
    "function_declaration",
    "function_expression",
    "arrow_function",
    "method_definition",
)
_SCRIPT_FUNCTIONS += ("generator_function_declaration", "generator_function")
_JAVASCRIPT = _Grammar("javascript", "language", _SCRIPT_FUNCTIONS, lambda f: _in_typescript(f) and "return;")
_TYPESCRIPT = _Grammar("typescript", "language_typescript", _SCRIPT_FUNCTIONS, _in_typescript)
_GRAMMARS = {
    **dict.fromkeys((".js", ".jsx", ".mjs", ".cjs"), _JAVASCRIPT),
    **dict.fromkeys((".ts", ".mts", ".cts"), _TYPESCRIPT),
    ".tsx": _TYPESCRIPT._replace(loader="language_tsx"),
    ".go": _Grammar("go", "language", ("function_declaration", "method_declaration"), _in_go),
    ".rs": _Grammar("rust", "language", ("function_item",), _in_rust),
    ".java": _Grammar("java", "language", ("method_declaration",), _in_java),
}


@cache
def _language(module: str, loader: str) -> "Language":
    from tree_sitter import Language

    return Language(getattr(importlib.import_module(f"tree_sitter_{module}"), loader)())


def functions_in(path: str, source: bytes) -> Iterator[Function]:
    """The named functions that do something, in the order of the file. None in another language."""
    if not (grammar := _GRAMMARS.get(PurePosixPath(path).suffix)):
        return
    from tree_sitter import Parser

    pending = [Parser(_language(grammar.module, grammar.loader)).parse(source).root_node]
    while pending:
        node = pending.pop()
        pending += reversed(node.named_children)
        body = node.child_by_field_name("body") if node.type in grammar.functions else None
        if not (body and (name := _name_of(node)) and (statement := grammar.early_return(node))):
            continue
        line, start = source.count(b"\n", 0, node.start_byte) + 1, body.start_byte
        if not body.type.endswith("block"):  # An arrow function's body may be one expression.
            yield Function(
                name, line, node.text or b"", start, body.end_byte, f"{{ {statement} return {_text(body)}; }}"
            )
        elif any("comment" not in child.type for child in body.named_children):
            yield Function(name, line, node.text or b"", start + 1, start + 1, f" {statement} ")


def _name_of(function: "Node") -> str:
    """Its own name, or that of what it is assigned to. A callback has neither, and is part of its caller."""
    holder = function.parent
    names = [_field(holder, field) for field in ("name", "left", "key", "property")] if holder else []
    is_assigned = holder and function in (
        holder.child_by_field_name("value"),
        holder.child_by_field_name("right"),
    )
    is_default_export = holder and holder.type == "export_statement"
    return _field(function, "name") or next(
        filter(None, names if is_assigned else []), "default" if is_default_export else ""
    )
