"""Merges a default branch that conflicts with the work. An executor resolves it, and the result is proved.

A merge keeps every commit that is pushed, so people's own commits and the review's threads stay as they are.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from signoff._agents.prompts import MAX_DIFF
from signoff._agents.replies import Audit, Claim
from signoff._agents.role_client import NoUsableReply
from signoff._checks import checks_named, prove
from signoff._checks.audit import findings_of
from signoff._core.contract import Contract
from signoff._core.errors import Halt
from signoff._core.globs import matches
from signoff._core.records import Finding
from signoff._core.text import clip, digest, summarize_list
from signoff._step.branch import CannotMerge, ship_merge, users_contract
from signoff._step.context import RunContext
from signoff._step.failures import cause
from signoff._tracker.board import GOAL

_CONTRACT = Contract(title="Resolve the merge with the default branch", keep_green=True)
_MARKER = re.compile(r"(?m)^(?:<{7}|>{7}) [0-9a-f]{40}")
"""The sides of a conflict are named by their commits."""


@dataclass
class _Merge:
    run: RunContext
    tip: str
    head: str
    plain: str
    """What git makes of the two, with its markers."""
    conflicts: list[str]

    @cached_property
    def variables(self) -> dict[str, Any]:
        store = self.run.store
        start = store.git.output_or_none("merge-base", self.tip, self.head) or store.empty_commit
        return {
            "intent": self.run.roles.intent(GOAL),
            "conflicts": self.conflicts,
            "ours": clip(store.diff(start, self.tip), MAX_DIFF // 3),
            "theirs": clip(store.diff(start, self.head), MAX_DIFF // 3),
            "suite": self.run.settings(self.tip).suite,
        }


def resolve(run: RunContext, problem: CannotMerge) -> None:
    """Ship the merge, or raise Halt. The journal has every try, so a later run pays for none again."""
    journal, store, tip, head = run.journal, run.store, run.store.tip(), problem.head
    tree, conflicts = store.merge(tip, head)
    merge = _Merge(run, tip, head, store.commit(tree, [tip, head]), conflicts)
    _require_auto_lane(run, conflicts)
    findings, refusal = [found for found in problem.findings if found.outcome != "pass"], ""
    # Further commits to the default branch give no new tries, unless they change a file that conflicts.
    theirs = digest(repr([store.entries(head).get(path) for path in conflicts]))
    for number in range(run.config.limits.stalls):
        key = f"merge:{tip}:{theirs}:{number}"
        if not journal.get_meta(key):
            run.require_round()
            with journal.transaction():
                journal.runs.charge_round("")
                journal.set_meta(key, "started")
        if (stored := journal.get_meta(key) or "") == "started":
            if not (findings := _try(merge, f"merge:{tip}:{head}:{number}", findings)):
                return
            journal.set_meta(key, findings[0].model_dump_json())
            journal.log("note", f"the merge with the default branch is refused: {cause(findings)}")
        else:
            findings = [Finding.model_validate_json(stored)]
        refusal = cause(findings)
    raise Halt(
        "stuck", f"the work could not be merged with the default branch ({refusal}); merge them yourself"
    )


def _require_auto_lane(run: RunContext, paths: Sequence[str]) -> None:
    lanes = (*run.config.lanes.review, *run.config.lanes.human)
    if covered := [path for path in paths if lanes and matches(lanes, path)]:
        raise Halt(
            "stuck",
            f"a merge with the default branch must change {summarize_list(covered)}, which needs approval; "
            "merge them yourself",
        )


def _try(merge: _Merge, key: str, earlier: Sequence[Finding]) -> list[Finding]:
    """Returns what refuses this try, or nothing if it has shipped."""
    run, store = merge.run, merge.run.store
    reply = run.roles.execute(
        "executor",
        key,
        None,
        agent_index=0,
        commit=merge.plain,
        contract=_CONTRACT,
        variables=lambda: merge.variables | {"findings": earlier},
        template="resolve",
    )
    claim = Claim.read(reply.text)
    if gave_up := (reply.fault and reply.fault.message) or claim.blocked or claim.question:
        return [Finding(check="executor", outcome="fail", summary="it did not finish", output=gave_up)]
    assert reply.tree
    candidate = store.commit(reply.tree, [merge.plain])
    resolved = sorted({*merge.conflicts, *(edit.path for edit in store.edits(merge.plain, candidate))})
    _require_auto_lane(run, resolved)
    run.monitor.stage("checking the merge")
    if refused := list(_guards(merge, candidate, resolved)):
        return refused
    audit = _audit(merge, key, candidate)
    if refused := [found for found in audit if found.outcome != "pass"]:
        return refused
    names = summarize_list(resolved)
    agents = {"executor": reply.agent, "auditor": audit[-1].agent}
    ship_merge(
        run, merge.tip, merge.head, candidate, body=f"Resolved in {names}.", resolved=resolved, **agents
    )
    run.journal.log("for_user", f"Risk: an agent resolved the merge with {merge.head[:10]} in {names}")
    return []


def _guards(merge: _Merge, candidate: str, resolved: list[str]) -> Iterator[Finding]:
    """The result must be no worse than either side, and keep the checks of the done tasks."""
    run, store = merge.run, merge.run.store
    if marked := [
        path for path in resolved if _MARKER.search(store.text(store.entries(candidate).get(path)))
    ]:
        yield Finding(
            check="merge", outcome="fail", summary=f"conflict markers are left in {summarize_list(marked)}"
        )
        return
    proofs = [(run.check_context(_CONTRACT, merge.plain, candidate), ["scope", "hygiene", "filters"])]
    for own, other, more in ((merge.tip, merge.head, ["earlier"]), (merge.head, merge.tip, [])):
        contract = users_contract(store, own, merge.plain)
        context = replace(run.check_context(contract, own, candidate), merged=other, stated=contract)
        proofs.append((context, ["old tests", "suite", *more]))
    for context, names in proofs:
        if not prove(context, checks_named(*names)):
            yield from (found for found in context.findings if found.outcome != "pass")
            return


def _audit(merge: _Merge, key: str, candidate: str) -> list[Finding]:
    run = merge.run
    try:
        return run.roles.ask(
            "auditor",
            "merge_audit",
            f"audit:{key}",
            variables=merge.variables | {"diff": clip(run.store.diff(merge.plain, candidate), MAX_DIFF // 3)},
            answer=Audit,
            accept=lambda audit, agent: findings_of(
                "audit", audit, agent, run.runner.for_one_proof(), candidate
            ),
            commit=candidate,
        )
    except NoUsableReply as error:
        raise Halt("error", f"the merge with the default branch could not be audited: {error}") from error
