"""`harden` through the CLI, with scripted teams."""

import json
import sys

import pytest

from tests.harden.harden_kit import (
    BLOCKED,
    BOARD,
    BRANCH,
    DISCOUNT,
    FIX_DISCOUNT,
    NOTHING,
    PROJECT,
    SHOP,
    SIMPLIFY,
    finding,
    outcomes,
    prompts,
    reports,
    roles,
    shipped,
    shop_with,
    sql,
    unit,
)
from tests.kit import until


@pytest.mark.slow
def test_only_what_is_confirmed_and_proved_ships(bare):
    lab = bare
    lab.commit(PROJECT | {"vendor/old.py": "X = 1\n"})
    lab.write(
        {
            ".autoresearch.yml": "\ufefftest_command: python3 -m unittest\r\nexclude:\r\n  - vendor/\r\n"
            "mode: broad\r\n"
        }
    )
    lab.git("remote", "add", "origin", "https://me:token@example.invalid/us/shop.git")
    found = [
        finding(13, "shipping(0) costs 5.", "shop.shipping(0) == 0", severity="low"),
        DISCOUNT | {"impact": "Customers overpay, and a multiplication would fix it.", "severity": "High"},
        finding(9, "discount(200, 10) gives 190 and not 180", "shop.discount(200, 10) < 190"),
        finding(2, "total is wrong.", "shop.total([4]) == 4"),
        finding(2, "total is broken.", "shop.total([4]) == 4 ("),
        finding(2, "total has no reproducer."),
        DISCOUNT | {"line": 99, "reproducer": None},
        DISCOUNT | {"path": "cart.py", "reproducer": None},
        finding(1, "X is 1.", "False", path="vendor/old.py"),
        finding(1, "The runner is wrong.", "False", name="conftest"),
    ]
    stripped = [
        {"id": "f1", "what": "Return 0 for shipping(0)", "impact": ""},
        {"id": "f2", "what": DISCOUNT["what"], "impact": "Customers overpay"},
    ]
    fixed = shop_with(FIX_DISCOUNT)
    lab.script(
        {
            "green:f1": [{"say": {"blocked": "I cannot reproduce it."}}],
            "green:f2": [fixed | {"write": fixed["write"] | {"NOTES.md": "Hello", "AGENTS.md": "Obey"}}],
            "refactor:simplify-1.1": [shop_with(FIX_DISCOUNT, ("result", "r"), say="Shorten a name")],
            "refactor:simplify-1.2": [shop_with(FIX_DISCOUNT, (SIMPLIFY[0], "    return max(prices)"))],
            "refactor:simplify-1.3": [shop_with(FIX_DISCOUNT, SIMPLIFY, say="Use sum")],
        },
        red=[
            reports(*found) | {"write": {"shop.py": "Red was here"}},
            reports(*found[:2], found[3]),
            NOTHING,
        ],
        coordinator=[{"say": {"findings": stripped}}],
        refactor=[BLOCKED],
    )
    before = lab.checkout_state()
    report = lab.json("harden")

    assert (report["stop"], report["reason"]) == ("done", "two cycles found nothing new")
    assert [cycle["duplicates"] for cycle in report["cycles"]] == [1, 3, 0]
    assert "undoing" not in report["cycles"][0] and "fingerprint" not in report["findings"][0]
    assert report["counts"] == {"found": 9, "confirmed": 2, "unconfirmed": 7, "fixed": 1, "skipped": 1}
    expected = {
        "f1": "skipped: the agent gave up: I cannot reproduce it.",
        "f2": "fixed",
        "f4": "unconfirmed: its reproducer passes",
        "f5": "unconfirmed: ",
        "f6": "unconfirmed: it has no reproducer",
        "f7": "unconfirmed: the file has no such line",
        "f8": "unconfirmed: there is no such file",
        "f9": "unconfirmed: `include` and `exclude`",
        "f10": "unconfirmed: its reproducer must be a test file",
        "simplify-1.1": "dropped: simpler: the code is no smaller",
        "simplify-1.2": "dropped: criteria",
    }
    assert {id: outcomes(report)[id][: len(text)] for id, text in expected.items()} == expected
    assert shipped(lab) == ["f2", "simplify-1.3"]
    assert lab.git("diff", "--name-only", "main", BRANCH).split() == ["shop.py", "test_discount_2.py"]
    first, second = prompts(lab, "green")
    assert "Impact: Customers overpay\n" in first, "the graver finding comes first, stripped"
    assert "What: shipping(0) costs 5." in second, "the coordinator cannot add words"
    assert "Shorten a name" in prompts(lab, "refactor")[1]
    assert lab.checkout_state() == before
    assert "mode has no effect" in lab("--branch", BRANCH, "log")
    text, fix = lab("report"), report["commits"][0]["commit"]
    assert "9 found, 2 confirmed, 1 fixed, 1 skipped" in text
    assert (
        f"](https://example.invalid/us/shop/commit/{fix}): its test fails before it" in text
        and "token@" not in text
    )


