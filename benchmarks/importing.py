"""Does import time grow in step with the number of tasks? Run: python -m benchmarks.importing"""

import json
import subprocess
import tempfile
import time
from pathlib import Path
from statistics import mean

import signoff

SMALL, LARGE = 1_000, 10_000


def _after(number):
    """A chain, which is the deepest graph."""
    return [number - 1] if number else []


def _bead(number):
    edges = [{"depends_on_id": f"b-{other}", "type": "blocks"} for other in _after(number)]
    return json.dumps({"id": f"b-{number}", "title": f"Do {number}", "priority": 2, "dependencies": edges})


def lists(size):
    numbers = range(size)
    tasks = [{"id": n, "title": f"Do {n}", "dependencies": _after(n)} for n in numbers]
    return {
        "checklist": "".join(f"- [ ] Do {n}\n  - [x] a step\n" for n in numbers),
        "ralphex-plan": "".join(f"### Task {n}: Do {n}\n- [x] a step\n" for n in numbers),
        "spec-kit": "".join(f"- [ ] T{n + 1} Do {n} (depends on T{n})\n" for n in numbers),
        "ralph-prd": json.dumps({"userStories": tasks}),
        "taskmaster": json.dumps({"tasks": tasks}),
        "beads": "\n".join(map(_bead, numbers)),
        "feature-list": json.dumps([{"description": f"Do {n}", "passes": n % 2 == 0} for n in numbers]),
    }


def seconds(format, text, size):
    """CPU time of a first import, and of the same file again."""
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["git", "init", "-q", folder], check=True)
        (path := Path(folder, "list")).write_text(text)
        with signoff.Project(folder) as project:
            for added in (size, 0):
                start = time.process_time()
                result = project.import_tasks(path)
                yield time.process_time() - start
                assert (result.format, len(result.added), result.updated) == (format, added, ())


def main():
    list(seconds("checklist", "- [ ] Warm up", 1))
    print(f"| format | CPU s for {LARGE:,} tasks | time per task, against {SMALL:,} | the same, again |")
    print("| --- | --- | --- | --- |")
    for (format, text), small in zip(lists(LARGE).items(), lists(SMALL).values(), strict=True):
        # Small runs on both sides of the large one, so that a change in the machine's load cancels out.
        runs = [list(seconds(format, small, SMALL)) for _ in range(2)]
        large = list(seconds(format, text, LARGE))
        runs += [list(seconds(format, small, SMALL)) for _ in range(2)]
        first, again = (large[n] / LARGE / (mean(run[n] for run in runs) / SMALL) for n in range(2))
        print(f"| {format} | {large[0]:.1f} | {first:.2f} | {again:.2f} |")


if __name__ == "__main__":
    main()
