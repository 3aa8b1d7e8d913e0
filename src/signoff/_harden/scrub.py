"""Removes red's method and suggested fix from the rest of its report, with regular expressions."""

import re

from signoff._core.code_size import BACKTICKED, HASH_COMMENTS, QUOTED
from signoff._core.text import one_line

MAX_PROSE = 1000
_SHORTEST_PHRASE = 8
"""A phrase from the method or the fix is removed only if it has at least this many characters."""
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
_IDENTIFIER_LIKE = re.compile(r"_|[A-Za-z]-?\d|\d[A-Za-z]|[A-Z][A-Z-]{5}")
"""Matches a word that looks like an identifier: it has an underscore, a digit or a run of capitals."""
_TRIPLE = r'"{3}(?s:.*?)(?:"{3}|\Z)' r"|'{3}(?s:.*?)(?:'{3}|\Z)"
_DOCSTRING = rf"(?:^|(?<=:\n)[ \t]+)(?:{_TRIPLE})"
_HASHES = re.compile(rf"({_DOCSTRING}|(?:^|[ \t])#[^\n]*)|{_TRIPLE}|{QUOTED}", re.M)
_SLASHES = re.compile(rf"((?:^|[ \t])(?://[^\n]*|/\*(?s:.*?)(?:\*/|\Z)))|{QUOTED}|{BACKTICKED}", re.M)
"""In _HASHES and _SLASHES, group 1 is a comment. Strings are matched only so that they are skipped."""


class Scrubber:
    def __init__(self, private: str, source: str, inputs: str = "") -> None:
        """`private` is the text to remove: red's method and suggested fix.

        Phrases that occur in `source` (the cited file) are not removed. Nor are names that occur in `inputs`
        (the reproducer's code).
        """
        clauses = (" ".join(clause.split()).rstrip(".!?;") for clause in _CLAUSE_END.split(private))
        names = {word for word in _NAME.findall(private) if _IDENTIFIER_LIKE.search(word)} - set(
            _NAME.findall(inputs)
        )
        phrases = {
            text for text in (*clauses, *names) if len(text) >= _SHORTEST_PHRASE and text not in source
        }
        longest_first = (r"\s+".join(map(re.escape, text.split())) for text in sorted(phrases, key=len)[::-1])
        self._private_phrases = re.compile(
            rf"(?<![^\W_])({'|'.join(longest_first) or '(?!)'})(?![^\W_])", re.I
        )

    def prose(self, text: str) -> str:
        """The text without code blocks, advice, how the flaw was found, or phrases from the private text."""
        clauses = _CLAUSE_END.split(self._private_phrases.sub("", _CODE_BLOCK.sub("\n", text)))
        heads = (_before_advice(clause.strip()) for clause in clauses)
        return one_line(" ".join(head for head in heads if re.search(r"\w", head)), MAX_PROSE)

    def code(self, path: str, text: str) -> str:
        """The reproducer without the comments that reveal the method or the fix."""

        def kept(found: re.Match[str]) -> str:
            comment = found[1] or ""
            reveals = self._private_phrases.search(comment) or re.match(rf"\W*{_LABEL}", comment, re.I)
            return "" if reveals else found[0]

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
