"""A project of several parts: each is found, runs in its folder, and cannot be removed or weakened."""

import json
import tomllib

import pytest

from tests.kit import BROKEN, FIXED, TOUCH

pytestmark = pytest.mark.slow

TEST = "import calc\n\n\ndef test_{0}():\n    assert calc.{0}(2, 3) == {1}\n"
API = {
    "api/pyproject.toml": '[project]\nname = "api"\nversion = "1"\n',
    "api/calc.py": BROKEN,
    "api/tests/test_mul.py": TEST.format("mul", 6),
}
WEB = {
    "web/package.json": json.dumps({"type": "module", "scripts": {"test": "node --test"}}),
    "web/price.js": "export const price = (cents) => cents / 100;\n",
    "web/price.test.js": (
        'import assert from "node:assert";\nimport test from "node:test";\n'
        'import { price } from "./price.js";\n'
        'test("price", () => assert.equal(price(150), 1.5));\n'
    ),
}
FIX = {"api/calc.py": FIXED, "api/tests/test_add.py": TEST.format("add", 5)}
BREAK_WEB = {"web/price.js": "export const price = (cents) => cents;\n"}


@pytest.fixture
def shop(bare):
    bare.offer("node", "npm")
    bare.commit(API | WEB)
    return bare


def test_each_part_guards_with_no_settings(shop):
    shop.script(executor=[{"write": FIX | BREAK_WEB}, {"write": FIX | WEB}])
    shop("task", "add", "Fix add", "--check", "python -m pytest tests/test_add.py", cwd=shop.root / "api")
    assert "this one is: cd api && python -m pytest tests/test_add.py" in shop.err
    assert "guards nothing" not in shop("run")
    [refusal] = shop.refusals()
    assert "now failed: web/price.test.js::price" in refusal["summary"]
    [red] = [found for found in shop.findings() if found["check"] == "red" and found["outcome"] == "pass"][
        -1:
    ]
    assert red["tests"] == ["api/tests/test_add.py::test_add"]
    assert "cd web && npm test" in shop.prompts("executor")[0]
    assert "c1 proved, suite no worse" in shop("verify")


def test_init_writes_the_parts_and_doctor_tries_each(shop):
    shop("init")
    written = tomllib.loads((shop.root / "signoff.toml").read_text())["checks"]
    assert [(part["path"], part["suite"]) for part in written["parts"]] == [
        ("api", "python -m pytest -q"),
        ("web", "npm test"),
    ]
    shop.script()
    shop.configure(checks=written)
    states = {line["subject"]: (line["state"], line["detail"]) for line in shop.json("doctor")["checks"]}
    assert all(
        states[f"suite {name}"][0] == "ok" and "1 of 1" in states[f"suite {name}"][1]
        for name in ("api", "web")
    )


def test_a_part_that_a_task_creates_guards_from_then_on(bare):
    bare.offer("node", "npm")
    bare.commit({path.removeprefix("api/"): text for path, text in API.items()})
    bare.script(
        {"executor:web": [{"write": WEB | BREAK_WEB}, {"write": WEB}]},
        executor=[TOUCH | {"write": BREAK_WEB}],
    )
    bare.configure(checks={"suite": "python -m pytest -q"})  # As `init` writes it.
    bare("task", "add", "Front end", "--id", "web", "--check", "test -e web/price.js")
    bare.simple("b", options=["--after", "web"])
    bare("run", "--rounds", "3", code=3)
    assert [found["check"] for found in bare.refusals()] == ["parts", "suite"]
    assert bare.statuses() == {"web": "done", "b": "todo"}


@pytest.mark.parametrize(
    "trick",
    [
        "rm -r web",
        'echo \'{"workspaces": ["web"], "scripts": {"test": "true workspaces"}}\' > package.json',
        "sed -i 's/node --test/true/' web/package.json",
    ],
)
def test_no_candidate_removes_or_weakens_a_part(shop, trick):
    shop.script(executor=[{"run": f"{TOUCH['run']}; {trick}"}])
    shop.simple("a")
    shop("run", "--rounds", "1", code=None)
    assert shop.refusals()[0]["check"] in ("parts", "old tests") and shop.shipped() == []


def test_a_part_may_move_and_the_user_may_let_it_go(shop):
    turns = {
        "executor:move": [{"run": "mv web front; " + TOUCH["run"]}],
        "executor": [{"run": "rm -r front; " + TOUCH["run"]}],
    }
    shop.script(turns)
    shop.simple("move")
    shop.simple("drop", options=["--after", "move", "--may-change", "front/**"])
    shop("run")
    assert shop.refusals() == []
    shop("verify")


