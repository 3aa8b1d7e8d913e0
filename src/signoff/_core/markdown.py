"""Escape text from users and agents, so that Markdown shows it literally."""

import re

from signoff._core.text import one_line


def escaped(text: str, limit: int = 400) -> str:
    """Return the text as one line that cannot form a link, tag, table cell or mention."""
    return re.sub(r"([\\`*_\[\]<>|#!~&$])", r"\\\1", one_line(text, limit)).replace("@", "@\u2060")


def code_span(text: str) -> str:
    text = one_line(text, 400)
    fence = "`" * (1 + max(map(len, re.findall(r"`+", text)), default=0))
    return f"{fence} {text} {fence}" if "`" in text else f"`{text}`"
