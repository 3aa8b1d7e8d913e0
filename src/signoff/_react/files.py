"""The tools that read and change files. None of them can reach outside one folder."""

import base64
import difflib
import mimetypes
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import regex

from signoff._core.globs import compiled
from signoff._core.text import one_line, plural
from signoff._host.folders import read_regular
from signoff._host.repo import TOOL_OUTPUT
from signoff._react.tool import IMAGE_TYPES, MAX_IMAGE, Outcome, Tool, ToolError

LARGEST_FILE = 5_000_000
_DEFAULT_LINES, _MAX_HITS, _MAX_ENTRIES, _MAX_LINE_WIDTH = 400, 100, 300, 2000
_SEARCH_SECONDS = 5


class Files:
    def __init__(self, folder: Path, *, hidden: Sequence[Path] = (), read_only: Sequence[Path] = ()) -> None:
        """The agent cannot see the `hidden` paths. It can read the `read_only` ones but not change them."""
        self._root = folder.resolve()
        self._hidden = [path for path in hidden if not self._root.is_relative_to(path)]
        self._read_only = [path.resolve() for path in read_only]

    def tools(self, *, writing: bool) -> list[Tool]:
        read_tools = [Tool(self.read), Tool(self.search), Tool(self.list_, name="list")]
        return read_tools + ([Tool(self.edit), Tool(self.write)] if writing else [])

    def read(self, path: str, start: int = 1, lines: int = _DEFAULT_LINES) -> str | Outcome:
        """Read a text file, with line numbers, or look at a picture. `start` is the first line to show."""
        if (kind := mimetypes.guess_type(path)[0]) in IMAGE_TYPES:
            data = read_regular(self._existing(path), MAX_IMAGE + 1) or b""
            if len(data) <= MAX_IMAGE and data.startswith((b"\x89PNG", b"\xff\xd8", b"GIF8", b"RIFF")):
                return Outcome(f"[image {path}]", images=((kind, base64.b64encode(data).decode()),))
        rows = self._text(path).removeprefix("\ufeff").removesuffix("\n").split("\n")
        if rows == [""]:
            return f"{path} is empty."
        if not 1 <= start <= len(rows) or lines < 1:
            raise ToolError(f"{path} has lines 1 to {len(rows)}; ask for at least one of them.")
        shown = rows[start - 1 : start - 1 + lines]
        left = len(rows) - start + 1 - len(shown)
        more = [f"[{plural(left, 'more line')}; read on with start={start + len(shown)}]"] if left else []
        return "\n".join([*(f"{n}| {_truncate_line(row)}" for n, row in enumerate(shown, start)), *more])

    def search(self, pattern: str, path: str = ".") -> str:
        """Find the lines that match a regular expression, in a file or under a folder."""
        try:
            wanted = regex.compile(pattern, regex.M)
        except regex.error as error:
            raise ToolError(
                f"That is no regular expression: {error}. Put \\ before ( [ * + and ?."
            ) from error
        hits: list[str] = []
        searched = 0
        for file in self._files_under(path):
            data = read_regular(file, LARGEST_FILE)
            if not data or b"\0" in data:
                continue
            searched += 1
            text = data.decode(errors="replace").replace("\r\n", "\n")
            if not wanted.search(text, timeout=_SEARCH_SECONDS):
                continue
            for number, row in enumerate(text.split("\n"), 1):
                if wanted.search(row, timeout=_SEARCH_SECONDS):
                    if len(hits) == _MAX_HITS:
                        return "\n".join([*hits, "[there are more; narrow the pattern or the path]"])
                    hits.append(f"{file.relative_to(self._root)}:{number}: {one_line(row, 300)}")
        if not hits:
            raise ToolError(f"No line matches {pattern} in {plural(searched, 'text file')} under {path}.")
        return "\n".join(hits)

    def list_(self, path: str = ".") -> str:
        """List the files under a folder, but for ignored ones."""
        folder = self._existing(path)
        names = [file.relative_to(self._root) for file in self._files_under(path)]
        if not names:
            raise ToolError(f"There is no file under {path}.")
        if len(names) <= _MAX_ENTRIES:
            return "\n".join(map(str, names))
        depth = len(folder.relative_to(self._root).parts) + 1
        tops = dict.fromkeys("/".join(n.parts[:depth]) + "/" * (len(n.parts) > depth) for n in names)
        note = (
            f"[{len(names):,} files in all, so only the first {_MAX_ENTRIES} entries of this level are shown]"
        )
        return "\n".join([*list(tops)[:_MAX_ENTRIES], note])

    def edit(self, path: str, old: str, new: str) -> str:
        """Replace the text `old`, which must occur exactly once in the file, by `new`."""
        file, text = self._changeable(path), self._text(path)
        if "\r\n" in text:
            old, new = (re.sub(r"\r?\n", "\r\n", part) for part in (old, new))
        if not old or old == new:
            raise ToolError("Nothing changed: `old` must hold text from the file, and `new` something else.")
        if text.count(old) > 1:
            raise ToolError(
                f"`old` occurs {text.count(old)} times in {path}; give more of the text around it."
            )
        if old not in text:
            rows = [row for row in text.splitlines()[:5000] if len(row) < 300]
            close = difflib.get_close_matches(old.strip().partition("\n")[0][:300], rows, n=1)
            hint = f"The closest line is:\n{close[0]}" if close else "Read the file again."
            raise ToolError(f"`old` does not occur in {path}. Copy it exactly, without line numbers. {hint}")
        number = text.count("\n", 0, text.index(old)) + 1
        file.write_bytes(text.replace(old, new).encode(errors="surrogateescape"))
        return f"Edited {path} at line {number}: {one_line(new) or '(removed)'}"

    def write(self, path: str, content: str) -> str:
        """Create a file, or replace all of one."""
        file, data = self._changeable(path), content.encode()
        if file.exists() and not file.is_file():
            raise ToolError(f"{path} is there already, and is no plain file.")
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(data)
        return f"Wrote {plural(len(content.splitlines()), 'line')} to {path}."

    def _inside(self, path: str) -> Path:
        file = (self._root / path).resolve()
        if not file.is_relative_to(self._root):
            raise ToolError(f"{path} is outside the workspace. Give a path relative to it.")
        if not self._is_visible(file):
            raise ToolError(f"{path} is kept from agents.")
        return file

    def _is_visible(self, file: Path) -> bool:
        in_git = ".git" in map(str.lower, file.relative_to(self._root).parts)
        return not in_git and not _within(file, self._hidden)

    def _changeable(self, path: str) -> Path:
        file = self._inside(path)
        if _within(file, self._read_only):
            raise ToolError(f"{path} may be read, but not changed.")
        return file

    def _existing(self, path: str) -> Path:
        file = self._inside(path)
        if not file.exists():
            siblings = os.listdir(file.parent) if file.parent.is_dir() else []
            close = difflib.get_close_matches(file.name, siblings, n=1)
            hint = (
                f"Did you mean {Path(path).with_name(close[0])}?" if close else "`list` shows what there is."
            )
            raise ToolError(f"There is no {path}. {hint}")
        return file

    def _text(self, path: str) -> str:
        data = read_regular(self._existing(path), LARGEST_FILE + 1)
        if data is None:
            raise ToolError(f"{path} is not a file; `list` shows a folder.")
        if len(data) > LARGEST_FILE or b"\0" in data:
            raise ToolError(f"{path} is not a text file of up to {LARGEST_FILE:,} bytes.")
        return data.decode(errors="surrogateescape")

    def _files_under(self, path: str) -> Iterator[Path]:
        top = self._existing(path)
        gitignore = (read_regular(self._root / ".gitignore", LARGEST_FILE) or b"").decode(
            "utf-8-sig", "replace"
        )
        ignored = compiled(
            (*TOOL_OUTPUT, *(row for row in gitignore.splitlines() if not row.startswith("#")))
        )
        asked_for = ignored.match_file(f"{top.relative_to(self._root)}/") and top != self._root

        def is_shown(file: Path, suffix: str = "") -> bool:
            return self._is_visible(file) and (
                asked_for or not ignored.match_file(f"{file.relative_to(self._root)}{suffix}")
            )

        if not top.is_dir():
            yield top
        for parent, folders, files in os.walk(top):
            folders[:] = sorted(name for name in folders if is_shown(Path(parent, name), "/"))
            yield from filter(is_shown, (Path(parent, name) for name in sorted(files)))


def _within(file: Path, paths: Sequence[Path]) -> bool:
    """Whether the file is at or under one of the paths. Ignores case, as some file systems do."""
    return f"{file}/".casefold().startswith(tuple(f"{path}/".casefold() for path in paths))


def _truncate_line(row: str) -> str:
    row = row.removesuffix("\r")
    return (
        row
        if len(row) <= _MAX_LINE_WIDTH
        else f"{row[:_MAX_LINE_WIDTH]}[{len(row) - _MAX_LINE_WIDTH:,} more characters]"
    )
