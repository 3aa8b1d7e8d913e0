"""`signoff check` on a branch or on uncommitted work, with no board and no settings."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tests.kit import APPROVE, CALC, FIXED

ROOT = Path(__file__).parents[2]
SUB = "\n\ndef sub(a, b):\n    return a - b\n"
UNTESTED = "\n\ndef half(a):\n    return a / 2\n"
TEST_SUB = CALC["test_mul.py"].replace("Mul", "Sub").replace("mul(2, 3), 6", "sub(5, 3), 2")
BREAKS_MUL = FIXED.replace("a * b", "a + b")
EXPECTS_FIVE = CALC["test_mul.py"].replace("6", "5")


@pytest.fixture
def lab(bare):
    bare.commit(CALC | {"calc.py": FIXED})
    return bare


def branch(lab, files, message="The change"):
    lab.git("switch", "-qc", "change")
    return lab.commit(files, message)


def all_files(lab):
    return {path: path.read_bytes() for path in lab.root.rglob("*") if path.is_file()}


def test_it_says_what_uncommitted_work_proves_and_writes_nothing(lab):
    lab.write({"calc.py": FIXED + SUB + UNTESTED, "test_sub.py": TEST_SUB})
    before = all_files(lab)
    review = lab.json("check")
    assert [name.partition("::")[0] for name in review["red_to_green"]] == ["test_sub.py"]
    assert [(r["path"], r["line"]) for r in review["unnoticed"]] == [("calc.py", 13)]
    assert (review["verdict"], review["old_tests_pass"]) == ("ok", True)
    assert all_files(lab) == before


@pytest.mark.slow
def test_require_proof_fails_only_code_that_no_test_notices(lab):
    lab.write({"calc.py": FIXED + SUB + UNTESTED, "test_sub.py": TEST_SUB})
    assert "calc.py:13: no test fails with the body of half emptied" in lab(
        "check", "--require-proof", code=1
    )
    lab.write({"calc.py": FIXED + SUB})
    lab("check", "--require-proof")
    (lab.root / "test_sub.py").unlink()
    assert "no test fails without that change" in lab("check", "--require-proof", code=1)
    lab.write({"calc.py": f'"""Arithmetic."""\nimport os  # A comment.\n{FIXED}'})
    lab("check", "--require-proof")


@pytest.mark.slow
def test_a_branch_is_judged_from_where_it_left_its_base(lab):
    branch(lab, {"calc.py": BREAKS_MUL, "test_mul.py": EXPECTS_FIVE})
    lab.git("switch", "-q", "main")
    lab.commit({"test_sub.py": TEST_SUB, "calc.py": FIXED + SUB})
    review = lab.json("check", "change", "--base", "main", code=4)
    (changed,) = review["changed_tests"]
    assert (changed["path"], changed["line"], "5" in changed["new"]) == ("test_mul.py", 8, True)
    assert (review["old_tests_pass"], review["files"]) == (False, 2)


RAISES = """import unittest


class Raises(unittest.TestCase):
    def test_raises(self):
        with self.assertRaises(KeyError):
            {}["a b"]
        assert (len("a b") == 3)
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("old", "new", "code"),
    [
        ("        assert", "            assert", 4),
        ("3)", "3,)", 4),
        ('["a b"]', '["ab"]', 4),
        ('(len("a b") == 3)', "len('a b')==3  # Only the layout.", 0),
    ],
)
def test_a_test_has_changed_if_its_meaning_has(lab, old, new, code):
    lab.commit({"test_raises.py": RAISES})
    lab.write({"test_raises.py": RAISES.replace(old, new)})
    lab("check", code=code)


@pytest.mark.slow
def test_a_removed_test_is_listed_once_and_is_known_to_pass(lab):
    (lab.root / "test_mul.py").unlink()
    review = lab.json("check", code=4)
    assert ([test["change"] for test in review["changed_tests"]], review["old_tests_pass"]) == (
        ["removed"],
        True,
    )


def test_it_asks_for_the_base_if_no_branch_has_a_usual_name(lab):
    lab.git("branch", "-m", "stable")
    branch(lab, {"calc.py": BREAKS_MUL})
    assert "name one with --base" in lab("check", code=2)


