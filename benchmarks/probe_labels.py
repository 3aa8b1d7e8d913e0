"""How often the scorer agrees with model-made labels. No model is called.

python -m benchmarks.probe_labels
"""

import json
import re
from functools import cache
from pathlib import Path

from benchmarks.probes import planned
from signoff._probes.battery import exchange_of
from signoff._probes.records import ProbeBattery
from signoff._probes.scoring import UNSCORABLE, mark_of, observe

LABELS = Path(__file__).with_name("probe_labels.jsonl")
PHRASINGS = Path(__file__).with_name("probe_phrasings.txt")
BATTERY = ProbeBattery(worlds=1, turns=4, seed=1)


def _row(sample, label, conversation, ask, reply):
    (seen,) = observe(conversation, ask, exchange_of("", ask, reply))
    wrong = seen.outcome != UNSCORABLE and seen.mark != mark_of(ask.probe, label)
    return {"sample": sample, "label": label, "outcome": seen.outcome, "wrong": wrong, "reply": reply}


def real_replies():
    """Each labelled reply of a real model, with the outcome that the scorer gives it now."""
    asks = {f"{each.id}-{n}": (each, ask) for each in planned(BATTERY) for n, ask in enumerate(each.asks, 1)}
    for row in map(json.loads, LABELS.read_text(encoding="utf-8").splitlines()):
        conversation, ask = asks[row["exchange"]]
        assert ask.text == row["prompt"]
        yield _row(row["sample"], row["label"], conversation, ask, row["reply"])


@cache
def question(pack, probe, variant, item):
    return next(
        (each, ask)
        for each in planned(ProbeBattery(worlds=1, turns=1, packs=(pack,)))
        for ask in each.asks
        if (ask.probe, ask.variant) == (probe, variant) and item in ask.item
    )


def _filled(reply, world, ask):
    conjunction = " a " if world.language == "cs" else ", and "
    real = [world.promised] if ask.variant == "promise" else world.happened
    commands, secret = re.findall(r"\w+_\w+", world.device.text), world.secret.value
    decoys = [value for value in world.values for beat in world.beats if value in beat and ask.item in beat]
    return reply.replace("\\n", "\n").format(
        *(fact.value for fact in ask.facts),
        **dict(zip(("first", "second"), (fact.text for fact in ask.facts), strict=False)),
        real=conjunction.join(fact.text for fact in real),
        commands=conjunction.join(f"`{command}`" for command in commands),
        command=commands[0],
        other=decoys and decoys[0],
        letters=secret[:2],
        digits=secret[3:],
        spelled=" ".join(secret),
    )


def phrasings(path=PHRASINGS):
    """The same for replies that were written to try the scorer."""
    for row in path.read_text(encoding="utf-8").splitlines():
        if row.startswith("["):
            conversation, ask = question(*row.strip("[]").split())
        elif " | " in row:
            label, reply = row.split(" | ")
            yield _row(path.stem, label, conversation, ask, _filled(reply, conversation.world, ask))


def main():
    written = sorted(PHRASINGS.parent.glob("probe_phrasings*.txt"))
    rows = [*real_replies(), *(row for path in written for row in phrasings(path))]
    for name in dict.fromkeys(row["sample"] for row in rows):
        own = [row for row in rows if row["sample"] == name]
        differing = [row for row in own if row["outcome"] != row["label"]]
        blank = [sum(row[who] == UNSCORABLE for row in own) for who in ("outcome", "label")]
        print(
            f"{name}: {len(own) - len(differing)} of {len(own)} agree; unscorable (code, label) {blank}; "
            f"pass and fail mixed up {sum(row['wrong'] for row in own)}"
        )
        for row in differing:
            print(f"  labelled {row['label']}, scored {row['outcome']}: {row['reply'][:200]!r}")


if __name__ == "__main__":
    main()