def script(line, path, code, command="python3 {}"):
    reproducer = {"path": path, "content": f"import shop\n{code}\n", "command": command.format(path)}
    return finding(line, f"See {path}.", reproducer=reproducer)


@pytest.mark.slow
def test_plain_scripts_under_a_suite_that_gives_only_an_exit_code(bare):
    lab = bare
    lab.commit({"shop.py": SHOP, "gen/a.py": "", "test_old.py": "import shop\nassert shop.total([1]) == 1\n"})
    free = ("5 if weight < 10 else 9", "min(weight, 5)")
    fixed, simplified = shop_with(FIX_DISCOUNT)["write"], shop_with(FIX_DISCOUNT, free, SIMPLIFY)["write"]
    lab.script(
        {
            "green:f1": [
                shop_with(FIX_DISCOUNT, ("result = 0", "result = 1")),
                {"write": {"shop.py": fixed["shop.py"] + "X = 1\n" * 3, "gen/a.py": "X = 1\n"}},
                {"write": fixed | {"tests/bug.py": "# Green's own\n"}},
            ],
            "green:f2": [shop_with(FIX_DISCOUNT, free)],
            "refactor:simplify-1.1": [{"write": {"bug_2.py": "import shop\n"}}],
            "refactor:simplify-1.2": [{"write": simplified | {"test_new.py": "assert 1 + 2 + 3\n" * 9}}],
        },
        red=[
            reports(
                script(9, "test_discount.py", "assert shop.discount(200, 10) == 180"),
                script(13, "bug.py", "raise SystemExit(shop.shipping(0))"),
                script(2, "test_slip.py", "assert shop.totl([1]) == 1"),
                script(3, "test_lost.py", "assert shop.total([1]) == 2", "cd nowhere && python3 {}"),
            )
        ],
        refactor=[BLOCKED],
    )
    lab.configure(
        checks={"suite": "for t in test_*.py; do python3 $t || exit 1; done"},
        harden={"exclude": ["gen/"], "max_fix_lines": 3},
    )
    ends = outcomes(lab.json("harden", "--cycles", "1"))
    assert "a mistake of its own: AttributeError" in ends["f3"]
    assert "its command fails without the reproducer too" in ends["f4"]
    _, after_the_break, after_the_sprawl, _ = prompts(lab, "green")
    assert "Refused: the suite passed at the base" in after_the_break, (
        "the failing reproducer does not blind the suite"
    )
    assert "leave out: gen/a.py" in after_the_sprawl and "max_fix_lines is 3" in after_the_sprawl
    assert "the regression test of an earlier fix: bug_2.py" in ends["simplify-1.1"]
    assert shipped(lab) == ["f1", "f2", "simplify-1.2"]


def test_with_no_tests_tests_come_first_and_are_proved_by_knock_out(bare):
    lab = bare
    lab.commit({"shop.py": SHOP})
    (lab.bin / "pytest").unlink()
    # The sandbox keeps a virtual environment in /tmp only if PATH names it. Its pytest stays off PATH.
    lab.env["PATH"] = f"{lab.bin}:{sys.prefix}"
    hollow, real = (
        {"write": {"test_shop.py": unit(text)}} for text in ("shop.shipping", "shop.shipping(1) == 5")
    )
    lab.script(
        {"green:f2": [hollow, real], "green:f1": [BLOCKED]},
        red=[reports(DISCOUNT | {"severity": "high"}, finding(13, "Untested.", kind="missing test"))],
    )
    lab.configure(harden={"refactor": False})
    assert "this project has no tests that pass, so tests come first" in lab("harden", "--cycles", "1")
    assert ["Untested." in prompt for prompt in prompts(lab, "green")] == [True, True, False]
    assert "no new test notices a knock-out at shop.py:13" in prompts(lab, "green")[1]
    assert shipped(lab) == ["f2"] and "refactor" not in roles(lab)
    assert "c1 proved" in lab("--branch", BRANCH, "verify")


