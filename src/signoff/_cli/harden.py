"""The `harden` command."""

import contextlib
import sys
from typing import TYPE_CHECKING, Annotated

import typer

from signoff._cli.output import Json, emit, open_project, say
from signoff._core.errors import EXIT_CODES
from signoff._core.text import one_line, plural

if TYPE_CHECKING:
    from signoff._harden.report import Hardening

app = typer.Typer()

_MOODS = {"fixed": "done", "skipped": "note"}


@app.command()
def harden(
    cycles: Annotated[
        int | None, typer.Option(help="Stop after this many. Default: when two find nothing new.")
    ] = None,
    include: Annotated[
        list[str] | None, typer.Option(metavar="GLOB", help="Work only on these paths.")
    ] = None,
    exclude: Annotated[
        list[str] | None, typer.Option(metavar="GLOB", help="Leave these paths alone.")
    ] = None,
    agent: Annotated[str | None, typer.Option(help="A name from [agents], or KIND[:MODEL].")] = None,
    rounds: Annotated[int | None, typer.Option(help="Grant this many more rounds.")] = None,
    jobs: Annotated[int, typer.Option(help="How many findings are fixed at once.")] = 1,
    report: Annotated[
        bool, typer.Option("--report", help="Run nothing; print the report as Markdown.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Find and fix bugs, then simplify, on the branch autoresearch/improve."""
    from signoff._cli.live import watching
    from signoff._harden.report import markdown

    project = open_project()
    if report:
        result = project.hardening()
    else:
        with contextlib.nullcontext() if as_json else watching() as listener:
            result = project.harden(
                cycles=cycles,
                include=include or (),
                exclude=exclude or (),
                agent=agent,
                rounds=rounds,
                jobs=jobs,
                listener=listener,
            )
    if as_json:
        emit(result)
    elif report:
        say(markdown(result).rstrip())
    else:
        _print_result(result)
    sys.exit(EXIT_CODES[result.stop] if result.stop and not report else 0)


def _print_result(result: "Hardening") -> None:
    from signoff._core.records import cost_in_words
    from signoff._harden.records import counts_in_words

    commits = {commit.task: commit for commit in result.commits}
    say()
    for flaw in result.findings:
        say(
            f"{flaw.state:<12} {flaw.id}  {flaw.path}:{flaw.line}  {one_line(flaw.what, 80)}",
            _MOODS.get(flaw.state),
        )
        commit = commits.pop(flaw.id, None)
        if detail := (commit.url or commit.commit[:10]) if commit else one_line(flaw.reason):
            say(f"{'':<13}{detail}")
    for commit in commits.values():
        say(f"{'simplified':<12} {one_line(commit.description, 80)} ({commit.proof})", "done")
        say(f"{'':<13}{commit.url or commit.commit[:10]}")
    spent = f"{plural(result.spent.calls, 'call')}, {cost_in_words(result.spent)}"
    if result.cycles:
        totals = f"{counts_in_words(result.counts)}; {plural(len(commits), 'simplification')}"
        say(f"Findings of {plural(len(result.cycles), 'cycle')}: {totals}. Spent: {spent}.")
    say(f"{(result.stop or 'error').capitalize()}: {result.reason}", result.stop, bold=True)
    if steps := _next_steps(result):
        say("Next: " + "\n      ".join(steps))


def _next_steps(result: "Hardening") -> list[str]:
    steps = []
    if result.stop in ("stopped", "limit"):
        steps.append("the same command carries on; after a limit, raise that first")
    if result.commits:
        steps.append(f"signoff harden --report, then signoff --branch {result.branch} merge")
    if result.stop == "done" and result.counts.skipped:
        steps.append("to try the skipped findings again, set retry = true under [harden] in signoff.toml")
    return steps
