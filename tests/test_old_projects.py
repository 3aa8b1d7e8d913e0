"""What an earlier version stored is shown as that version showed it, verified, and carried on."""

import json

import pytest

from signoff import Probes
from tests.harden import harden_kit
from tests.kit import TOUCH
from tests.old_project import FIXTURES, restore, views
from tests.research import research_kit


def within(old, new):
    """`new` with only the fields that `old` has, since a later version may add some."""
    if isinstance(old, dict) and isinstance(new, dict):
        return {key: within(old[key], new[key]) for key in old if key in new}
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return list(map(within, old, new))
    return new


@pytest.mark.parametrize("folder", sorted(FIXTURES.glob("schema-*")), ids=lambda folder: folder.name)
def test_an_old_project_opens_whole_and_goes_on(bare, folder):
    lab, shown = bare, json.loads((folder / "shown.json").read_text())
    restore(lab, folder)
    assert lab.statuses()["lent"] == "in_progress"
    assert within(shown, views(lab)) == shown
    assert Probes.load(folder / "probes.json").probes["true_premise"].passed
    for export in ("tasks.json", "tasks.md"):
        read = lab.json("task", "import", str(folder / export), "--dry-run")
        assert (read["tasks"], read["added"], read["updated"]) == (8, [], [])

    assert set(
        lab.sql("SELECT by_user FROM promises WHERE task IN (SELECT id FROM tasks WHERE goal IS NULL)")
    ) == {(1,)}

    lab.script({"researcher:e4": [research_kit.idea("Cost 80", 80)]}, executor=[TOUCH])
    assert len(lab.json("plan", code=4)["questions"]) == 3
    lab("approve", "notes")
    lab("answer", "date", "Friday")
    lab("run", code=5)
    assert {id for id, status in lab.statuses().items() if status != "done"} == {"bank", "needless"}
    assert lab.sql("SELECT count(*) FROM attempts WHERE task = 'notes'") == [(1,)], "what was approved ships"
    assert research_kit.run(lab, 4)["best"] == 4
    for branch, commits in (("signoff/work", 6), (research_kit.BRANCH, 2), (harden_kit.BRANCH, 1)):
        assert len(lab.json("--branch", branch, "verify")["commits"]) == commits
