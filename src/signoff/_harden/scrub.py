"""Taking red's method and suggested fix out of the rest of its words, by rule."""

import re

from signoff._core.code_size import BACKTICKED, HASH_COMMENTS, QUOTED
from signoff._core.text import one_line

MAX_PROSE = 1000
_SHORTEST_ECHO = 8
_CLAUSE_END = re.compile(r"(?<=[.!?;])\s+|\n+")
_CODE_BLOCK = re.compile(r"```.*?(```|\Z)", re.S)
_LABEL = (
    r"(^\W*(method|approach|design)|\b((suggested|proposed|possible) )?"
    r"(fix|solution|remedy|remediation|mitigation|suggestion|recommendation))\s*:"
)
_ADVICE = re.compile(
    rf"(?i){_LABEL}"
    r"|\b(to fix|fix (it|this|by)|(the|a|one) (\w+ )?fix (is|would)|consider \w+ing|it would be better"
    r"|(can|could|should) be (fixed|replaced|changed|rewritten|refactored)"
    r"|(I|we) (found|ran|noticed|traced|tried|read|suggest|recommend)|(found|discovered) (this|it) by)\b"
    r"|^(found|discovered) (by|with)\b"
    r"|^(replace|change|rewrite|refactor|switch|use) (the|it|this|`)"
)
_NAME = re.compile(r"\w[\w-]*\w")
_COINED = re.compile(r"_|[A-Za-z]-?\d|\d[A-Za-z]|[A-Z][A-Z-]{5}")
_TRIPLE = r'"{3}(?s:.*?)(?:"{3}|\Z)' r"|'{3}(?s:.*?)(?:'{3}|\Z)"
_DOCSTRING = rf"(?:^|(?<=:\n)[ \t]+)(?:{_TRIPLE})"
_HASHES = re.compile(rf"({_DOCSTRING}|(?:^|[ \t])#[^\n]*)|{_TRIPLE}|{QUOTED}", re.M)
_SLASHES = re.compile(rf"((?:^|[ \t])(?://[^\n]*|/\*(?s:.*?)(?:\*/|\Z)))|{QUOTED}|{BACKTICKED}", re.M)
"""Each captures a comment, and passes over strings."""


class Scrubber:
    def __init__(self, private: str, source: str, inputs: str = "") -> None:
        """`private` is the method and the fix. The words of the cited file, `source`, stay usable, and so do
        the names in the reproducer's code, `inputs`.
        """
        clauses = (" ".join(clause.split()).rstrip(".!?;") for clause in _CLAUSE_END.split(private))
        names = {word for word in _NAME.findall(private) if _COINED.search(word)} - set(_NAME.findall(inputs))
        echoes = {text for text in (*clauses, *names) if len(text) >= _SHORTEST_ECHO and text not in source}
        longest_first = (r"\s+".join(map(re.escape, text.split())) for text in sorted(echoes, key=len)[::-1])
        self._echo = re.compile(rf"(?<![^\W_])({'|'.join(longest_first) or '(?!)'})(?![^\W_])", re.I)

    def prose(self, text: str) -> str:
        """The text without code blocks, advice, accounts of the search, or echoes of the private text."""
        clauses = _CLAUSE_END.split(self._echo.sub("", _CODE_BLOCK.sub("\n", text)))
        heads = (_before_advice(clause.strip()) for clause in clauses)
        return one_line(" ".join(head for head in heads if re.search(r"\w", head)), MAX_PROSE)

    def code(self, path: str, text: str) -> str:
        """A reproducer without the comments that tell the method or the fix."""

        def kept(found: re.Match[str]) -> str:
            comment = found[1] or ""
            tells = self._echo.search(comment) or re.match(rf"\W*{_LABEL}", comment, re.I)
            return "" if tells else found[0]

        return _comments(path).sub(kept, text)


def _comments(path: str) -> re.Pattern[str]:
    return _HASHES if path.endswith(HASH_COMMENTS) else _SLASHES


def without_comments(path: str, text: str) -> str:
    return _comments(path).sub(lambda found: "" if found[1] else found[0], text)


def _before_advice(clause: str) -> str:
    advice = _ADVICE.search(clause)
    return clause[: advice.start()].rstrip(" ,(-—") if advice else clause


def only_deletes(original: str, edited: str) -> bool:
    """Whether `edited` holds nothing but words of `original`, in their order."""
    words = iter(re.findall(r"\w+", original.lower()))
    return all(word in words for word in re.findall(r"\w+", edited.lower()))
