"""The words of a commit message: a subject in the repository's own convention, and a wrapped body."""

import re
import textwrap
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import PurePosixPath
from typing import NamedTuple

from signoff._core.files import is_prose, is_test
from signoff._core.text import one_line

MAX_SUBJECT = 100
_WIDTH, _MAX_PARAGRAPH, _MAX_PARAGRAPHS = 72, 1500, 400
_TYPED = re.compile(r"(?i)(feat|fix|docs|style|refactor|perf|test|build|ci|chore|revert)(\([^()]*\))?!?: +")
"""See https://www.conventionalcommits.org."""
_AREA = re.compile(r"(?![A-Z]+-\d+:)[\w./*,-]{1,30}: +")
_BRACKETED_AREA = re.compile(r"\[(?![A-Z]+-\d+\])[\w ./-]{1,30}\] +")
_ANY_PREFIX = re.compile(
    "|".join(f"(?:{p.pattern.removeprefix('(?i)')})" for p in (_TYPED, _AREA, _BRACKETED_AREA))
)
_REPAIRS = re.compile(
    r"(?i)\b(fix\w*|repair|correct|bug|crash|prevent|avoid|restore|stop|no longer|don.t|do not)\b"
)
_GENERATED = re.compile(r"(Merge|Revert|Initial commit|Bump|Release|fixup!|squash!)\b|v?\d+\.\d+\S*$")


class Message(NamedTuple):
    subject: str
    body: str = ""


def in_convention(subject: str, examples: Sequence[str], paths: Sequence[str], *, is_refactor: bool) -> str:
    """Reword the start and the end of a subject as most of `examples` have them. `paths` were changed."""
    examples = [text for text in examples if text and not _GENERATED.match(text)]

    def is_usual(test: Callable[[str], object]) -> bool:
        return 2 * sum(map(bool, map(test, examples))) > len(examples)

    subject = one_line(subject, MAX_SUBJECT)
    if not examples:
        return subject
    typed, has_area = _TYPED.match(subject), _AREA.match(subject) or _BRACKETED_AREA.match(subject)
    if is_usual(_TYPED.match):
        prefix = typed[0] if typed else f"{_type_of(subject, paths, is_refactor=is_refactor)}: "
        words = subject[typed.end() :] if typed else subject
    elif is_usual(_AREA.match) or is_usual(_BRACKETED_AREA.match):
        given = has_area if not typed else None
        area = given[0].strip("[]: ") if given else _area_of(paths)
        prefix = f"{area}: " if is_usual(_AREA.match) else f"[{area}] "
        words = subject[has_area.end() :] if has_area else subject
    else:
        prefix, words = "", subject[typed.end() :] if typed else subject
    first = re.match(r"[A-Za-z][a-z]*(?= |$)", words)  # A name such as `parseURL` or `HTTP` keeps its case.
    if first and is_usual(lambda text: _without_prefix(text)[:1].islower()):
        words = words[0].lower() + words[1:]
    elif first and is_usual(lambda text: _without_prefix(text)[:1].isupper()):
        words = words[0].upper() + words[1:]
    return prefix + words.removesuffix(".") + "." * is_usual(lambda text: text.endswith("."))


def _without_prefix(subject: str) -> str:
    return subject[found.end() :] if (found := _ANY_PREFIX.match(subject)) else subject


def _type_of(subject: str, paths: Sequence[str], *, is_refactor: bool) -> str:
    if all(map(is_prose, paths)):
        return "docs"
    if all(is_test(path) or is_prose(path) for path in paths):
        return "test"
    return "refactor" if is_refactor else "fix" if _REPAIRS.search(subject) else "feat"


def _area_of(paths: Sequence[str]) -> str:
    """The folder, or else the file, that holds most of the changed code."""
    code = [path for path in paths if not (is_test(path) or is_prose(path))] or paths
    parts = (
        [p for p in PurePosixPath(path).parts if p not in ("src", "lib", "pkg", "internal")] for path in code
    )
    areas = Counter(names[-2] if len(names) > 1 else PurePosixPath(names[0]).stem for names in parts if names)
    return one_line(next(iter(areas.most_common(1)), ("all", 0))[0], 30)


def wrapped(text: str) -> str:
    """The text as paragraphs and list items of a commit's body. None of it can pass for a trailer."""
    paragraphs = []
    for paragraph in re.split(r"\n\s*\n", text.strip())[:_MAX_PARAGRAPHS]:
        items = (one_line(item, _MAX_PARAGRAPH) for item in re.split(r"\n(?=\s*[-*] )", paragraph))
        filled = (
            textwrap.fill(
                item,
                _WIDTH,
                subsequent_indent="  " * item.startswith(("- ", "* ")),
                break_long_words=False,
                break_on_hyphens=False,
            )
            for item in items
        )
        paragraphs.append("\n".join(filled))
    body = "\n\n".join(filter(None, paragraphs))
    return re.sub(r"(?im)^([\s*-]*)(Signoff-[\w-]+|[\w-]+-by):", r"\1\2 :", body)