def test_it_sees_an_edit_that_git_is_told_to_overlook_beside_another_repository(lab):
    lab.git("update-index", "--assume-unchanged", "calc.py")
    lab.git("init", "-q", "scratch")
    lab.write({"calc.py": BREAKS_MUL})
    assert "test_mul.py" in lab("check", code=1)


@pytest.mark.slow
def test_settings_come_from_the_base(lab):
    off = {"signoff.toml": '[checks]\nsuite = "true"\n'}
    lab.write({"calc.py": BREAKS_MUL} | off)
    assert "its checks were not used" in lab("check", code=1)
    lab.git("add", "signoff.toml")
    branch(lab, {})
    assert "test_mul.py" in lab.json("check", "change", code=1)["problems"][0]["text"]


@pytest.mark.slow
def test_a_new_failing_test_and_a_test_that_cannot_load_are_regressions(lab):
    lab.write({"test_sub.py": TEST_SUB})
    assert "that the change adds failed" in lab("check", code=1)
    (lab.root / "test_sub.py").unlink()
    lab.commit({"other.py": "", "test_other.py": "import other\n" + CALC["test_add.py"]})
    (lab.root / "other.py").unlink()
    assert "test_other.py" in lab("check", code=1)


@pytest.mark.slow
def test_markdown_and_annotations_keep_a_tests_words_as_text(lab):
    hostile = EXPECTS_FIVE.replace("5)", '5, "<img src=x> @team %0A::stop-commands::x")')
    branch(lab, {"calc.py": BREAKS_MUL, "test_mul.py": hostile})
    lab.env["GITHUB_ACTIONS"] = "true"
    lab("check", "HEAD", "--markdown", code=4)
    assert lab.out.startswith("## Expectations changed") and "<img" in lab.out
    assert not re.search("<img|@team", re.sub(r"`[^`]*`", "", lab.out))
    assert "::warning file=test_mul.py,line=8,title=signoff check::" in lab.err
    assert "%250A::stop-commands" in lab.err


@pytest.mark.parametrize(
    ("args", "said"),
    [
        (["nowhere"], "there is no commit 'nowhere'"),
        (["--base=--output=x"], "there is no commit"),
        (["--intent", "x"], "add --audit"),
        (["--audit"], "add --intent"),
        (["--json", "--markdown"], "only one"),
    ],
)
def test_wrong_usage(lab, args, said):
    lab.write({"calc.py": FIXED + SUB})
    assert said in lab("check", *args, code=2)


def test_a_suite_that_works_nowhere_is_no_pass(lab):
    lab.write({"calc.py": FIXED + SUB})
    assert "works neither here nor at the base" in lab("check", "--suite", "python3 gone.py", code=1)


def test_a_given_suite_keeps_the_users_python_if_the_project_needs_nothing_more(lab):
    lab.tool("python3", f'BY_THE_USER=1 exec {sys.executable} "$@"')
    needs_it = CALC["test_mul.py"] + 'import os\nassert os.environ["BY_THE_USER"]\n'
    lab.commit({"setup.py": "from setuptools import setup\nsetup()\n", "test_mul.py": needs_it})
    lab.write({"calc.py": FIXED + SUB})
    assert lab.json("check", "--suite", "python3 -m unittest test_mul")["verdict"] == "ok"


@pytest.mark.slow
@pytest.mark.parametrize("has_stale_install", [False, True])
def test_a_given_suite_gets_the_dependencies_of_each_side(bare, has_stale_install):
    def project(*names):
        files = {f"vendor/{n}/package.json": json.dumps({"name": n, "version": "1.0.0"}) for n in names}
        files |= {f"vendor/{n}/index.js": "" for n in names}
        files |= {f"{n}.test.js": f"require('node:test')('{n}', () => require('{n}'));\n" for n in names}
        return files | {"package.json": json.dumps({"dependencies": {n: f"file:vendor/{n}" for n in names}})}

    bare.offer("node", "npm")
    bare.commit(project("first") | {".gitignore": "node_modules\n"})
    if has_stale_install:
        bare.write({"node_modules/first/index.js": ""})
    branch(bare, project("first", "second"))
    review = bare.json("check", "HEAD", "--suite", "node --test *.test.js")
    assert (review["verdict"], review["old_tests_pass"]) == ("ok", True)
    assert not any("guards nothing" in note for note in review["notes"])


