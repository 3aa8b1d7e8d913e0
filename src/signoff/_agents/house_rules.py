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
"""A line of CLAUDE.md may take in another file with `@path`."""
_MOST_FILES = 50


def house_rules(store: Store, base: str, work: Iterable[str] = ()) -> str:
    """The rules at the root, and those of each folder that holds one of the paths or patterns in `work`.

    `SIGNOFF.md` comes from the user's checkout, and the others from `base`. None comes from a candidate.
    """
    own = store.repo.root / HOUSE_RULES
    texts = {HOUSE_RULES: own.read_text(encoding="utf-8-sig", errors="replace")} if own.is_file() else {}
    places = [f"{place.removeprefix('./').strip('/')}/" for place in work]
    folders = {path: _folder(path) for path in store.entries(base).where(_is_rules_file)}
    applying = [path for path, folder in folders.items() if not folder or _is_worked_in(folder, places)]
    headings = {path: f"{path}, for work in {folders[path]}" for path in applying if folders[path]}
    due = sorted(applying, key=lambda path: (len(folders[path]), path))
    for path in due:  # It grows by the targets of symbolic links and of `@path`.
        text, further = _read(store, base, path)
        texts.setdefault(path, text)
        due += [other for other in further if other not in due and len(due) < _MOST_FILES]
    distinct = {
        text.replace("\r\n", "\n").strip(): path for path, text in reversed(texts.items()) if text.strip()
    }
    blocks = [f"### {headings.get(path, path)}\n{text}" for text, path in reversed(distinct.items())]
    room = MAX_RULES // max(1, sum(len(block) > MAX_RULES // len(blocks) for block in blocks))
    blocks = [clip(block, room) for block in blocks]
    if elsewhere := sorted(folders.keys() - set(due)):
        blocks.append(
            f"Other folders have rules of their own, which hold for work there: {summarize_list(elsewhere, 20)}"
        )
    return "\n\n".join(blocks)


def places_named(contract: Contract) -> list[str]:
    """Where a contract says that its work lies: its scope, and the paths in its words and commands."""
    shown = [f"{c.text} {c.command or ''}" for c in contract.criteria if not c.hidden]
    words = " ".join([contract.title, contract.problem, contract.interface, *contract.steps, *shown])
    named = re.findall(r"[\w.@\[\]()-]*\w/[\w./@\[\]()-]*", words) + re.findall(r"\bcd ([\w.-]+)", words)
    return [*contract.scope, *contract.may_change, *(path.lstrip("(") for path in named)]


def _is_rules_file(path: str) -> bool:
    return path[-9:].lower() in ("agents.md", "claude.md") and bool(_RULES_FILE.fullmatch(path))


def _folder(path: str) -> str:
    """With a slash at its end, or empty for the root."""
    found = _RULES_FILE.fullmatch(path)
    return f"{found[1]}/" if found and found[1] else ""


def _is_worked_in(folder: str, places: list[str]) -> bool:
    """Whether a place lies in the folder, or is a wider one such as `src/**` that holds it."""
    return any(
        place.startswith(folder) or ((stem := re.sub(r"\*.*", "", place)) and folder.startswith(stem))
        for place in places
    )


def _read(store: Store, base: str, path: str) -> tuple[str, list[str]]:
    """A file's text, and the files of the commit that it is a symbolic link to or takes in."""
    entries = store.entries(base)
    text = store.prose(entries[path])
    is_link = entries[path].mode == LINK
    names = [text] if is_link else _IMPORT.findall(text)
    further = (posixpath.normpath(posixpath.join(posixpath.dirname(path), name)) for name in names)
    return "" if is_link else text, [other for other in further if other in entries]
