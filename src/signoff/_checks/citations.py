"""Verifies an auditor's evidence: a cited line must be in the commit, and a cited command is run again."""

from collections.abc import Iterator, Sequence

from signoff._agents.replies import Evidence
from signoff._agents.role_client import BadReply
from signoff._checks.check_runner import CheckRunner
from signoff._core.records import Citation
from signoff._core.text import clip, one_line

_MAX_LINE_DISTANCE = 25
"""How far from the cited line a quote is looked for. Models count lines badly."""


def verify_evidence(
    citations: Sequence[Evidence], runner: CheckRunner, commit: str, *, supports: bool
) -> Iterator[str | Citation]:
    """Yields each piece of evidence once verified. Raises BadReply for one that is wrong.

    With `supports`, the evidence backs a passing verdict, so a cited command must pass.
    """
    for evidence in citations:
        if evidence.command:
            result = runner.run(commit, evidence.command)
            if supports and not result.passed:
                raise BadReply(
                    f"the cited command `{one_line(evidence.command)}` does not pass: {result.summary}"
                )
            yield f"$ {evidence.command}\n{clip(result.output, 1000)}({result.summary})"
        if evidence.path or not evidence.command:
            yield _cited_line(evidence, runner, commit)


def _cited_line(evidence: Evidence, runner: CheckRunner, commit: str) -> Citation:
    path, cited = runner.environment.relative_to_clone(evidence.path or ""), evidence.line or 0
    entry = runner.store.entries(commit).get(path)
    if entry is None:
        raise BadReply(f"the cited file {one_line(path)!r} is not in the commit")
    lines = runner.store.text_for_prompt(entry).removesuffix("\n").split("\n")
    quote = (evidence.quote or "").strip()
    reach = _MAX_LINE_DISTANCE if quote else 0
    near = range(max(1, cited - reach), min(len(lines), cited + reach) + 1)
    for number in sorted(near, key=lambda number: abs(number - cited)):
        text = "\n".join(lines[number - 1 : number + quote.count("\n")])
        if " ".join(quote.split()) in " ".join(text.split()):
            return Citation(commit=commit, path=path, line=number, text=one_line(text, 300))
    raise BadReply(f"line {cited} of {one_line(path)} does not hold the quoted text, nor does any near it")
