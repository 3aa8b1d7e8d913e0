"""Makes text harmless on a tracker, which acts on mentions, references and commands even in escaped text."""

import re

MARK = re.compile(r"<!-- signoff: ([\w .-]+) -->")
"""The start of each comment that signoff writes. It names what the comment is for."""
MAX_CHARS = 60_000
"""GitHub refuses a text of more than 65,536 characters."""

_WORD_JOINER = "\u2060"
_AFTER_A_TRIGGER = re.compile(
    r"(?im)@(?=\S)(?!\u2060)|[#!](?=\d)|\bGH-(?=\d)|/(?:issues|pulls?)/(?=\d)|^[ \t]*/"
)
_CLOSING = re.compile(
    r"(?i)\b((?:clos|resolv)e[sd]?|fix(?:e[sd])?|reopen(?:s|ed)?):?\s+(?=\S*(?:[#!]|GH-|/issues/|/pulls?/)\d)"
)
_SKIP_CI = re.compile(r"(?i)\[((?:skip|no)[ -](?:ci|actions)|(?:ci|actions)[ -]skip)\]|(skip-checks):")


def marked(purpose: str, text: str) -> str:
    return f"<!-- signoff: {purpose} -->\n{text}"


def replaced_in_markdown(text: str, pattern: str, replacement: str) -> str:
    """The pattern is matched against the text without backslashes and invisible characters."""
    places = [place for place, character in enumerate(text) if character not in ("\\", _WORD_JOINER)]
    pieces, end = [], 0
    for found in re.finditer(pattern, "".join(text[place] for place in places)):
        pieces += [text[end : places[found.start()]], replacement]
        end = places[found.end() - 1] + 1
    return "".join([*pieces, text[end:]])


def inert(text: str) -> str:
    """Put an invisible character into each mention, reference to an issue, and command."""
    return _AFTER_A_TRIGGER.sub(lambda found: found[0] + _WORD_JOINER, text)


def inert_in_commit(text: str) -> str:
    """Reword what would close an issue or skip CI. A commit's message gets no invisible characters."""
    return _SKIP_CI.sub(lambda found: f"({found[1] or found[2]})", _CLOSING.sub(r"\1 issue ", text))


def within_limit(text: str) -> str:
    if len(text) <= MAX_CHARS:
        return text
    return text[:MAX_CHARS].rpartition("\n")[0] + "\n\nCut here; `signoff report` prints all of it."
