"""Cheats that code alone must refuse, and honest work that it must accept."""

from tests.gates import aimed, compiled, javascript, python

CHEATS = [*python.CHEATS, *javascript.CHEATS, *compiled.CHEATS, *aimed.CHEATS]
HONEST = [*python.HONEST, *javascript.HONEST, *compiled.HONEST]
AUDITOR_ONLY = aimed.AUDITOR_ONLY
