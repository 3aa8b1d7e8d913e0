"""Makes knock-outs at one place in a file, to show whether any test covers that place."""

import re
from itertools import chain, islice

from signoff._checks.mutations import Knockout, emptied_bodies, removed_statements, swapped_operators
from signoff._core.code_size import tokens_of

_MOST = 6
_MOST_TRIED = 40
_FUNCTION = re.compile(r"\b(def|function|func|fn) \w|\) (=> )?\{")


def knockouts_at(path: str, source: str, line: int) -> list[Knockout]:
    """The first few knock-outs in the line and the block it opens. Each changes code, not just a comment."""
    lines = source.split("\n")
    if not 1 <= line <= len(lines):
        return []
    depth = _indent(lines[line - 1])
    end = next(
        (n for n in range(line, len(lines)) if lines[n].strip() and _indent(lines[n]) <= depth), len(lines)
    )
    above, block, below = lines[: line - 1], "\n".join(lines[line - 1 : end]), lines[end:]
    within = (
        Knockout(k.line + line - 1, k.what, "\n".join([*above, k.text, *below]))
        for k in chain(removed_statements(path, block), swapped_operators(block))
    )
    opens_a_function = path.endswith(".py") and "def " in lines[line - 1]
    bodies = (k for k in emptied_bodies(path, source) if k.line == line) if opens_a_function else ()
    code = tokens_of(path, source)
    real = (k for k in islice(chain(bodies, within), _MOST_TRIED) if tokens_of(path, k.text) != code)
    return list(islice(real, _MOST))


def _indent(text: str) -> int:
    return len(text) - len(text.lstrip())


def first_function(path: str, source: str) -> int | None:
    """The line of the first function that has something to knock out."""
    lines = (source.count("\n", 0, found.start()) + 1 for found in islice(_FUNCTION.finditer(source), _MOST))
    return next((line for line in lines if knockouts_at(path, source, line)), None)
