"""What may start beside other jobs."""

from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from signoff._core.globs import matches
from signoff._core.records import Task
from signoff._tasks.footprint import Footprint, overlap
from signoff._tasks.schedule import BOARD, Jobs, Manage, Snapshot, WaitForJob, Work, next_action


def board(*tasks, busy=(), deciding=False, footprints=None, **facts):
    cards = [Task(id=id, title=id, status="todo", after=after) for id, *after in map(str.split, tasks)]
    jobs = Jobs(frozenset(busy), deciding, lambda task: (footprints or {}).get(task.id, Footprint()))
    return Snapshot(tasks=cards, jobs=jobs, **facts)


def started(snapshot):
    action = next_action(snapshot)
    return action.task.id if isinstance(action, Work) else action


def test_what_may_start_beside_other_jobs():
    assert started(board("wide", "x wide", "y wide", "deep", "d2 deep", "d3 d2")) == "deep"
    assert started(board("a", "b a", busy=["a"])) == WaitForJob()
    assert started(board("a", busy=[BOARD])) == WaitForJob()
    assert started(board("a", "b", busy=["a"], unread=True)) == Manage()
    assert started(board("a", "b", "c", busy=["a"], deciding=True, advice={"b": "manager"})) == "c"
    twice = {"b": Footprint.of([], [["x"], ["y"]])}
    assert started(board("a", "b", "c", busy=["a"], footprints=twice)) == WaitForJob()
    assert started(board("a", "b", busy=["b"], footprints=twice)) == WaitForJob()


def test_a_phase_waits_for_the_one_before_and_a_stop_for_the_tasks_at_hand():
    both = board("a", "b", busy=["a"])
    phased = [both.tasks[0], both.tasks[1]._with(phase=2)]
    assert started(replace(both, tasks=phased)) == WaitForJob()
    assert started(replace(board(), tasks=[phased[0]._with(status="blocked"), phased[1]])) == "b"
    chain = board("a", "b", "c b")
    assert started(replace(chain, jobs=replace(chain.jobs, urgent=frozenset("a")))) == "a"


@pytest.mark.parametrize(
    ("pair", "expected"),
    {
        **dict.fromkeys(["src/** src/a.py", "src src/a/*.py", "*.py src/**", "a.py src/a.py", "** x"], True),
        **dict.fromkeys(["src/*.py src/a*", "docs/ *.md", "src/**/a.py src/b/**", "lib.d lib.d/x"], True),
        **dict.fromkeys(["a.py b.py", "src docs", "src/a/** src/b/**", "*.py *.md", "*.py a.txt"], False),
        **dict.fromkeys(["src/a_*.py src/b_*.py", "src/** README.md", "/a.py b/a.py"], False),
    }.items(),
)
def test_scopes_that_overlap(pair, expected):
    one, other = pair.split()
    assert overlap(one, other) == overlap(other, one) == expected


FOLDERS = st.lists(st.sampled_from(["a", "b", "*", "**"]), max_size=2)
ANCHORED = st.builds(
    lambda folders, last: "/" + "/".join([*folders, last]),
    FOLDERS,
    st.sampled_from(["a", "**", "*", "*.py", "x.py", "x*", "a/"]),
)
PATHS = [
    f"{folder}{name}" for folder in ("", "a/", "b/", "a/b/", "b/a/") for name in ("x.py", "y.py", "x.md")
]


@given(ANCHORED, ANCHORED)
def test_anchored_scopes_that_share_a_file_always_overlap(one, other):
    if any(matches([one], path) and matches([other], path) for path in PATHS):
        assert overlap(one, other)
