"""The Markdown that signoff writes and reads back: headings and bullets of the form `Key name: value`.

A multi-line value follows as a block quote. A value that fits neither form is written as a JSON string.
"""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from signoff._core.errors import UsageError
from signoff._core.table import suggestion_for
from signoff._core.text import one_line

VERSION = 1

_HEADER = re.compile(r"^\s*<!-- signoff (tasks|plan|questions) (\d+)\b", re.M | re.I)
_ENTRY = re.compile(r"(#{2,6}|\s*[-*+])\s+\**([A-Za-z-]+)(?: +([^\s:]+))?\**:\**(?:\s+(.*))?")
_QUOTE = re.compile(r"\s*> ?(.*)")


@dataclass
class Node:
    """One heading or bullet, with the bullets nested under it."""

    key: str
    value: str = ""
    name: str = ""
    children: list["Node"] = field(default_factory=list)
    line: int = 0
    code: bool = False
    """Whether to write the value in backticks."""

    def all(self, key: str) -> list["Node"]:
        return [child for child in self.children if child.key == key]

    def values(self, key: str) -> list[str]:
        return [child.value for child in self.all(key)]

    def one(self, key: str, default: str = "") -> str:
        if len(found := self.all(key)) > 1:
            raise found[1].error(f"{key.capitalize()} is given twice")
        return found[0].value if found else default

    def words(self, key: str) -> list[str]:
        return [word for value in self.values(key) for word in re.findall(r"[^\s,;`]+", value)]

    def flag(self, key: str) -> bool:
        if (word := self.one(key, "no").lower()) not in ("yes", "no", "true", "false"):
            raise self.error(f"{key.capitalize()} must be yes or no")
        return word in ("yes", "true")

    def allow(self, keys: str = "") -> None:
        """Refuse any child whose key is not in the space-separated `keys`, since it would be lost."""
        for child in self.children:
            if child.key not in keys.split():
                hint = suggestion_for(child.key, keys.split()) if keys else "check its indent"
                raise child.error(f"{child.key.capitalize()!r} has no meaning here; {hint}")

    def error(self, message: str) -> UsageError:
        return UsageError(f"line {self.line}: {message}")


def kind_of(text: str) -> str | None:
    """The kind in signoff's header comment ("tasks", "plan" or "questions"), or None if there is none."""
    found = _HEADER.search(text[:2000])
    if found and found[2] != str(VERSION):
        raise UsageError(f"the file is in version {found[2]} of signoff's format; upgrade signoff")
    return found[1].lower() if found else None


def nodes_for(key: str, values: Iterable[str], *, code: bool = False) -> list[Node]:
    return [Node(key, value, code=code) for value in values if value]


def write(kind: str, title: str, advice: str, sections: Iterable[Node]) -> str:
    rows = [f"# {one_line(title)}", "", f"<!-- signoff {kind} {VERSION}. {advice} -->"]
    for section in sections:
        rows += ["", *_rows(section, "## ", "")]
    return "\n".join(rows) + "\n"


def _rows(node: Node, lead: str, indent: str) -> Iterator[str]:
    head, value = f"{lead}{' '.join(filter(None, (node.key.capitalize(), node.name)))}:", node.value
    parts = value.split("\n")
    tidy = all(part == part.rstrip() and part.replace("\t", "").isprintable() for part in parts)
    if tidy and len(parts) > 1:
        yield head
        yield from (f"{indent}> {part}".rstrip() for part in parts)
    elif not tidy or value != value.strip() or value.startswith(('"', "`")):
        yield f"{head} {json.dumps(value, ensure_ascii=not value.replace(chr(10), '').isprintable())}"
    else:
        yield f"{head} {f'`{value}`' if node.code and '`' not in value else value}".rstrip()
    for child in node.children:
        yield from _rows(child, f"{indent}- ", f"{indent}  ")


def read(text: str) -> Node:
    """Parse the text into a root node whose children are the sections."""
    root = Node("file", line=1)
    path, last, comment = [(-2, root)], root, False
    blocks: list[tuple[Node, list[str]]] = []
    for number, row in enumerate((row.rstrip() for row in text.split("\n")), 1):
        if comment or row.lstrip().startswith("<!--"):
            comment = "-->" not in row
        elif not row or (last is root and not row.startswith("##")):
            continue
        elif quote := _QUOTE.fullmatch(row):
            blocks[-1][1].append(quote[1])
        elif entry := _ENTRY.fullmatch(row):
            depth = -1 if entry[1].startswith("#") else len(entry[1].expandtabs(4))
            while path[-1][0] >= depth:
                path.pop()
            last = Node(entry[2].lower(), _decoded(entry[4] or ""), entry[3] or "", line=number)
            path[-1][1].children.append(last)
            path.append((depth, last))
            blocks.append((last, []))
        elif row.lstrip().startswith(("#", "- ", "* ", "+ ")) or path[-1][0] < 0:
            raise UsageError(
                f"line {number}: expected `- Key: text` or `> more text`, not {one_line(row, 60)!r}"
            )
        else:
            blocks[-1][1].append(row.strip())
    for node, more in blocks:
        node.value = "\n".join([node.value, *more] if node.value else more)
    return root


def _decoded(value: str) -> str:
    if re.fullmatch(r"`[^`]+`", value):
        return value[1:-1]
    try:
        decoded = json.loads(value) if value.startswith('"') else value
    except ValueError:
        return value
    return str(decoded).encode(errors="replace").decode()
