"""The `init`, `doctor`, `verify`, `merge` and `gc` commands."""

from collections.abc import Iterator
from typing import Annotated

import typer

import signoff
from signoff._cli.output import Json, emit, open_project, say
from signoff._core.text import plural


def init(
    force: Annotated[bool, typer.Option("--force", help="Overwrite the file.")] = False, as_json: Json = False
) -> None:
    """Find the stacks, test commands and agents, and write signoff.toml."""
    project = open_project()
    text, path = project.init(force=force), project.root / "signoff.toml"
    if as_json:
        emit({"path": str(path), "text": text})
    else:
        say(f'Wrote {path}:\n\n{text}\nNext: signoff doctor, then signoff run "what you want"')


def _diagnoses(*, live: bool) -> Iterator["signoff.Diagnosis"]:
    project = open_project()
    for diagnosis in project.doctor(live=live):
        yield diagnosis
    if diagnosis.subject != "settings" and project._state.config().tracker:
        from signoff._tracker import api

        yield api.diagnosis(project._state)


def doctor(
    live: Annotated[bool, typer.Option("--live", help="Make one small call to each agent.")] = False,
    as_json: Json = False,
) -> None:
    """Check git, the settings, the sandbox, the agents and the suite."""
    found = []
    for diagnosis in _diagnoses(live=live):
        found.append(diagnosis)
        if not as_json:
            say(f"{diagnosis.state:<8} {diagnosis.subject}: {diagnosis.detail}", diagnosis.state)
    ok = all(diagnosis.state != "problem" for diagnosis in found)
    if as_json:
        emit({"ok": ok, "checks": found})
    raise typer.Exit(0 if ok else 1)


def verify(
    revision: Annotated[str | None, typer.Argument(help="Default: signoff/work.")] = None,
    since: Annotated[str | None, typer.Option(metavar="REV", help="Default: where the branch began.")] = None,
    as_json: Json = False,
) -> None:
    """Read each commit's receipt back from git, and run its checks again."""
    verdicts = []
    for verdict in open_project().verify(revision, since=since):
        verdicts.append(verdict)
        if not as_json:
            mood = "ok" if verdict.ok else "fail"
            say(f"{mood:<4}  {verdict.commit[:10]}  {verdict.subject}\n      {verdict.detail}", mood)
    verified = sum(verdict.ok for verdict in verdicts)
    ok = 0 < verified == len(verdicts)
    if as_json:
        emit({"ok": ok, "commits": verdicts})
    else:
        say(
            f"{verified} of {plural(len(verdicts), 'commit')} verified. Earlier commits were not looked at."
            if verdicts
            else "There is no commit to verify."
        )
        say(
            "Receipts are unsigned. They do not show who made a commit, "
            "what an auditor saw, or that the checks are the right ones."
        )
    raise typer.Exit(0 if ok else 1)


def merge(
    pr: Annotated[
        bool, typer.Option("--pr", help="Push the branch, and open or update a pull request with gh.")
    ] = False,
    squash: Annotated[bool, typer.Option("--squash", help="Make one commit of all the work.")] = False,
    as_json: Json = False,
) -> None:
    """Bring the verified commits into your branch and files."""
    if pr and squash:
        raise typer.BadParameter("a pull request is squashed by the forge's button; give --pr or --squash")
    project = open_project()
    result = project.open_pull_request() if pr else project.merge(squash=squash)
    messages = {
        "nothing to merge": "There is nothing to merge: your branch has, or once had, all of the work.",
        "fast-forward": "Merged: your files are now exactly what was verified.",
        "squash": "Merged as one commit. `signoff verify HEAD` runs its receipts on your branch.",
        "merge commit": "Merged with your own changes. signoff has not run the checks on the two together.",
    }
    if as_json:
        emit({"pull_request" if pr else "merged": result})
    else:
        say(messages.get(result, result))


def gc(
    days: Annotated[float, typer.Option(help="Keep logs that are newer.")] = 7, as_json: Json = False
) -> None:
    """Remove clones, spent candidates and old logs. Receipts always stay."""
    pruned = open_project().gc(days=days)
    if as_json:
        emit(pruned)
    else:
        say(
            f"Removed {plural(pruned.clones, 'clone')}, {plural(pruned.candidates, 'candidate')} "
            f"and {plural(pruned.logs, 'log')}."
        )
