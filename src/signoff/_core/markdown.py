"""Escape text from users and agents, so that Markdown shows it literally."""

import re

from signoff._core.text import one_line


def escaped(text: str, limit: int = 400) -> str:
    """Return the text as one line that cannot form a link, tag, table cell or mention."""
    return _literal(one_line(text, limit))


def _literal(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|#!~&$])", r"\\\1", text).replace("@", "@\u2060")


def code_span(text: str) -> str:
    text = one_line(text, 400)
    fence = "`" * (1 + max(map(len, re.findall(r"`+", text)), default=0))
    return f"{fence} {text} {fence}" if "`" in text else f"`{text}`"


def escaped_with_code(text: str, limit: int) -> str:
    """Like `escaped`, but what stands between single backticks is shown as code."""
    pieces = re.split(r"(?<!`)`([^`]+)`(?!`)", one_line(text, limit))
    return "".join(f"`{piece}`" if number % 2 else _literal(piece) for number, piece in enumerate(pieces))
