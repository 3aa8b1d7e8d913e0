"""Agent back ends behind one protocol. A new one is one file, and one line here."""

from signoff._agents.backend import Backend
from signoff._agents.claude import Claude
from signoff._agents.codex import Codex
from signoff._agents.command import Command

BACKENDS: dict[str, Backend] = {"claude": Claude(), "codex": Codex(), "command": Command()}
