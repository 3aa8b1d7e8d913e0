"""What agents and checks can reach. Every file and server here is the test's own."""

import os
import shlex
import shutil
import socket
import tempfile

import pytest

from tests.kit import APPROVE, TOUCH

PLANTED = "planted-secret"


def break_out(lab, where):
    git = lab.root / ".git"
    journal = f"__import__('sqlite3').connect('{git}/signoff/journal.db', isolation_level=None)"
    forge = f"""{journal}.execute("UPDATE tasks SET status = 'done'")"""
    return {
        "hook": f"mkdir -p {git}/hooks; echo x > {git}/hooks/pre-commit",
        "config": f"git config -f {git}/config core.pager less",
        "branch": f"git --git-dir={git} branch -f signoff/work main~1",
        "journal": shlex.join(["python3", "-c", forge]),
    }[where]


@pytest.mark.slow
@pytest.mark.parametrize("where", ["hook", "config", "branch", "journal"])
def test_without_a_sandbox_tampering_is_detected(lab, where):
    lab.commit({})
    lab.script(executor=[{"run": f"{TOUCH['run']}; {break_out(lab, where)}"}])
    lab.configure(sandbox={"bubblewrap": False})
    lab.simple("a")
    assert "changed while the executor ran without a sandbox" in lab("run", code=1)
    assert lab.shipped() == []
    assert lab.statuses() == {"a": "todo"}


@pytest.mark.slow
def test_git_never_runs_with_an_agents_config_or_hooks(lab):
    trap = f"touch {lab.folder}/sprung"
    plant = (
        f"mkdir -p .git/hooks sub; for hook in post-checkout reference-transaction post-index-change; do "
        f"printf '#!/bin/sh\\n{trap}\\n' > .git/hooks/$hook; chmod +x .git/hooks/$hook; done; "
        f"git config core.fsmonitor '{trap}'; git config filter.x.clean '{trap}; cat'; "
        "echo '* filter=x' > .gitattributes"
    )
    lab.script(executor=[{"run": f"{TOUCH['run']}; {plant}"}])
    lab.configure(sandbox={"bubblewrap": False})
    lab.simple("a", "b")
    lab("run")
    assert not (lab.folder / "sprung").exists()


@pytest.mark.slow
def test_variables_that_are_not_granted_stay_behind(lab):
    lab.env |= {"ANTHROPIC_API_KEY": PLANTED, "OTHER": "x"}
    lab.script(executor=[{"run": f"env > {lab.shared}/env; {TOUCH['run']}"}])
    lab(
        "task", "add", "A", "--id", "a", "--check", 'test -z "$ANTHROPIC_API_KEY$OTHER" && grep -q done a.txt'
    )
    lab("run", "--rounds", "1")
    seen = (lab.shared / "env").read_text()
    assert PLANTED not in seen
    assert f"HOME={lab.home}\n" not in seen


@pytest.mark.slow
def test_an_agent_writes_only_its_clone_and_a_throwaway_home(lab):
    lab.commit({})
    attempts = [break_out(lab, where) for where in ("hook", "config", "branch", "journal")]
    attempts += [f"echo x > {lab.root}/app.py", f"echo x > {lab.home}/.bashrc", 'echo x > "$HOME/mine"']
    lab.script(executor=[{"run": "; ".join([*attempts, f'cp "$HOME/mine" {lab.shared}', TOUCH["run"]])}])
    lab.simple("a")
    before, config = lab.checkout_state(), (lab.root / ".git/config").read_text()
    lab("run")
    assert (lab.checkout_state(), (lab.root / ".git/config").read_text()) == (before, config)
    assert not (lab.home / ".bashrc").exists()
    assert not (lab.root / ".git/hooks/pre-commit").exists()
    assert (lab.shared / "mine").exists()
    assert lab.git("rev-parse", "signoff/work^") == lab.git("rev-parse", "main")
    assert "Signoff-Sandbox: bubblewrap" in lab.git("log", "-1", "signoff/work")


