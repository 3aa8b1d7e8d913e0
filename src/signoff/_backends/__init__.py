"""The agent back ends, which share one protocol. To add one, write a module and list it here."""

import re

from signoff._backends.acp import Acp
from signoff._backends.api import Api
from signoff._backends.base import Backend
from signoff._backends.claude import Claude
from signoff._backends.codex import Codex
from signoff._backends.command import Command
from signoff._backends.gemini import Gemini
from signoff._backends.opencode import OpenCode

BACKENDS: dict[str, Backend] = {
    "claude": Claude(),
    "codex": Codex(),
    "opencode": OpenCode(),
    "gemini": Gemini(),
    "acp": Acp(),
    "api": Api(),
    "command": Command(),
}

_INSTRUCTION_NAMES = "|".join(
    re.escape(name).replace(r"\.md", r"(\.\w+)?\.md")
    for backend in BACKENDS.values()
    for name in backend.instruction_names
)
_INSTRUCTIONS = re.compile(rf"(?i)(^|/)({_INSTRUCTION_NAMES})(/|$)")


def is_instruction(path: str) -> bool:
    """Whether coding agents read the file as instructions or settings, such as `AGENTS.md`."""
    return bool(_INSTRUCTIONS.search(path))
