"""The entry point of `check`."""

import os
from collections.abc import Callable
from dataclasses import dataclass

from signoff._checks.check_runner import CheckRunner
from signoff._checks.context import CheckContext
from signoff._checks.scope import SIGNOFF_FILES
from signoff._core.config import Config
from signoff._core.contract import Contract
from signoff._core.errors import SignoffError, UsageError
from signoff._core.globs import matches
from signoff._host import locks
from signoff._host.environment import Environment
from signoff._host.installs import InstallRules
from signoff._host.repo import Repo
from signoff._host.store import Store
from signoff._review import subject
from signoff._review.audit import agents_for_audit, with_audit
from signoff._review.judge import judge
from signoff._review.records import Review
from signoff._step.run import require_confinement

_PATIENCE_SECONDS = 3600


@dataclass(frozen=True)
class CheckOptions:
    base: str | None
    require_proof: bool
    audit: bool
    intent: str | None
    agent: str | None
    suite: str | None
    setup: str | None
    allow_unconfined: bool


def check(repo: Repo, revision: str | None, options: CheckOptions, announce: Callable[[str], None]) -> Review:
    if (options.intent or options.agent) and not options.audit:
        raise UsageError("an intent and an agent are for the auditor; add --audit")
    repo = subject.with_own_state(repo)
    repo.prepare()
    if (lock := locks.acquire(repo.state / "check.lock", patience=_PATIENCE_SECONDS)) is None:
        raise SignoffError("another check of this checkout has been running for an hour")
    try:
        review = _check(Store(repo), revision, options, announce)
    finally:
        os.close(lock)
    has_changes = review.to_judge or review.changed_tests
    return review._with(verdict="failed" if review.problems else "changed" if has_changes else "ok")


def _check(
    store: Store, revision: str | None, options: CheckOptions, announce: Callable[[str], None]
) -> Review:
    repo = store.repo
    store.prepare()
    base, candidate = subject.commits_of(store, revision, options.base)
    config, notes = subject.settings_for(store, base, is_committed=revision is not None)
    review = Review(base=base, revision=candidate if revision else None, notes=tuple(notes))
    if not store.edits(base, candidate):
        return review._with(notes=("there is no change",))
    intent = options.intent or repo.git(
        "log", "--reverse", "--format=%B", f"{base}..{candidate if revision else 'HEAD'}"
    )
    if options.audit and not intent.strip():
        raise UsageError('the auditor needs to know what the change is for; add --intent "..."')
    config = subject.with_found_linters(Environment(repo, _with_options(config, options), store=store), base)
    auditors = agents_for_audit(repo, config, options.agent) if options.audit else None
    require_confinement(config, ["the change's tests"])
    rules = InstallRules(for_any_suite=bool(options.suite), may_be_stale_from=(base,))
    environment = Environment(repo, config, store=store, install_rules=rules)
    contract = Contract(title="A change")
    context = CheckContext(
        CheckRunner(environment), contract, base, candidate, environment.settings(base), amendable=True
    )
    review = judge(context, review, require_proof=options.require_proof, announce=announce)
    if not auditors:
        return review
    if any(matches(SIGNOFF_FILES, path) for path in context.change.paths):
        return review._with(
            notes=(*review.notes, "there was no audit, since the change edits what instructs the auditor")
        )
    announce("audit")
    return with_audit(context, auditors, review, intent)


def _with_options(config: Config, options: CheckOptions) -> Config:
    given = {name: value for name in ("suite", "setup") if (value := getattr(options, name)) is not None}
    checks = config.checks._with(**given, **({"parts": ()} if options.suite else {}))
    sandbox = config.sandbox._with(
        allow_unconfined=config.sandbox.allow_unconfined or options.allow_unconfined
    )
    return config._with(checks=checks, sandbox=sandbox)
