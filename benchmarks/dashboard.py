"""The overview and a task page with 10,000 tasks and 1,000,000 events, against 100 tasks and 10,000 events.

One task is really shipped, by a scripted agent. The others are copies of its rows in the journal: 70% of them
done and merged, with its attempt, findings, calls and receipt; 3% have an open question.
The two servers are asked in turn.
"""

import contextlib
import sqlite3
import statistics
import sys
import tempfile
import time
from pathlib import Path

from tests.kit import TOUCH, Lab, cite
from tests.web.served import Served

EVENTS_A_TASK, REQUESTS, TARGET = 100, 101, 2


def copy_rows(db, table, times, **changed):
    """`changed` holds SQL for a column, in which `n` is the copy's number."""
    columns = [row[1] for row in db.execute(f"PRAGMA table_info({table})")]
    values = ", ".join(changed.get(name, f'"{name}"') for name in columns)
    numbers = f"WITH RECURSIVE copies(n) AS (SELECT 2 UNION ALL SELECT n + 1 FROM copies WHERE n < {times})"
    db.execute(f"{numbers} INSERT INTO {table} SELECT {values} FROM copies, (SELECT * FROM {table})")


def board_of(folder, tasks):
    lab = Lab(folder)
    lab.commit({"README.md": "A project.\n"})
    lab.script(executor=[TOUCH], auditor=[cite("a.txt", 1, "done")])
    lab.simple("a")
    lab("run")
    done, own = tasks * 7 // 10, {"task": "'t' || n"}
    with contextlib.closing(sqlite3.connect(lab.root / ".git/signoff/journal.db")) as db, db:
        state = f"CASE WHEN n <= {done} THEN 'done' WHEN n % 10 THEN 'todo' ELSE 'blocked' END"
        proof = f"CASE WHEN n <= {done} THEN proof END"
        commit = f"CASE WHEN n <= {done} THEN printf('%040d', n) END"
        copy_rows(db, "tasks", tasks, position="n", id="'t' || n", status=state, proof=proof, commit=commit)
        copy_rows(db, "contracts", tasks, **own)
        copy_rows(db, "attempts", done, id="n", **own)
        copy_rows(db, "findings", done, id="NULL", attempt="attempt * n", **own)
        copy_rows(db, "calls", done, id="NULL", key="key || n", **own)
        copy_rows(db, "receipts", done, commit="printf('%040d', n)", attempt="n", **own)
        asked = ((f"ask-{n}", f"t{n}") for n in range(done + 1, tasks, 10))
        db.executemany(
            "INSERT INTO requests VALUES (NULL, ?, 'question', 'Which?', ?, NULL, '', 1, 'open', '')", asked
        )
        rows = ((time.time(), "note", "An event", f"t{n % tasks}") for n in range(tasks * EVENTS_A_TASK))
        db.executemany("INSERT INTO events VALUES (NULL, ?, ?, ?, ?, '{}')", rows)
    return lab


def seconds(served, path):
    began = time.perf_counter()
    served(path)
    return time.perf_counter() - began


def main():
    ratios = []
    with tempfile.TemporaryDirectory() as folder:
        small, large = board_of(Path(folder, "small"), 100), board_of(Path(folder, "large"), 10_000)
        with Served(small) as few, Served(large) as many:
            assert "of 10,000 tasks" in many("/")
            for name, path in (("overview", "/"), ("task page", "/tasks/a"), ("board", "/board")):
                pairs = [(seconds(few, path), seconds(many, path)) for _ in range(REQUESTS)]
                before, after = (statistics.median(times) for times in zip(*pairs, strict=True))
                times = f"{before * 1000:.1f} ms with 100 tasks, {after * 1000:.1f} ms with 10,000"
                print(f"{name}: {times}: {after / before:.2f}x")
                ratios.append(after / before)
    return int(max(ratios) > TARGET)


if __name__ == "__main__":
    sys.exit(main())