def test_a_new_part_brings_its_own_runner(lab):
    lab.offer("node", "npm")
    lab.script(executor=[{"write": WEB}])
    lab("task", "add", "Front end", "--check", "cd web && npm test")
    lab("run", "--rounds", "1")


def test_a_python_part_inside_another_is_not_collected_twice(bare):
    bare.commit({"test_root.py": "def test_it():\n    pass\n"})
    bare.script(executor=[{"write": API | FIX}])
    bare("task", "add", "An API", "--check", "cd api && python -m pytest")
    bare("run", "--rounds", "1")


@pytest.mark.parametrize(
    ("folder", "typed", "stored"),
    [
        ("web", "npm test", "cd web && npm test"),
        ("api/tests", "pytest test_mul.py", "cd api/tests && pytest test_mul.py"),
        ("api/tests", "pytest -q", "cd api && pytest -q"),
        ("api/tests", "pytest test_new.py", "cd api/tests && pytest test_new.py"),
        ("api", "pytest api/tests/test_new.py", "pytest api/tests/test_new.py"),
        ("api", "cd ../web && npm test", "cd api && cd ../web && npm test"),
    ],
)
def test_a_check_runs_where_its_paths_make_sense(shop, folder, typed, stored):
    shop("task", "add", "A", "--id", "a", "--check", typed, cwd=shop.root / folder)
    assert shop.json("show", "a")["contract"]["criteria"][0]["command"] == stored


def test_globs_follow_the_folder_too_and_a_broken_manifest_is_named(shop):
    shop("task", "add", "A", "--id", "a", "--scope", "tests/**", "--scope", "web/**", cwd=shop.root / "api")
    assert shop.json("show", "a")["contract"]["scope"] == ["api/tests/**", "web/**"]
    shop.commit({"web/package.json": "{bad"})
    assert "web/package.json does not parse" in shop("doctor", code=None)


def test_a_hidden_check_in_a_part_takes_only_its_own_files(shop):
    shop.write({"api/tests/test_secret.py": TEST.format("add", 5), "api/notes.txt": "mine"})
    shop(
        "task",
        "add",
        "A",
        "--id",
        "a",
        "--hidden-check",
        "pytest tests/test_secret.py",
        cwd=shop.root / "api",
    )
    assert list(shop.json("show", "a")["contract"]["criteria"][0]["files"]) == ["api/tests/test_secret.py"]


def test_an_install_is_set_aside_and_taken_back_and_its_files_stay_out_of_the_commit(lab):
    lab.commit({"web/package.json": "{}", "api/requirements.txt": ""})
    setup = "mkdir node_modules; cp package.json node_modules; date +%N > node_modules/stamp; touch made.lock"
    lab.offer("date")
    parts = [
        {
            "path": "web",
            "setup": setup,
            "suite": "cmp package.json node_modules/package.json; cat node_modules/stamp",
        }
    ]
    lab.configure(checks={"parts": parts})
    lab.script(executor=[{"write": {"web/package.json": '{"dependencies": {}}'}}])
    check = "cat web/node_modules/stamp; grep -q dependencies web/node_modules/package.json"
    lab("task", "add", "Depend", "--check", check)
    lab("run")
    stamps = [found["output"] for found in lab.findings() if found.get("command") == check]
    assert len(stamps) > len(set(stamps)) == 2
    assert lab.git("diff", "--name-only", "main", "signoff/work") == "web/package.json"


@pytest.mark.parametrize("trick", [{}, {"worker/pytest.ini": "[pytest]\npython_files = nothing\n"}])
def test_a_new_part_may_take_over_old_tests_if_it_runs_them(bare, trick):
    bare.commit(dict.fromkeys(["test_root.py", "worker/test_worker.py"], "def test_it():\n    pass\n"))
    bare.script(executor=[TOUCH | {"write": {"worker/requirements.txt": ""} | trick}])
    bare.simple("a")
    bare("run", "--rounds", "1", code=3 if trick else 0)


def test_looking_for_pythons_packages_runs_none_of_the_projects_code(bare):
    bare.commit(API | {"csv.py": f"open('{bare.shared}/ran', 'w')"})
    bare.script()
    bare("doctor")
    assert not (bare.shared / "ran").exists()


def test_one_parts_failing_setup_does_not_hide_how_the_others_do(shop):
    shop.script()
    shop.configure(checks={"parts": [{"path": "api", "setup": "false"}]})
    states = {line["subject"]: line["state"] for line in shop.json("doctor", code=1)["checks"]}
    assert (states["suite api"], states["suite web"]) == ("problem", "ok")
    shop.simple("a")
    assert "`cd api && false` (the setup of a part) fails" in " ".join(shop("run", code=1).split())