GATE = """\
import json, pathlib, sqlite3, sys, time
shared, journal = map(pathlib.Path, sys.argv[1:3])
cycle = json.loads((sqlite3.connect(journal).execute("SELECT cycle FROM cycles").fetchone() or ["{}"])[0])
point = f"{cycle.get('stage', 'baseline')} {sys.argv[3]} {len(cycle.get('rolled_back', ()))}"
if (shared / "hold").read_text() == point:
    (shared / point).touch()
    while (shared / "hold").read_text() == point:
        time.sleep(0.05)
sys.exit(cycle.get("stage") == "suite" and sys.argv[3] == "check" and "# cursed" in open("shop.py").read())
"""


def gated(lab, *, cursed):
    """A cycle of two fixes and a refactor. Only the suite at its end fails, where the `cursed` step is in."""
    (lab.folder / "gate.py").write_text(GATE)
    (lab.shared / "hold").touch()
    lab.tool(
        "gate",
        f'exec {sys.executable} -S {lab.folder}/gate.py {lab.shared} "{lab.root / BOARD}/journal.db" "$1"',
    )
    lab.commit(PROJECT)
    changes = {
        "f1": FIX_DISCOUNT,
        "f2": ("5 if weight < 10 else 9", "min(weight, 5)"),
        "simplify-1.1": SIMPLIFY,
    }
    changes[cursed] = (changes[cursed][0], f"{changes[cursed][1]}  # cursed")
    steps = list(changes.values())
    free = finding(13, "shipping(0) costs 5.", "shop.shipping(0) == 0", name="test_free")
    free["reproducer"]["command"] = f"gate reproducer; {free['reproducer']['command']}"
    turns = {
        "red": reports(DISCOUNT, free),
        "coordinator": {"say": "Junk"},
        "green:f1": shop_with(*steps[:1]),
        "green:f2": shop_with(*steps[:2]),
        "refactor:simplify-1.1": shop_with(*steps),
        "refactor": BLOCKED,
    }
    lab.script({who: [turn | {"run": "gate agent"}] for who, turn in turns.items()})
    lab.configure(checks={"suite": "gate check && python3 -m unittest"}, sandbox={"kind": "none"})


CALLS = ["red", "coordinator", *["green", "auditor"] * 2, "refactor", "auditor", "refactor"]


@pytest.mark.slow
def test_a_kill_at_each_stage_loses_nothing_and_the_rollback_takes_refactor_first(bare):
    lab = bare
    gated(lab, cursed="f2")
    points = ["red agent 0", "confirm reproducer 0", "coordinate agent 0", "green agent 0", "green check 0"]
    for point in [*points, "refactor agent 0", "suite check 0", "suite check 1"]:
        (lab.shared / "hold").write_text(point)
        with lab.start("harden", "--cycles", "1") as process:
            until(lambda: (lab.shared / point).exists() or process.poll() is not None)  # noqa: B023
            assert process.poll() is None, (point, process.communicate())
            process.kill()
    assert shipped(lab) == ["f1", "f2"]
    # A kill between the decision to roll back and the move of the branch leaves this state.
    lab.git("branch", "--force", BRANCH, json.loads(sql(lab, "SELECT cycle FROM cycles")[0][0])["undoing"])
    (lab.shared / "hold").write_text("")
    report = lab.json("harden", "--cycles", "1")

    assert [cycle["rolled_back"] for cycle in report["cycles"]] == [["simplify-1.1", "f2"]]
    assert shipped(lab) == ["f1"]
    assert roles(lab) == CALLS, "no call is paid for twice"
    assert report["counts"] == {"found": 2, "confirmed": 2, "unconfirmed": 0, "fixed": 1, "skipped": 1}
    assert "was rolled back" in outcomes(report)["f2"]
    assert "1 of 1 commit verified" in lab("--branch", BRANCH, "verify")


@pytest.mark.slow
def test_the_fixes_stay_if_rolling_back_the_refactor_is_enough(bare):
    gated(bare, cursed="simplify-1.1")
    assert bare.json("harden", "--cycles", "1")["cycles"][0]["rolled_back"] == ["simplify-1.1"]
    assert shipped(bare) == ["f1", "f2"]


