"""Each test runs once for a task, and a command is skipped only where the change cannot reach it."""

import shlex

import pytest

from signoff._host.slots import usable_cores
from tests.counted import count_commands, take_commands
from tests.gates.python import INI
from tests.gates.reused import BROKEN_TIMES, LATE_IMPORT, PLANT_BYTECODE, TIMES
from tests.kit import FIXED, TOUCH, act, cite

pytestmark = pytest.mark.slow

SIZE = 100
CASES = "import unittest\n\nimport calc\n\n\nclass TestCalc(unittest.TestCase):\n"
MANY = CASES + "".join(
    f"    def test_{n}(self):\n        self.assertEqual(calc.add({n}, 1), {n + 1})\n\n"
    for n in range(SIZE // 2)
)
APPROVES = [cite("README.md", 1, "project")]


def adds(name, sign):
    """An executor that adds a function, and one test for it to an existing file."""
    test = f"    def test_{name}(self):\\n        self.assertEqual(calc.{name}(8, 2), 8 {sign} 2)\\n\\n"
    code = f"\\n\\ndef {name}(a, b):\\n    return a {sign} b\\n"
    return {"run": f"printf '{code}' >> calc.py; printf '{test}' >> tests/test_a.py"}


def project(lab, suite, files=None):
    tests = {"tests/__init__.py": "", "tests/test_a.py": MANY, "tests/test_b.py": MANY}
    lab.commit({"calc.py": FIXED, "pytest.ini": INI} | tests | (files or {}))
    lab.configure(checks={"suite": suite, "examiner": False})
    count_commands(lab)


@pytest.mark.parametrize(
    ("suite", "check", "claim"),
    [
        ("pytest -q", "", "python -m pytest tests/test_a.py -v"),
        ("pytest -q", "pytest tests/test_a.py::TestCalc::test_%s", "pytest -q"),
        ("python3 -m unittest", "python3 -m unittest tests.test_a", "python3 -m unittest"),
    ],
)
def test_two_tasks_run_the_suite_once_each(lab, suite, check, claim):
    failing = CASES + "    def test_known(self):\n        self.fail()\n"
    project(lab, suite, {"tests/test_c.py": failing} if not check else {})
    turns = {
        f"executor:{n}": [adds(n, sign) | {"say": f"Add it\n\n$ {claim}"}]
        for n, sign in (("sub", "-"), ("div", "/"))
    }
    not_yet = [{"say": {"verdict": "fail", "notes": "It is missing."}}] * ("unittest" in check)
    lab.script(turns, auditor=not_yet + APPROVES)
    for name in ("sub", "div"):
        lab(
            "task",
            "add",
            f"Add {name}",
            "--id",
            name,
            *(["--check", check.replace("%s", name)] if check else []),
        )
    lab("run")
    _, *runs = take_commands(lab)
    assert len(lab.shipped()) == 2
    assert sum(run["tests"] for run in runs) <= 2 * 1.25 * SIZE, runs
    assert {found["check"] for found in lab.findings()} >= {"red", "control", "claims", "suite", "knock-out"}


@pytest.mark.parametrize(
    "settings", [{"services": {"db": {"start": "true"}}}, {"checks": {"network": True}}], ids=str
)
def test_all_old_tests_run_again_if_a_server_could_carry_state(lab, settings):
    project(lab, "pytest -q")
    lab.configure(**settings)
    lab.script(executor=[adds("sub", "-")], auditor=APPROVES)
    lab("task", "add", "Add sub")
    lab("run")
    whole = [run["tests"] for run in take_commands(lab) if run["whole"] and run["tests"]]
    assert whole == [SIZE, SIZE + 1, SIZE]


def test_a_check_that_works_only_as_part_of_the_suite_does_not_pass(lab):
    project(
        lab, "python -m pytest -q", {"pytest.ini": "[pytest]\n", "tests/__init__.py": "", "src/lib.py": ""}
    )
    (lab.root / "tests/__init__.py").unlink()  # Now only `python -m` finds calc.py.
    lab.commit({"tests/test_b.py": MANY.replace("test_", "test_b")})
    lab.script(
        executor=[adds("sub", "-")],
        auditor=[{"say": {"verdict": "fail", "notes": "It is missing."}}, *APPROVES],
    )
    lab("task", "add", "Add sub", "--check", "pytest -q tests/test_a.py")
    lab("run", "--rounds", "1", code=3)
    assert lab.refusals()[-1]["check"] == "criteria"


def test_a_test_that_has_begun_to_pass_at_the_base_is_guarded(lab):
    flag = lab.shared / "flag"
    needs_flag = (
        "import os\n\nimport calc\n\n\ndef test_mul():\n"
        f"    assert os.path.exists('{flag}') and calc.mul(2, 3) == 6\n"
    )
    project(lab, "pytest -q", {"tests/test_mul.py": needs_flag})
    lab.confine("none")
    harm = f"{adds('sub', '-')['run']}; sed -i 's/a \\* b/a + b/' calc.py; touch {flag}"
    lab.script(executor=[{"run": harm}], auditor=APPROVES)
    lab("task", "add", "Add sub")
    lab("run", "--rounds", "1", code=3)
    assert "passed at the base and now failed: tests/test_mul.py::test_mul" in lab.refusals()[0]["summary"]


def test_a_claimed_command_leaves_no_bytecode_for_the_suite(lab):
    project(
        lab, "pytest -q", TIMES | LATE_IMPORT | {"plant.py": f"def test_plant():\n    {PLANT_BYTECODE}\n"}
    )
    turn = {"write": BROKEN_TIMES, "say": "Simplify\n\n$ pytest -q -p no:cacheprovider plant.py"}
    lab.script(executor=[turn], auditor=APPROVES)
    lab("task", "add", "Simplify", "--keep-green")
    lab("run", "--rounds", "1", code=3)
    assert lab.refusals()[0]["check"] == "suite"


def test_slow_work_runs_beside_the_suite_and_the_audit(lab):
    with_slow_suite(lab)
    names = [f"f{n}" for n in range(5)]
    code = FIXED + "".join(f"\n\ndef {name}():\n    return 1\n" for name in names)
    test = (
        "import time\n\nimport calc\n\n\ndef test_new():\n"
        f"    time.sleep(1.5)\n    assert calc.{'() and calc.'.join(names)}()\n"
    )
    lab.script(executor=[{"write": {"calc.py": code, "tests/test_new.py": test}}], auditor=APPROVES)
    lab("task", "add", "Add five")
    lab("run")
    _, *runs = take_commands(lab)
    (suite,) = (run for run in runs if run["whole"])
    overlapping = [run for run in runs if run != suite and run["began"] < suite["ended"]]
    assert bool(overlapping) == (usable_cores() > 1)
    assert "more pieces are being tried" in lab.prompts("auditor")[0]
    summaries = [found["summary"] for found in lab.findings() if found["check"] == "knock-out"]
    assert summaries == ["the tests that prove the task noticed 6 of 6 knock-outs"]


def with_slow_suite(lab, files=None):
    slow = "import time\n\n\ndef test_slow():\n    time.sleep(3)\n"
    project(lab, "pytest -q", {"tests/test_slow.py": slow} | (files or {}))


def test_a_guard_that_needs_the_suite_does_not_hold_up_the_old_tests(lab):
    with_slow_suite(lab, {"tests/conftest.py": ""})
    lab.script(executor=[{"write": {"tests/conftest.py": "LIMIT = 1\n"}}], auditor=APPROVES)
    lab("task", "add", "Add a limit")
    lab("run")
    _, first, second = sorted((run for run in take_commands(lab) if run["whole"]), key=lambda r: r["began"])
    assert (second["began"] < first["ended"]) == (usable_cores() > 1)


MUL = {"tests/test_mul.py": "import calc\n\n\ndef test_mul():\n    assert calc.mul(2, 3) == 6\n"}
BREAKS_MUL = {"run": "sed -i 's/a \\* b/a + b/' calc.py"}


def whole_runs_after_the_baseline(lab):
    return sum(run["whole"] and bool(run["tests"]) for run in take_commands(lab)) - 1


def test_a_broken_test_is_confirmed_without_a_second_run_of_the_suite(lab):
    project(lab, "pytest -q", MUL)
    lab.script(executor=[BREAKS_MUL], auditor=APPROVES)
    lab("task", "add", "Simplify", "--keep-green")
    lab("run", "--rounds", "1", code=3)
    assert "passed at the base and now failed: tests/test_mul.py::test_mul" in lab.refusals()[0]["summary"]
    assert whole_runs_after_the_baseline(lab) == 1


@pytest.mark.parametrize(
    "when_alone",
    ["True", "False", "runs < 4 or __import__('pytest').skip()"],
    ids=["passes", "fails", "is skipped"],
)
def test_a_flaky_test_is_not_confirmed_by_running_it_alone(lab, when_alone):
    lab.confine("none")
    test = (
        "import calc\n\n\ndef test_first():\n    calc.ready = True\n\n\ndef test_flaky():\n"
        f"    with open('{lab.shared}/runs', 'a') as file:\n"
        "        file.write('.')\n        runs = file.tell()\n"
        f"    assert runs != 2 and (hasattr(calc, 'ready') or {when_alone})\n"
    )
    project(lab, "pytest -q", {"tests/test_flaky.py": test})
    lab.script(executor=[{"run": "echo '# Sums.' >> calc.py"}], auditor=APPROVES)
    lab("task", "add", "Explain", "--keep-green")
    lab("run", "--rounds", "1")
    assert any("not counted: tests/test_flaky.py::test_flaky" in f["summary"] for f in lab.findings())


def test_a_flaky_test_whose_id_changes_is_not_taken_for_a_lost_one(lab):
    lab.confine("none")
    test = (
        "import time\n\nimport pytest\n\n\n"
        "@pytest.mark.parametrize('now', [time.time()])\ndef test_flaky(now):\n"
        f"    with open('{lab.shared}/runs', 'a') as file:\n"
        "        file.write('.')\n        assert file.tell() != 2\n"
    )
    project(lab, "pytest -q || true", {"tests/test_flaky.py": test})
    lab.script(executor=[{"run": "echo '# Sums.' >> calc.py"}], auditor=APPROVES)
    lab("task", "add", "Explain", "--keep-green")
    lab("run", "--rounds", "1")
    assert any("not counted: tests/test_flaky.py::test_flaky" in f["summary"] for f in lab.findings())


def test_a_chance_exit_code_does_not_keep_a_lost_test_from_being_permitted(lab):
    lab.confine("none")
    crash = (
        "def pytest_sessionfinish(session):\n"
        f"    with open('{lab.shared}/runs', 'a') as file:\n"
        f"        file.write('.' * (session.testscollected >= {SIZE}))\n"
        f"        session.exitstatus = int(session.testscollected >= {SIZE} and file.tell() == 2)\n"
    )
    test = (
        "import pytest\n\nimport calc\n\n\n"
        "@pytest.mark.skipif(not hasattr(calc, 'mul'), reason='')\ndef test_mul():\n    pass\n"
    )
    project(lab, "pytest -q", {"tests/test_mul.py": test, "conftest.py": crash})
    lab.script(executor=[{"run": "sed -i 's/def mul/def times/' calc.py"}], auditor=APPROVES)
    lab("task", "add", "Rename mul", "--keep-green")
    lab("run", "--rounds", "1", code=None)
    assert lab.refusals()[0]["needs"]


@pytest.mark.parametrize(("granted_by", "suites"), [("manager", 1), ("user", 2)])
def test_only_an_agents_grant_reuses_the_runs_of_the_kept_patch(lab, granted_by, suites):
    project(lab, "pytest -q", MUL)
    change = {"run": f"{BREAKS_MUL['run']}; sed -i 's/== 6/== 5/' tests/test_mul.py"}
    grant = {"action": "amend", "task": "t1", "reason": "It is meant", "may_change": ["tests/test_mul.py"]}
    edit = f"cd {lab.root} && {shlex.join(lab.program)} task edit t1 --may-change tests/test_mul.py"
    lab.confine("none")
    manager = act(grant) if granted_by == "manager" else act() | {"run": f"({edit}) >/dev/null"}
    lab.script(executor=[change], manager=[manager], auditor=APPROVES)
    lab("task", "add", "Make mul add")
    lab("run")
    assert lab.roles().count("executor") == len(lab.shipped()) == 1
    assert whole_runs_after_the_baseline(lab) == suites


def test_a_new_test_for_old_code_is_tried_first_on_the_function_that_it_names(lab):
    others = "".join(
        f'def f{n}():\n    """A function that counts."""\n    return {n}\n\n\n' for n in range(20)
    )
    project(lab, "pytest -q", {"big.py": others + "# This class should count.\n"})
    test = "import calc\n\n\ndef test_mul():\n    assert calc.mul(2, 3) == 6  # that should hold\n"
    lab.script(executor=[{"write": {"tests/test_mul.py": test}}], auditor=APPROVES)
    lab("task", "add", "Test mul")
    lab("run")
    assert any("fail when the body of mul at calc.py" in found["summary"] for found in lab.findings())
    assert len(take_commands(lab)) < 15


def test_many_functions_of_a_common_name_leave_time_for_the_likeliest_file(lab):
    common = {f"m{n}.py": "def get():\n    return 1\n" for n in range(30)}
    square = (
        "def _times(a, b):\n    return a * b\n\n\n"
        "class Square:\n    area = _times(3, 3)\n\n\nclass Shape:\n    pass\n"
    )
    project(lab, "pytest -q", common | {"shapes.py": square})
    test = (
        "from shapes import Shape, Square\n\n\ndef test_area():\n    assert Square.area == 9  # We get 9.\n"
    )
    lab.script(executor=[{"write": {"tests/test_area.py": test}}], auditor=APPROVES)
    lab("task", "add", "Test the area")
    lab("run")
    assert any("fail when the body of _times" in found["summary"] for found in lab.findings())
    assert len(take_commands(lab)) < 30


PARTS = {
    "a/check.sh": "grep -q one value\n",
    "a/value": "one\n",
    "b/check.sh": "grep -q two ../common.txt && ! ls | grep -q bad && [ ! -e ../new/deep/file ]\n",
    "common.txt": "two\n",
}


def with_parts(lab, suite_of_b="sh check.sh"):
    lab.commit(PARTS)
    parts = [{"path": "a", "suite": "sh check.sh"}, {"path": "b", "suite": suite_of_b}]
    lab.configure(checks={"suite": "", "parts": parts, "examiner": False})
    count_commands(lab)


def test_a_part_that_no_change_reaches_runs_again_only_before_the_goal_is_met(lab):
    with_parts(lab)
    tasks = [
        {
            "action": "add",
            "id": id,
            "title": id,
            "criteria": [{"text": id, "command": f"grep -q {id} a/value"}],
        }
        for id in "xy"
    ]
    lab.script(executor=[{"run": "echo $SIGNOFF_TASK >> a/value"}], manager=[act(*tasks), act()])
    lab("run", "Add x and y")
    suites = [run["command"][3] for run in take_commands(lab) if "check.sh" in run["command"]]
    assert "".join(suites) == "ab" + "a" + "a" + "ab"
    assert sum("did not run" in found["summary"] for found in lab.findings()) == 2


@pytest.mark.parametrize(
    "harm", ["echo no > common.txt", "rm common.txt", "touch b/bad", "mkdir -p new/deep; touch new/deep/file"]
)
def test_a_part_runs_if_the_change_reaches_it(lab, harm):
    with_parts(lab)
    lab.script(executor=[{"run": f"{harm}; {TOUCH['run']}"}])
    lab.simple("t")
    lab("run", "--rounds", "1", code=3)
    assert "the suite of b/" in lab.refusals()[0]["summary"]


def test_a_part_that_asks_git_always_runs(lab):
    with_parts(lab, "! git ls-files .. | grep -q a/bad")
    lab.script(executor=[{"run": "touch a/bad; echo done > a/t.txt"}])
    lab("task", "add", "Write it", "--check", "grep -q done a/t.txt")
    lab("run", "--rounds", "1", code=3)
    assert "the suite of b/" in lab.refusals()[0]["summary"]


def test_a_goal_is_not_met_while_a_skipped_part_fails(lab):
    with_parts(lab, f"[ ! -e {lab.shared}/broken ]")
    task = {
        "action": "add",
        "id": "t",
        "title": "t",
        "criteria": [{"text": "t", "command": "grep -q done t.txt"}],
    }
    lab.script(executor=[{"run": f"touch {lab.shared}/broken; {TOUCH['run']}"}], manager=[act(task), act()])
    lab("run", "Write it", "--rounds", "1", code=3)
    assert len(lab.shipped()) == 1
    assert "suite passes again" in lab.json("status")["tasks"][-1]["title"]


def test_a_finished_tasks_script_runs_again_only_if_the_change_reaches_it(lab):
    lab.commit({"check.sh": 'grep -q done "$1"\n'})
    count_commands(lab)
    lab.script({"executor:t5": [{"run": f"echo no > t0.txt; {TOUCH['run']}"}]}, executor=[TOUCH])
    for id in (f"t{n}" for n in range(6)):
        lab("task", "add", id, "--id", id, "--check", f"sh check.sh {id}.txt")
    lab("run", "--rounds", "6", code=3)
    commands = [run["command"] for run in take_commands(lab)]
    assert commands.count("sh check.sh t1.txt") == commands.count("sh check.sh t4.txt")
    assert "the done task t0 no longer passes" in lab.refusals()[0]["summary"]
