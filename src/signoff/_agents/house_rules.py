"""A project's rules for agents: `SIGNOFF.md`, and the `AGENTS.md` and `CLAUDE.md` files of a commit."""

import posixpath
import re
from collections.abc import Iterable

from signoff._core.contract import Contract
from signoff._core.text import clip, summarize_list
from signoff._host.store import LINK, Store

HOUSE_RULES = "SIGNOFF.md"
MAX_RULES = 40_000

_RULES_FILE = re.compile(r"(?i)(?:(.*?)/)??(?:AGENTS|(?:\.claude/)?CLAUDE)\.md")
_IMPORT = re.compile(r"(?<!\S)@([\w./-]*\w)")
"""Matches `@path`, with which CLAUDE.md includes another file."""
_MAX_FILES = 50


def house_rules(store: Store, base: str, work: Iterable[str] = ()) -> str:
    """Return the rules of the root, and of each folder that holds a path or pattern in `work`.

    `SIGNOFF.md` comes from the user's checkout, and the others from `base`. None comes from a candidate.
    """
    signoff_md = store.repo.root / HOUSE_RULES
    texts = (
        {HOUSE_RULES: signoff_md.read_text(encoding="utf-8-sig", errors="replace")}
        if signoff_md.is_file()
        else {}
    )
    work_paths = [f"{work_path.removeprefix('./').strip('/')}/" for work_path in work]
    folders = {path: _folder(path) for path in store.entries(base).where(_is_rules_file)}
    applying = [path for path, folder in folders.items() if not folder or _is_worked_in(folder, work_paths)]
    headings = {path: f"{path}, for work in {folders[path]}" for path in applying if folders[path]}
    to_read = sorted(applying, key=lambda path: (len(folders[path]), path))
    for path in to_read:  # The list grows by the targets of symbolic links and of `@path`.
        text, referenced = _read(store, base, path)
        texts.setdefault(path, text)
        to_read += [other for other in referenced if other not in to_read and len(to_read) < _MAX_FILES]
    distinct = {
        text.replace("\r\n", "\n").strip(): path for path, text in reversed(texts.items()) if text.strip()
    }
    blocks = [f"### {headings.get(path, path)}\n{text}" for text, path in reversed(distinct.items())]
    max_block_size = MAX_RULES // max(1, sum(len(block) > MAX_RULES // len(blocks) for block in blocks))
    blocks = [clip(block, max_block_size) for block in blocks]
    if elsewhere := sorted(folders.keys() - set(to_read)):
        blocks.append(
            "Other folders have rules of their own, which hold for work there: "
            f"{summarize_list(elsewhere, 20)}"
        )
    return "\n\n".join(blocks)


def places_named(contract: Contract) -> list[str]:
    """Return the paths that a contract names: its scope, and those in its text and commands."""
    shown = [f"{c.text} {c.command or ''}" for c in contract.criteria if not c.hidden]
    words = " ".join([contract.title, contract.problem, contract.interface, *contract.steps, *shown])
    named = re.findall(r"[\w.@\[\]()-]*\w/[\w./@\[\]()-]*", words) + re.findall(r"\bcd ([\w.-]+)", words)
    return [*contract.scope, *contract.may_change, *(path.lstrip("(") for path in named)]


def _is_rules_file(path: str) -> bool:
    return path[-9:].lower() in ("agents.md", "claude.md") and bool(_RULES_FILE.fullmatch(path))


def _folder(path: str) -> str:
    """Return the folder that a rules file applies to, with a trailing slash, or "" for the root."""
    found = _RULES_FILE.fullmatch(path)
    return f"{found[1]}/" if found and found[1] else ""


def _is_worked_in(folder: str, work_paths: list[str]) -> bool:
    """Whether a path is inside the folder, or is a wider one, such as `src/**`, that contains it."""
    return any(
        path.startswith(folder) or ((stem := re.sub(r"\*.*", "", path)) and folder.startswith(stem))
        for path in work_paths
    )


def _read(store: Store, base: str, path: str) -> tuple[str, list[str]]:
    """Return a file's text, and the files of the commit that it links to or includes with `@path`."""
    entries = store.entries(base)
    text = store.text_for_prompt(entries[path])
    is_link = entries[path].mode == LINK
    names = [text] if is_link else _IMPORT.findall(text)
    referenced = (posixpath.normpath(posixpath.join(posixpath.dirname(path), name)) for name in names)
    return "" if is_link else text, [other for other in referenced if other in entries]
