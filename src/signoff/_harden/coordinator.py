"""A second pass over red's prose. It can only delete words, so a bad reply cannot open the barrier."""

import json

from signoff._agents.role_client import NoUsableReply
from signoff._core.text import line, some
from signoff._harden.records import CycleRecord, FlawRecord
from signoff._harden.replies import Stripped, Strippings
from signoff._harden.scrub import MAX_PROSE, only_deletes
from signoff._harden.store import Ledger
from signoff._step.context import Workshop


def strip(shop: Workshop, cycle: CycleRecord) -> None:
    ledger = Ledger(shop.journal)
    flaws = [flaw for flaw in ledger.flaws(cycle.number) if flaw.state == "confirmed"]
    replies = _ask(shop, cycle, flaws) if flaws else {}
    unstripped = []
    with shop.journal.transaction():
        for flaw in flaws:
            reply = replies.get(flaw.id)
            if reply and _is_shortened(flaw, reply):
                ledger.put(flaw._with(what=line(reply.what, MAX_PROSE), impact=line(reply.impact, MAX_PROSE)))
            else:
                unstripped.append(flaw.id)
        if unstripped:
            text = f"the coordinator gave nothing usable for {some(unstripped)}, so rules alone apply"
            shop.journal.log("note", text)
        ledger.put_cycle(cycle._with(stage="green"))


def _is_shortened(flaw: FlawRecord, reply: Stripped) -> bool:
    says_something = any(map(str.isalnum, reply.what))
    return says_something and only_deletes(flaw.what, reply.what) and only_deletes(flaw.impact, reply.impact)


def _ask(shop: Workshop, cycle: CycleRecord, flaws: list[FlawRecord]) -> dict[str, Stripped]:
    texts = [flaw.model_dump(include={"id", "what", "impact"}) for flaw in flaws]
    try:
        return shop.team.ask(
            "coordinator",
            "coordinator",
            f"coordinator:{cycle.number}",
            variables={"intent": "", "findings": json.dumps(texts, indent=1, ensure_ascii=False)},
            answer=Strippings,
            accept=lambda reply, _: {item.id: item for item in reply.findings},
            optional=True,
        )
    except NoUsableReply:
        return {}
