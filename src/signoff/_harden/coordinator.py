"""The coordinator removes hints from red's text, as a second pass after the rules in `scrub`.

It may only delete words, so a bad reply cannot leak anything more from red to green.
"""

import json

from signoff._agents.role_client import NoUsableReply
from signoff._core.text import one_line, summarize_list
from signoff._harden.records import CycleRecord, FlawRecord
from signoff._harden.replies import CoordinatorReply, ShortenedFinding
from signoff._harden.scrub import MAX_PROSE, only_deletes
from signoff._harden.store import HardenStore
from signoff._step.context import RunContext


def remove_hints(run: RunContext, cycle: CycleRecord) -> None:
    records = HardenStore(run.journal)
    flaws = [flaw for flaw in records.flaws(cycle.number) if flaw.state == "confirmed"]
    replies = _ask(run, cycle, flaws) if flaws else {}
    unstripped = []
    with run.journal.transaction():
        for flaw in flaws:
            reply = replies.get(flaw.id)
            if reply and _is_shortened(flaw, reply):
                records.put(
                    flaw._with(what=one_line(reply.what, MAX_PROSE), impact=one_line(reply.impact, MAX_PROSE))
                )
            else:
                unstripped.append(flaw.id)
        if unstripped:
            text = (
                f"the coordinator gave nothing usable for {summarize_list(unstripped)}, so rules alone apply"
            )
            run.journal.log("note", text)
        records.put_cycle(cycle._with(stage="green"))


def _is_shortened(flaw: FlawRecord, reply: ShortenedFinding) -> bool:
    says_something = any(map(str.isalnum, reply.what))
    return says_something and only_deletes(flaw.what, reply.what) and only_deletes(flaw.impact, reply.impact)


def _ask(run: RunContext, cycle: CycleRecord, flaws: list[FlawRecord]) -> dict[str, ShortenedFinding]:
    texts = [flaw.model_dump(include={"id", "what", "impact"}) for flaw in flaws]
    try:
        return run.roles.ask(
            "coordinator",
            "coordinator",
            f"coordinator:{cycle.number}",
            variables={"intent": "", "findings": json.dumps(texts, indent=1, ensure_ascii=False)},
            answer=CoordinatorReply,
            accept=lambda reply, _: {item.id: item for item in reply.findings},
            optional=True,
        )
    except NoUsableReply:
        return {}
