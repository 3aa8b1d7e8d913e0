"""`research` and `harden` with several jobs. What must overlap waits for its partner."""

import re

from tests.harden import harden_kit as harden
from tests.harden.harden_kit import BLOCKED, DISCOUNT, PROJECT, finding, reports
from tests.kit import until
from tests.research.research_kit import BRANCH, job, knobs, measured, meet, prompts, run, sql, turn
from tests.slow.test_harden_barriers import LITTER, SPY


def test_two_devices_screen_at_once_and_gains_are_confirmed_in_turn(bare):
    lab = bare
    job(lab, [turn("A", 30), turn("B", 30), turn("C", -30)], start=knobs(), noise=1, devices=[0, 1])
    real = (lab.bin / "python3").read_text().splitlines()[1]
    both = meet(lab, "$SIGNOFF_DEVICE", "0", "1")
    lab.tool("python3", f"if grep -q '= 30' solver.py; then {both}; fi\n{real}")
    lab.configure(sandbox={"kind": "none"})
    results = run(lab, 3, "--jobs", "2")
    assert [e["basis"] for e in results["experiments"][1:]] == ["confirmed", "confirmed", None]
    assert lab.git("show", f"{BRANCH}:solver.py") == knobs(30, 30).strip()
    last = measured(lab)
    assert last["against"] == lab.git("rev-parse", f"{BRANCH}^") and last["pairs"] >= 3
    assert round(last["against_value"] - last["value"]) == 30
    screenings = "SELECT count(*) FROM measurements WHERE place = 0 AND experiment IN (1, 2)"
    assert sql(lab, screenings) == [(3,)], "the one that was overtaken is screened again"
    later = [name for (name,) in sql(lab, "SELECT series FROM measurements WHERE place > 0 ORDER BY id")]
    assert later == sorted(later, key=later.index), "one candidate is confirmed at a time"
    assert sql(lab, "SELECT value ->> 'tests' FROM meta WHERE key = 'research knowledge'") == [(2,)]
    lab("--branch", BRANCH, "verify")


def test_nothing_passes_a_gain_that_waits_for_approval(bare):
    lab = bare
    job(lab, [turn("A", 10), turn("B", 5, meet(lab, "e2", "go")), turn("C", 1)], start=knobs())
    lab.configure(lanes={"human": ["solver.py"]})
    with lab.start("research", "run", "--tag", "t", "--experiments", "3", "--jobs", "2") as process:
        until(
            lambda: (lab.shared / "e2").exists() and sql(lab, "SELECT 1 FROM tasks WHERE status = 'waiting'")
        )
        (lab.shared / "go").touch()
        assert process.wait(120) == 4 and "then approve e1" in process.stdout.read()
    assert sql(lab, "SELECT DISTINCT experiment FROM measurements") == [(0,), (1,)]
    lab("--branch", BRANCH, "approve", "e1")
    assert run(lab, 3, "--jobs", "2", code=4)["best"] == 1
    assert "e2: B to 5" in prompts(lab, "e3")[0]


def test_lines_keep_their_heads_whatever_ends_first(bare):
    lab = bare
    ideas = [turn("A", 1, meet(lab, "e1", "e5")), turn("C", 3, meet(lab, "e2", "e5")), turn("B", 9)]
    job(lab, [*ideas, turn("A", -1), turn("C", -1, meet(lab, "e5"))], start=knobs())
    run(lab, 5, "--jobs", "3", "--population", "2")
    heads = [lab.git("show", f"refs/signoff/{BRANCH}/line-{n}:solver.py") for n in (1, 2)]
    assert heads == [knobs(1, 9).strip(), knobs(c=3).strip()]
    assert lab.git("show", f"{BRANCH}:solver.py") == heads[0]
    lab("--branch", BRANCH, "verify")
    lab("research", "plot")


def test_reds_and_greens_work_at_once_behind_their_barriers_and_outlive_a_kill(bare):
    lab = bare
    lab.commit(PROJECT | {f"part{number:02}.py": "" for number in range(40)})
    lab.tool("spy", SPY.format(root=lab.root, home=lab.home, shared=lab.shared))
    secret = {"method": "MARK_METHOD", "fix": "MARK_FIX"}
    found = [
        DISCOUNT,
        finding(13, "Ten kilos cost 9.", "'MARK_TEST' and shop.shipping(10) == 5", name="test_ten", **secret),
        finding(17, "Heavy parcels cost 9.", "shop.shipping(50) == 12", name="test_heavy", **secret),
    ]
    lab.tool(
        "red",
        f"""{LITTER.format("MARK_RED")} >/dev/null
        case $PWD in */red-2/*) {meet(lab, "r2", "r1")};; *) {meet(lab, "r1", "r2")};; esac""",
    )

    def green(id, change, *others):
        return {"run": f"spy; {meet(lab, id, *others)}; sed -i 's|{change}|' shop.py"}

    lab.script(
        {
            "green:f1": [green("f1", "price - percent|price - price * percent / 100", "go")],
            "green:f2": [green("f2", "weight < 10|weight <= 10", "go")],
            "green:f3": [
                green("f3", "else 9|else 12", "late"),
                {"run": "sed -i 's|else 9|else 12|' shop.py"},
            ],
        },
        red=[reports(*found) | {"run": "red"}],
        refactor=[BLOCKED],
    )
    lab.configure(sandbox={"allow_unconfined": False})
    command = ("harden", "--cycles", "1", "--jobs", "3")
    with lab.start(*command) as process:
        until(
            lambda: all((lab.shared / id).exists() for id in ("f1", "f2", "f3")) or process.poll() is not None
        )
        process.kill()
    (lab.shared / "go").touch()
    with lab.start(*command) as process:
        until(lambda: len(harden.shipped(lab)) == 2 or process.poll() is not None)
        (lab.shared / "late").touch()
        assert process.wait(120) == 0, process.communicate()
    assert sorted(harden.shipped(lab)) == ["f1", "f2", "f3"]
    assert "5 if weight <= 10 else 12" in lab.git("show", f"{harden.BRANCH}:shop.py")
    calls = harden.sql(lab, "SELECT workspace FROM calls WHERE role IN ('red', 'green') ORDER BY workspace")
    assert [name for (name,) in calls] == ["green", "green", "green-2", "green-3", "red", "red-2"]
    assert sum("part39.py" in prompt for prompt in harden.prompts(lab, "red")) == 1
    assert "conflicts in shop.py" in harden.prompts(lab, "green")[-1]
    assert not re.findall(r"MARK_\w+", (lab.shared / "green").read_text())
    assert not harden.sql(lab, "SELECT 1 FROM receipts WHERE json_extract(receipt, '$.batch') IS NOT NULL")
    lab("--branch", harden.BRANCH, "verify")
