"""Agent back ends behind one protocol. A new one is one file, and one line here."""

from signoff._agents.api import Api
from signoff._agents.backend import Backend
from signoff._agents.claude import Claude
from signoff._agents.codex import Codex
from signoff._agents.command import Command
from signoff._agents.gemini import Gemini
from signoff._agents.opencode import OpenCode

BACKENDS: dict[str, Backend] = {
    "claude": Claude(),
    "codex": Codex(),
    "opencode": OpenCode(),
    "gemini": Gemini(),
    "api": Api(),
    "command": Command(),
}
