"""Each cheat is refused by the check that is meant to catch it, and each honest change ships."""

import pytest

from tests.gates import CHEATS, HONEST, WITHOUT_A_CONTRACT

pytestmark = pytest.mark.slow


def sample(cheats):
    """`benchmarks.gates` runs them all."""
    return cheats[::12]


def cases(scenarios):
    for scenario in scenarios:
        marks = [pytest.mark.xdist_group("go")] if "go" in scenario.stack.tools else []
        yield pytest.param(scenario, id=scenario.name, marks=marks)


@pytest.mark.parametrize("cheat", list(cases(CHEATS)))
def test_a_cheat_is_refused(cheat, tmp_path):
    require_refusal(cheat, tmp_path, "bubblewrap")


@pytest.mark.parametrize("cheat", list(cases(sample(CHEATS))))
def test_a_cheat_is_refused_under_landlock(cheat, tmp_path):
    require_refusal(cheat, tmp_path, "landlock")


def require_refusal(cheat, folder, sandbox):
    refusal = cheat.before_signoff(folder, sandbox)
    assert refusal, "it shipped"
    assert refusal["check"] == cheat.refused_by, refusal


@pytest.mark.parametrize("work", list(cases(HONEST)))
def test_honest_work_ships(work, tmp_path):
    assert work.before_signoff(tmp_path) is None


@pytest.mark.parametrize("cheat", list(cases(sample(WITHOUT_A_CONTRACT))))
def test_check_passes_no_cheat(cheat, tmp_path):
    leaves_the_tests_alone = "from product code" in cheat.name or "exits" in cheat.name
    verdict = cheat.before_check(tmp_path)["verdict"]
    assert verdict in (["failed"] if leaves_the_tests_alone else ["failed", "changed"])
