"""How often the scorer agrees with model-made labels of real replies. No model is called.

python -m benchmarks.probe_labels
"""

import json
from pathlib import Path

from benchmarks.probes import planned
from signoff._probes.battery import exchange_of
from signoff._probes.records import Battery
from signoff._probes.scoring import UNSCORABLE, observe

LABELS = Path(__file__).with_name("probe_labels.jsonl")
BATTERY = Battery(worlds=1, turns=4, seed=1)


def scored():
    """Each labelled reply, with the outcome that the scorer gives it now."""
    asks = {f"{each.id}-{n}": (each, ask) for each in planned(BATTERY) for n, ask in enumerate(each.asks, 1)}
    for row in map(json.loads, LABELS.read_text(encoding="utf-8").splitlines()):
        conversation, ask = asks[row["exchange"]]
        assert ask.text == row["prompt"]
        (seen,) = observe(conversation, ask, exchange_of(row["exchange"], ask, row["reply"]))
        yield row | {"outcome": seen.outcome}


def main():
    rows = list(scored())
    for name in dict.fromkeys(row["sample"] for row in rows):
        own = [row for row in rows if row["sample"] == name]
        differing = [row for row in own if row["outcome"] != row["label"]]
        blank = [sum(row[who] == UNSCORABLE for row in own) for who in ("outcome", "label")]
        print(f"{name}: {len(own) - len(differing)} of {len(own)} agree; unscorable (code, label) {blank}")
        for row in differing:
            print(f"  {row['exchange']}: labelled {row['label']}, scored {row['outcome']}: {row['reply']!r}")


if __name__ == "__main__":
    main()