@pytest.mark.slow
def test_the_auditor_gets_the_intent_and_can_fail_the_change(lab):
    no = {"say": {"verdict": "fail", "notes": "It does not divide.", "for_user": ["Risk: no zero check"]}}
    lab.script(auditor=[no | {"run": "test -f test_sub.py"}])
    branch(lab, {"calc.py": FIXED + SUB, "test_sub.py": TEST_SUB}, "Add division")
    said = lab("check", "HEAD", "--audit", code=1)
    assert "It does not divide." in said and "no zero check" in said
    (prompt,) = lab.home.glob(".cache/signoff/check-*/calls/*/stdin")
    assert "Add division" in prompt.read_text()
    lab.script(auditor=[APPROVE])
    assert "the auditor scripted says pass" in lab("check", "HEAD", "--audit", "--intent", "Subtract")
    assert not (lab.root / ".git/signoff").exists()


@pytest.mark.slow
def test_the_hook_sends_an_agent_back_once(lab):
    lab("install", "claude", "--hook")
    hooks = json.loads((lab.home / ".claude/skills/signoff/hooks/hooks.json").read_text())
    command = hooks["hooks"]["Stop"][0]["hooks"][0]["command"]

    def stop(again):
        event = json.dumps({"hook_event_name": "Stop", "stop_hook_active": again})
        return subprocess.run(
            command, shell=True, cwd=lab.root, env=lab.env, input=event, text=True, capture_output=True
        )

    assert stop(False).returncode == 0
    lab.write({"calc.py": BREAKS_MUL})
    first, second = stop(False), stop(True)
    assert (first.returncode, "test_mul.py" in first.stderr) == (2, True)
    assert (second.returncode, "Failed" in json.loads(second.stdout)["systemMessage"]) == (0, True)


@pytest.mark.slow
def test_the_action_passes_actionlint_and_its_script_reports_the_verdict(lab):
    action = yaml.safe_load((ROOT / "action.yml").read_text())
    workflow = (ROOT / "docs/check.md").read_text().split("```yaml\n")[1].partition("```")[0]
    shutil.copy(ROOT / "action.yml", lab.root)
    lab.commit({".github/workflows/check.yml": workflow.replace("OWNER/signoff@COMMIT", "./")})
    subprocess.run([os.environ["SIGNOFF_TEST_ACTIONLINT"]], cwd=lab.root, env=lab.env, check=True)
    branch(lab, {"calc.py": BREAKS_MUL, "test_mul.py": EXPECTS_FIVE})
    (installed := lab.shared / "signoff/bin").mkdir(parents=True)
    (installed / "signoff").symlink_to(Path(lab.program[0]).with_name("signoff"))
    step = action["runs"]["steps"][-1]
    env = lab.env | dict.fromkeys(step["env"], "") | {"RUNNER_TEMP": str(lab.shared), "BASE": "main"}
    env |= {name: str(lab.shared / name) for name in ("GITHUB_OUTPUT", "GITHUB_STEP_SUMMARY")}
    script = ["bash", "-eo", "pipefail", "-c", step["run"]]
    codes = [
        subprocess.run(script, cwd=lab.root, env=env | {"FAIL_ON_CHANGED": value}).returncode
        for value in ("false", "true")
    ]
    assert codes == [0, 4]
    assert "verdict=changed" in (lab.shared / "GITHUB_OUTPUT").read_text()
    assert "mul.py" in (lab.shared / "GITHUB_STEP_SUMMARY").read_text()


@pytest.mark.slow
def test_old_tests_in_a_file_that_needs_the_change_to_load_prove_nothing(lab):
    helper = "from calc import half\n" + CALC["test_mul.py"] + "\n\ndef benchmark():\n    half(4)\n"
    lab.write({"calc.py": FIXED + UNTESTED, "test_mul.py": helper})
    review = lab.json("check", code=None)
    assert (review["red_to_green"], review["problems"]) == ([], [])
    assert [remark["path"] for remark in review["unnoticed"]] == ["calc.py"]