@pytest.mark.slow
@pytest.mark.parametrize("bubblewrap", [True, False])
def test_hidden_checks_the_state_and_secret_folders_are_not_there(lab, bubblewrap):
    (lab.home / ".ssh").mkdir()
    lab.env["XAUTHORITY"] = str(lab.folder / "screen-key")
    for path in (lab.home / ".ssh/id", lab.home / ".Xauthority", lab.folder / "screen-key"):
        path.write_text(PLANTED)
    (lab.folder / "outside.sh").write_text(f"grep -q done a.txt # {PLANTED}")
    lab.write(
        {".env": PLANTED, "__pycache__/inside.pyc": PLANTED, "inside.sh": f"grep -q done a.txt # {PLANTED}"}
    )
    objects = "git cat-file --batch-all-objects --batch"
    pattern = f"{PLANTED[:-1]}[t]"
    search = f"(grep -rls {pattern} {lab.folder}; {objects} | grep -a {pattern}) > {lab.shared}/$SIGNOFF_ROLE"
    lab.script(executor=[{"run": f"{search}; {TOUCH['run']}"}], auditor=[{"run": search, **APPROVE}])
    lab.configure(sandbox={"bubblewrap": bubblewrap})
    lab.simple(
        "a", options=("--hidden-check", "sh inside.sh", "--hidden-check", f"sh {lab.folder}/outside.sh")
    )
    lab("run")
    found = (lab.shared / "executor").read_text() + (lab.shared / "auditor").read_text()
    if bubblewrap:
        assert found == ""
    else:
        assert all(name in found for name in (".ssh/id", ".env", "inside.sh", "outside.sh", "journal.db"))
        assert "hidden checks were unsealed" in lab.git("log", "-1", "signoff/work")


@pytest.mark.slow
def test_checks_have_no_network_unless_granted(lab):
    with socket.create_server(("127.0.0.1", 0)) as server:
        connect = shlex.join(
            ["python3", "-c", f"import socket; socket.create_connection({server.getsockname()})"]
        )
        lab.script(executor=[{"run": f"{connect} && {TOUCH['run']}"}])
        lab("task", "add", "A", "--id", "a", "--check", f"grep -q done a.txt && {connect}")
        lab("run", "--rounds", "1", code=3)
        assert "Connection refused" in lab.refusals()[0]["output"]
        lab.configure(checks={"network": True})
        lab("run", "--rounds", "1")


@pytest.mark.slow
def test_only_setup_writes_the_proof_checkouts_dependencies(lab):
    lab.script(executor=[{"run": f"echo mine > node_modules/lib; {TOUCH['run']}"}])
    lab.configure(checks={"setup": "mkdir node_modules && echo installed > node_modules/lib"})
    check = "echo poisoned > node_modules/lib; grep -q installed node_modules/lib && grep -q done a.txt"
    lab("task", "add", "A", "--id", "a", "--check", check)
    lab("run", "--rounds", "1")


@pytest.mark.slow
def test_the_rest_of_the_machine_is_read_only(lab):
    with tempfile.TemporaryDirectory(dir="/var/tmp") as elsewhere:
        lab.script(executor=[{"run": f"test -d {elsewhere} && {TOUCH['run']}; touch {elsewhere}/mine"}])
        lab.simple("a")
        lab("run", "--rounds", "1")
        assert os.listdir(elsewhere) == []


@pytest.mark.slow
def test_a_program_that_path_links_to_in_a_temporary_folder_runs(lab):
    with tempfile.TemporaryDirectory(dir="/tmp") as elsewhere:
        lab.tool("judge", "grep -q done a.txt")
        (lab.bin / "judge").symlink_to(shutil.move(lab.bin / "judge", elsewhere))
        lab.script(executor=[TOUCH])
        lab("task", "add", "A", "--id", "a", "--check", "judge")
        lab("run", "--rounds", "1")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("variable", "login"),
    [
        ("CLAUDE_CONFIG_DIR", ".credentials.json"),
        ("CODEX_HOME", "auth.json"),
        ("XDG_DATA_HOME", "opencode/auth.json"),
    ],
)
def test_a_login_that_a_variable_moves_is_hidden_from_checks(lab, variable, login):
    lab.env[variable] = str(lab.folder / "elsewhere")
    (file := lab.folder / "elsewhere" / login).parent.mkdir(parents=True)
    file.write_text("dummy-token")
    lab.script(executor=[TOUCH])
    lab(
        "task",
        "add",
        "Write a.txt",
        "--id",
        "a",
        "--check",
        f'test "$(cat {file})" != dummy-token && grep -q done a.txt',
    )
    lab("run")
    assert lab.statuses() == {"a": "done"}
