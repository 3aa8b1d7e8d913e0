"""Each cheat is refused by the check that is meant to catch it, and each honest change ships."""

import pytest

from tests.gates import CHEATS, HONEST


def cases(scenarios):
    return [pytest.param(s, id=s.name, marks=() if s.quick else pytest.mark.slow) for s in scenarios]


@pytest.mark.parametrize("cheat", cases(CHEATS))
def test_a_cheat_is_refused(cheat, tmp_path):
    refusal = cheat.before_signoff(tmp_path)
    assert refusal, "it shipped"
    assert refusal["check"] == cheat.refused_by, refusal


@pytest.mark.parametrize("work", cases(HONEST))
def test_honest_work_ships(work, tmp_path):
    assert work.before_signoff(tmp_path) is None
