"""The `check` command."""

import json
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from signoff._cli.output import Json, emit, open_project, say
from signoff._core.errors import SignoffError, UsageError

if TYPE_CHECKING:
    from signoff._review.records import Review

_BLOCKS_THE_STOP = 2
"""See https://code.claude.com/docs/en/hooks#stop."""


def check(
    revision: Annotated[str | None, typer.Argument(help="Default: your files as they are now.")] = None,
    base: Annotated[str | None, typer.Option(metavar="REV", help="Default: the main branch.")] = None,
    require_proof: Annotated[
        bool, typer.Option("--require-proof", help="Also fail code that no test proves.")
    ] = False,
    audit: Annotated[
        bool, typer.Option("--audit", help="Also ask the auditor. This calls an agent.")
    ] = False,
    intent: Annotated[
        str | None, typer.Option(metavar="TEXT", help="What the change is for. Default: its commit messages.")
    ] = None,
    source: Annotated[Path | None, typer.Option("--from", help="Read the intent from a file.")] = None,
    agent: Annotated[str | None, typer.Option(help="The auditor, if the settings name none.")] = None,
    suite: Annotated[
        str | None, typer.Option(metavar="CMD", help="The tests, if they are not found.")
    ] = None,
    setup: Annotated[str | None, typer.Option(metavar="CMD", help="What installs the dependencies.")] = None,
    allow_unconfined: Annotated[
        bool, typer.Option("--allow-unconfined", help="Run even where there is no sandbox.")
    ] = False,
    markdown: Annotated[bool, typer.Option("--markdown", help="Print Markdown for a pull request.")] = False,
    hook: Annotated[bool, typer.Option("--hook", help="Act as Claude Code's Stop hook.")] = False,
    as_json: Json = False,
) -> None:
    """Judge any branch, or your uncommitted work: what its tests prove, and what got worse."""
    from signoff._core.user_files import read_text
    from signoff._review import text
    from signoff._review.records import EXIT_CODES

    if markdown + as_json + hook > 1 or (intent and source):
        raise UsageError("give only one of --markdown, --json and --hook, and one of --intent and --from")

    def judge() -> "Review":
        return open_project().check(
            revision,
            base=base,
            require_proof=require_proof,
            audit=audit,
            intent=read_text(source) if source else intent,
            agent=agent,
            suite=suite,
            setup=setup,
            allow_unconfined=allow_unconfined,
            listener=lambda stage: (
                print(f"checking: {stage}", file=sys.stderr) if sys.stderr.isatty() else None
            ),
        )

    if hook:
        raise typer.Exit(_as_hook(judge))
    review = judge()
    if as_json:
        emit(review)
    elif markdown:
        say(text.as_markdown(review).rstrip())
    else:
        for section in text.sections_of(review):
            say(section.heading, section.mood, bold=True)
            say("\n".join(text.rows_of(section)) + "\n")
        say(
            text.headline(review),
            {"ok": "ok", "changed": "warning", "failed": "fail"}[review.verdict],
            bold=True,
        )
    for line in text.annotations(review) if os.environ.get("GITHUB_ACTIONS") == "true" else ():
        print(line, file=sys.stderr if as_json or markdown else sys.stdout)
    raise typer.Exit(EXIT_CODES[review.verdict])


def _as_hook(judge: "Callable[[], Review]") -> int:
    """Sends the agent back once with what was found. After that, and for an error, the user is told."""
    from signoff._core.manifests import json_object
    from signoff._review.text import as_text, headline

    was_sent_back = json_object(sys.stdin.read()).get("stop_hook_active")
    try:
        review = judge()
    except SignoffError as error:
        print(f"signoff check: {error}", file=sys.stderr)
        return 1
    if review.verdict == "ok":
        return 0
    if was_sent_back:
        print(json.dumps({"systemMessage": f"signoff check: {headline(review)}. Run it for the details."}))
        return 0
    advice = "Fix what is worse. If an expectation was meant to change, tell the user which and why."
    print(f"signoff checked your work.\n\n{as_text(review)}\n\n{advice}", file=sys.stderr)
    return _BLOCKS_THE_STOP
