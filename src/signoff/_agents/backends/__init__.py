"""The agent back ends, which share one protocol. To add one, write a module and list it here."""

from signoff._agents.backends.api import Api
from signoff._agents.backends.base import Backend
from signoff._agents.backends.claude import Claude
from signoff._agents.backends.codex import Codex
from signoff._agents.backends.command import Command
from signoff._agents.backends.gemini import Gemini
from signoff._agents.backends.opencode import OpenCode

BACKENDS: dict[str, Backend] = {
    "claude": Claude(),
    "codex": Codex(),
    "opencode": OpenCode(),
    "gemini": Gemini(),
    "api": Api(),
    "command": Command(),
}