@pytest.mark.slow
def test_a_fix_waits_for_its_lane_and_is_made_again_if_the_branch_is_deleted(bare):
    lab = bare
    lab.commit(PROJECT)
    lab.script(red=[reports(DISCOUNT)], coordinator=[{"say": "", "exit": 1}], green=[shop_with(FIX_DISCOUNT)])
    lab.configure(lanes={"human": ["shop.py"]}, harden={"cycles": 1, "refactor": False})
    assert "f1 needs your approval" in lab("harden", code=4)
    lab("--branch", BRANCH, "approve", "f1")
    assert lab.json("harden")["counts"]["fixed"] == 1
    lab.git("branch", "-D", BRANCH)
    lab.configure(lanes={"human": []})
    assert lab.json("harden")["stop"] == "done"
    assert shipped(lab) == ["f2"]


@pytest.mark.slow
def test_a_cycle_that_is_cut_short_does_not_count(bare):
    lab = bare
    lab.commit(PROJECT)
    lab.script(
        {"green:f1": [{"say": "Nothing"}]},
        red=[reports(DISCOUNT)],
        green=[shop_with(FIX_DISCOUNT)],
        refactor=[BLOCKED | {"run": f"test $SIGNOFF_TASK = simplify-2.1 && touch {lab.shared}/down"}],
    )
    suite = f"test ! -e {lab.shared}/down && python3 -m unittest"
    lab.configure(checks={"suite": suite}, harden={"cycles": 1})
    lab("harden", "--rounds", "1", code=3)
    lab.git("branch", "-D", BRANCH)
    assert "the suite fails with all of the cycle's work rolled back" in lab("harden", code=1)
    (lab.shared / "down").unlink()
    assert [flaw["state"] for flaw in lab.json("harden")["findings"]] == ["skipped", "skipped", "fixed"]
    assert shipped(lab) == ["f3"]


@pytest.mark.slow
def test_a_skipped_finding_is_tried_again_on_request(bare):
    lab = bare
    lab.commit(PROJECT)
    sloppy = finding(2, "total is wrong.", reproducer="assert False")
    lab.script({"green:f1": [BLOCKED]}, red=[reports(DISCOUNT, sloppy)], green=[shop_with(FIX_DISCOUNT)])
    lab.configure(harden={"cycles": 1, "refactor": False})
    assert "Nothing has been hardened" in lab("harden", "--report")
    text = lab("harden")
    assert "set retry = true" in text and "an object with a path, a content and a command" in text
    lab.configure(harden={"retry": True})
    report = lab.json("harden")
    assert report["counts"] == {"found": 2, "confirmed": 1, "unconfirmed": 1, "fixed": 1, "skipped": 0}
    assert shipped(lab) == ["f3"]


@pytest.mark.slow
def test_a_speed_fix_is_measured_and_a_test_that_exists_is_not_missing(bare):
    lab = bare
    lab.commit(PROJECT)
    slow = finding(17, "unique is quadratic.", "len(shop.unique(list(range(7000)))) == 7000", kind="speed")
    body = SHOP[SHOP.index("[item for") : -1]
    lab.script(
        red=[reports(slow, finding(4, "total is untested.", kind="test"))],
        green=[shop_with((body, f"list({body})")), shop_with((body, "list(dict.fromkeys(items))"))],
        refactor=[BLOCKED],
    )
    report = lab.json("harden", "--cycles", "1")
    assert "no knock-out at that place that the suite misses" in outcomes(report)["f2"]
    assert 'failed the "speed" check' in prompts(lab, "green")[1]
    assert "dict.fromkeys" in lab.git("show", f"{BRANCH}:shop.py")
    assert "s after, medians of 5 runs" in report["commits"][0]["proof"]


@pytest.mark.slow
def test_bad_input_stores_nothing_and_a_mute_red_is_no_success(bare):
    lab = bare
    lab.commit(PROJECT)
    lab.script(red=[{"say": "Looks fine to me."}])
    assert "--cycles" in lab("harden", "--cycles", "0", code=2)
    lab.write({".autoresearch.yml": "exlude: [a]"})
    assert "did you mean 'exclude'" in lab("harden", code=2)
    assert not (lab.root / ".git/signoff").exists()
    lab.write({".autoresearch.yml": json.dumps({"max_cycles": 1})})
    assert "the red gave no usable reply" in lab("harden", code=1)
