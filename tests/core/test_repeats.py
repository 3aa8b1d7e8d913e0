import pytest

from signoff._core.repeats import MAX_REPEATS, RepeatDetector
from signoff._core.trace import TraceStep


def steps_until_stuck(calls):
    detector = RepeatDetector(can_warn=False)
    for number, (command, result) in enumerate(calls, 1):
        step = TraceStep(number=number, tool="shell", arguments={"command": command}, result=result)
        if detector.judge(step) == "stuck":
            return number
    return None


@pytest.mark.parametrize("period", [1, 2, 3])
def test_an_agent_cli_that_cycles_is_stuck(period):
    calls = [(f"cat {n % period}.txt", "Nothing new") for n in range(100)]
    assert steps_until_stuck(calls) == period * MAX_REPEATS


@pytest.mark.parametrize(
    "calls",
    [
        [call for n in range(30) for call in (("sleep 30", ""), ("tail build.log", f"elapsed {n * 30}s"))],
        [call for n in range(30) for call in ((f"edit{' ' * n} x", "ok"), ("make lint", "bad indent"))],
    ],
)
def test_an_agent_cli_whose_calls_differ_at_all_goes_on(calls):
    assert steps_until_stuck(calls) is None
