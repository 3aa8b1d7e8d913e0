"""What the tests of `watch` share. A test that takes `forge` or `team` runs once for each tracker."""

import time

import pytest

from tests.kit import cite

BRANCH = "signoff/issue-1"
ONE_JOB = ["auditor", "manager", "executor", "auditor", "auditor"]
"""The survey, the plan, the work, its audit, and the audit of the goal."""

only_gitea = pytest.mark.parametrize("forge", ["gitea"], indirect=True)
only_github = pytest.mark.parametrize("forge", ["github"], indirect=True)


def change(task, path, text):
    """The turns that complete a task which has no check."""
    done = cite(path, 1, text.partition("\n")[0])
    return {f"executor:{task}": [{"write": {path: text}, "say": f"Change {path}"}], f"auditor:{task}": [done]}


def next_second():
    """Trackers give times in whole seconds."""
    time.sleep(1.05 - time.time() % 1)
