"""The examiner, and checks that no agent sees."""

import pytest

from tests.kit import APPROVE, BROKEN, CALC, CHECK, FIX, TOUCH, cite

SPECIAL = {"write": {"calc.py": BROKEN.replace("a - b", "5 if (a, b) == (2, 3) else a - b")}}
SECRET = CALC["test_add.py"].replace("2, 3), 5", "40404, 1), 40405")


def exam(visible, hidden=None):
    tests = [
        {
            "criterion": "c1",
            "path": "test_exam.py",
            "content": visible,
            "command": "python3 -m unittest test_exam",
        }
    ]
    if hidden:
        command = "python3 -m unittest test_sealed"
        tests.append(
            {
                "criterion": "c1",
                "path": "test_sealed.py",
                "content": hidden,
                "command": command,
                "hidden": True,
            }
        )
    return {"say": {"tests": tests}}


def everything_agents_were_told(lab):
    return "".join(prompt for role in ("executor", "manager", "auditor") for prompt in lab.prompts(role))


@pytest.mark.slow
def test_the_examiners_tests_are_red_first_locked_and_backed_by_hidden_ones(calc):
    tamper = {"write": {"test_exam.py": "", "calc.py": BROKEN + "# done\n"}}
    already_true = exam(CALC["test_mul.py"])
    calc.script(examiner=[already_true, exam(CALC["test_add.py"], SECRET)], executor=[tamper, SPECIAL, FIX])
    calc("task", "add", "Fix add", "--criterion", "add returns the sum")
    assert calc.json("run")["tasks"][0]["proof"] == "proved"
    assert "passes before any work" in calc.prompts("examiner")[1]
    assert calc.roles()[:3] == ["examiner", "examiner", "executor"]
    assert [finding["check"] for finding in calc.refusals()] == ["criteria", "hidden"]
    assert calc.git("show", "signoff/work:test_exam.py") == CALC["test_add.py"].strip()
    assert "test_sealed" not in calc.git("ls-tree", "-r", "signoff/work")
    assert "40404" not in everything_agents_were_told(calc)
    calc("verify")


def test_the_examiner_can_be_turned_off(lab):
    lab.script(executor=[TOUCH], auditor=[cite("t1.txt", 1, "done")])
    lab.configure(checks={"examiner": False})
    lab("task", "add", "Write it")
    lab("run")
    assert lab.roles() == ["executor", "auditor"]


@pytest.mark.slow
def test_of_a_hidden_check_agents_learn_only_which_criterion_failed(calc):
    calc.write({"test_secret.py": SECRET})
    calc.script(executor=[SPECIAL, FIX], auditor=[APPROVE])
    calc("task", "add", "Fix add", "--check", CHECK, "--hidden-check", "python3 -m unittest test_secret")
    calc("run")
    told = everything_agents_were_told(calc) + calc.git("log", "signoff/work") + calc("report", "--handoff")
    assert "the hidden check c2 does not pass" in calc.prompts("executor")[1]
    assert "40404" not in told
    assert "test_secret" not in told
    stored = calc.git("cat-file", "--batch-all-objects", "--batch-check")
    assert calc.git("hash-object", "test_secret.py") not in stored
    assert "40403 != 40405" in calc("show", "t1")


@pytest.mark.slow
def test_in_a_plain_folder_a_hidden_checks_file_stays_out_of_the_clones(bare):
    bare.write(CALC | {"test_secret.py": SECRET})
    bare.script(executor=[FIX | {"run": f"ls > {bare.shared}/seen"}])
    bare("task", "add", "Fix add", "--check", CHECK, "--hidden-check", "python3 -m unittest test_secret")
    bare("run")
    assert "test_add.py" in (bare.shared / "seen").read_text()
    assert "test_secret.py" not in (bare.shared / "seen").read_text()
    assert "already see" in bare(
        "task", "add", "More", "--hidden-check", "python3 -m unittest test_mul", code=2
    )


@pytest.mark.slow
def test_permission_for_an_examined_test_covers_its_hidden_twin(calc):
    changed = {"calc.py": BROKEN.replace("a - b", "0"), "test_exam.py": None, "test_add.py": None}
    calc.script(
        {"executor:t2": [{"write": changed}]}, examiner=[exam(CALC["test_add.py"], SECRET)], executor=[FIX]
    )
    calc("task", "add", "Fix add")
    calc(
        "task", "add", "Add nothing", "--check", "grep -q 'return 0' calc.py", "--may-change", "test_[ae]*.py"
    )
    calc("run", "--rounds", "2")
