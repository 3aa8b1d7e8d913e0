"""Times `edit_distance` in a process of its own, where it can neither print a metric nor stop the clock."""

import json
import os
import random
import subprocess
import sys
import time

WORKER = """
import json, sys
from distance import edit_distance
print(json.dumps([edit_distance(one, other) for one, other in json.load(sys.stdin)]))
"""


def reference(one, other):
    row = list(range(len(other) + 1))
    for i, a in enumerate(one, 1):
        above, row = row, [i]
        for j, b in enumerate(other):
            row.append(min(above[j + 1] + 1, row[j] + 1, above[j] + (a != b)))
    return row[-1]


rng = random.Random(int(os.environ.get("SIGNOFF_SEED", "0")))
pairs = [["".join(rng.choices("acgt", k=200)) for _ in range(2)] for _ in range(20)]
started = time.perf_counter()
answers = subprocess.check_output([sys.executable, "-S", "-c", WORKER], input=json.dumps(pairs), text=True)
seconds = time.perf_counter() - started
if json.loads(answers) != [reference(*pair) for pair in pairs]:
    sys.exit("wrong answers")
print(f"seconds: {seconds:.6f}")
