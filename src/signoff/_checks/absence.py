"""A check that something is absent (`! grep ...`) must search a path that exists and holds text."""

import re
import shlex
from collections.abc import Iterator

from signoff._checks.context import CheckContext, finding
from signoff._core.contract import criteria_with_commands
from signoff._core.records import Finding

_NEGATED_SEARCH = re.compile(
    r"""(?:^|&&|;)\s*!\s+((?:git )?[ef]?grep|rg)\s+((?:'[^']*'|"(?:\\.|[^"\\])*"|\\.|\$\([^()]*\)"""
    r"""|[^'"&|;<>()\n])+)"""
)
_REDIRECT_TARGET = re.compile(r""">\s*([^\s;&|)]+)""")
_FILTERS = ("--include", "--exclude", "--glob", "--type", "-g", "-t")
_TAKES_A_VALUE = ("-A", "-B", "-C", "-m")


def check(context: CheckContext) -> Iterator[Finding]:
    for criterion, command in criteria_with_commands(context.contract):
        for search in _NEGATED_SEARCH.finditer(command):
            lead, rest = command[: search.start(1)].rstrip().removesuffix("!"), command[search.end() :]
            if set(_REDIRECT_TARGET.findall(lead)) & set(search[2].split()):
                continue  # It searches a file that the command itself wrote, which may be empty.
            # Keep the rest of the command: it may close a loop or a bracket around the search.
            control = criterion._with(
                command=f"{lead}{{ {positive_control(search[1], search[2])}; exit; }} {rest}"
            )
            result = context.run(context.candidate, control)
            if result.passed:
                yield finding(
                    "absence", result, control, f"check {criterion.id} searches a place that holds text"
                )
            else:
                summary = (
                    "the search found no text at all, so its path is wrong or empty; it shows no absence"
                )
                yield finding("absence", result, control, summary)._with(outcome="error")


def positive_control(program: str, arguments: str) -> str:
    """Returns a command that searches the same paths, for a pattern that every line matches."""
    lexer = shlex.shlex(re.sub(r"\s\d$", "", arguments), posix=False)
    lexer.whitespace_split, lexer.commenters = True, ""
    words, filters, operands, has_pattern = list(lexer), [], [], False
    while words:
        word = words.pop(0)
        if word.startswith(_FILTERS):
            holds_its_value = "=" in word if word.startswith("--") else len(word) > 2
            filters += [word] if holds_its_value else [word, *words[:1]]
            del words[: not holds_its_value]
        elif word in _TAKES_A_VALUE or re.fullmatch(r"-[a-zA-Z]*[ef]", word):
            has_pattern |= word not in _TAKES_A_VALUE
            del words[:1]
        elif not word.startswith("-"):
            operands.append(word)
    recursive = ["-r"] if program.endswith("grep") else []
    places = operands if has_pattern else operands[1:]
    return " ".join(
        [program.replace("fgrep", "grep"), *recursive, "-l", *filters, "-e", "^", "--", *places, ">/dev/null"]
    )
