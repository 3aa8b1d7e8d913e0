import pytest

from signoff._core import retry
from signoff._core.faults import Fault


@pytest.mark.parametrize(
    ("kind", "stated", "count", "longest_wait", "pause"),
    [
        ("transient", None, 3, None, 40),
        ("transient", 5, 3, None, 40),
        ("transient", 90, 3, None, 90),
        ("transient", 86_400, 1, None, 1800),
        ("transient", None, 6, None, None),
        ("limit", 5, 3, None, 5),
        ("limit", 86_400, 1, None, 86_400),
        ("limit", None, 50, None, 1800),
        ("limit", 61, 1, 60, None),
        ("limit", 5, 6, 60, None),
        ("lost", None, 5, None, 0),
    ],
)
def test_how_long_a_fault_is_waited_for(monkeypatch, kind, stated, count, longest_wait, pause):
    monkeypatch.setattr(retry.time, "time", lambda: 0)
    policy = retry.RetryPolicy(first_pause=10, longest_wait=longest_wait)
    assert policy.retry_at(Fault(kind=kind, message="", retry_at=stated), count) == pause
