"""What agents and checks can reach. Every file and server here is the test's own."""

import os
import select
import shlex
import shutil
import socket
import subprocess
import tempfile
import textwrap

import pytest

from tests.kit import APPROVE, SANDBOXES, TOUCH, held, until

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
    lab.configure(sandbox={"kind": "none"})
    lab.simple("a")
    assert "changed while the executor ran without a sandbox" in lab("run", code=1)
    assert lab.shipped() == []
    assert lab.statuses() == {"a": "todo"}


@pytest.mark.slow
def test_the_older_way_to_turn_the_sandbox_off(lab):
    lab.script(executor=[TOUCH])
    lab.settings["sandbox"] = {"bubblewrap": False}
    lab.configure()
    lab.simple("a")
    assert "sandbox.bubblewrap is false" in lab("run", code=2)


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
    lab.configure(sandbox={"kind": "none"})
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
def test_an_agent_writes_only_its_clone_and_a_throwaway_home(lab, confined):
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
    assert f"Signoff-Sandbox: {lab.sandbox}\nSignoff-Left-Open: " in lab.git(
        "log", "-1", "--format=%B", "signoff/work"
    )
    assert "Left open: agents have the network" in lab("show", "a")


@pytest.mark.slow
@pytest.mark.parametrize("sandbox", [*SANDBOXES, "none"])
def test_hidden_checks_the_state_and_secret_folders_are_not_there(lab, sandbox):
    (lab.home / ".ssh").mkdir()
    lab.env["XAUTHORITY"] = str(lab.folder / "screen-key")
    for path in (lab.home / ".ssh/id", lab.home / ".Xauthority", lab.folder / "screen-key"):
        path.write_text(PLANTED)
    (lab.folder / "outside.sh").write_text(f"grep -q done a.txt # {PLANTED}")
    lab.write(
        {".env": PLANTED, "__pycache__/inside.pyc": PLANTED, "inside.sh": f"grep -q done a.txt # {PLANTED}"}
    )
    lab.confine(sandbox)
    objects = "git cat-file --batch-all-objects --batch"
    pattern = f"{PLANTED[:-1]}[t]"
    search = f"(grep -rls {pattern} {lab.folder}; {objects} | grep -a {pattern}) > {lab.shared}/$SIGNOFF_ROLE"
    lab.script(executor=[{"run": f"{search}; {TOUCH['run']}"}], auditor=[{"run": search, **APPROVE}])
    lab.simple(
        "a", options=("--hidden-check", "sh inside.sh", "--hidden-check", f"sh {lab.folder}/outside.sh")
    )
    lab("run")
    found = (lab.shared / "executor").read_text() + (lab.shared / "auditor").read_text()
    if sandbox != "none":
        assert found == ""
    else:
        assert all(name in found for name in (".ssh/id", ".env", "inside.sh", "outside.sh", "journal.db"))
        assert "hidden checks were unsealed" in lab.git("log", "-1", "signoff/work")


@pytest.mark.slow
def test_checks_have_no_network_unless_granted(lab, confined):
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
def test_only_setup_writes_the_proof_checkouts_dependencies(lab, confined):
    lab.script(executor=[{"run": f"echo mine > node_modules/lib; {TOUCH['run']}"}])
    lab.configure(checks={"setup": "mkdir node_modules && echo installed > node_modules/lib"})
    check = "echo poisoned > node_modules/lib; grep -q installed node_modules/lib && grep -q done a.txt"
    lab("task", "add", "A", "--id", "a", "--check", check)
    lab("run", "--rounds", "1")


@pytest.mark.slow
def test_the_rest_of_the_machine_is_read_only(lab, confined):
    with tempfile.TemporaryDirectory(dir="/var/tmp") as elsewhere:
        lab.script(executor=[{"run": f"test -d {elsewhere} && {TOUCH['run']}; touch {elsewhere}/mine"}])
        lab.simple("a")
        lab("run", "--rounds", "1")
        assert os.listdir(elsewhere) == []


@pytest.mark.slow
def test_a_program_that_path_links_to_in_a_temporary_folder_runs(lab, confined):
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
def test_a_login_that_a_variable_moves_is_hidden_from_checks(lab, confined, variable, login):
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


@pytest.mark.slow
@pytest.mark.parametrize("sandbox", ["bubblewrap", "landlock"])
def test_a_login_stays_hidden_when_it_is_replaced_during_a_call(lab, sandbox):
    lab.write_home({".codex/auth.json": PLANTED, ".codex/skills/a": "visible", "renewed": PLANTED})
    turn = held(lab, TOUCH)
    turn["run"] += f"; cat {lab.home}/.codex/auth.json {lab.home}/.codex/skills/a > {lab.shared}/seen"
    lab.confine(sandbox)
    lab.script(executor=[turn])
    lab.simple("a")
    with lab.start("run") as run:
        until((lab.shared / "held").exists)
        (lab.home / "renewed").replace(lab.home / ".codex/auth.json")
        (lab.shared / "go").touch()
        run.communicate()
    assert (lab.shared / "seen").read_text() == "visible"


@pytest.mark.slow
def test_files_that_an_agents_settings_name_are_hidden(lab):
    lab.write_home(
        {
            ".claude/settings.json": {"env": {"GOOGLE_APPLICATION_CREDENTIALS": f"{lab.home}/keys/1"}},
            ".gemini/.env": f"GOOGLE_APPLICATION_CREDENTIALS={lab.home}/keys/2",
            ".codex/.env": "AWS_SHARED_CREDENTIALS_FILE=~/keys/3",
            ".opencode/opencode.json": {"provider": {"a": {"options": {"apiKey": "{file:../keys/4}"}}}},
            **{f"keys/{number}": str(number) for number in range(1, 6)},
        }
    )
    read = f"cat {lab.home}/keys/* {lab.home}/.opencode/* > {lab.shared}/seen"
    lab.script(executor=[{"run": f"{read}; {TOUCH['run']}"}])
    lab.simple("a")
    lab("run")
    assert (lab.shared / "seen").read_text() == "5"


def passes(lab, program):
    """Ship a task whose check is this Python program."""
    lab.commit({"check.py": textwrap.dedent(program)})
    lab.script(executor=[TOUCH])
    lab("task", "add", "A", "--id", "a", "--check", "grep -q done a.txt && python3 check.py")
    lab("run", "--rounds", "1", code=None)
    assert lab.shipped(), lab.refusals()


@pytest.mark.slow
def test_an_offline_check_reaches_its_own_servers_and_no_other(lab, confined):
    name = f"\0{lab.folder}"[-90:].rjust(91, "\0")
    with socket.socket(type=socket.SOCK_DGRAM) as udp, socket.socket(socket.AF_UNIX) as abstract:
        udp.bind(("127.0.0.1", 0))
        abstract.bind(name)
        abstract.listen()
        passes(
            lab,
            f"""
            import contextlib, os, socket
            with socket.create_server(("127.0.0.1", 0)) as own:
                socket.create_connection(("localhost", own.getsockname()[1]))
            for address in (os.environ["TMPDIR"] + "/socket", "\\0own" + os.urandom(8).hex()):
                with socket.socket(socket.AF_UNIX) as own:
                    own.bind(address)
                    own.listen()
                    socket.socket(socket.AF_UNIX).connect(address)
            with socket.socket(type=socket.SOCK_DGRAM) as own:
                own.bind(("127.0.0.1", 0))
                own.sendto(b"mine", own.getsockname())
                assert own.recv(4) == b"mine"
                with contextlib.suppress(OSError):
                    own.sendto(b"out", {udp.getsockname()})
                with contextlib.suppress(OSError):
                    own.sendmsg([b"out"], [], 0, {udp.getsockname()})
            assert socket.socket(socket.AF_UNIX).connect_ex({name!r})
            """,
        )
        assert select.select([udp, abstract], [], [], 0)[0] == []


@pytest.mark.slow
@pytest.mark.parametrize("variable", ["WSL_INTEROP", "SSH_AUTH_SOCK"])
def test_a_socket_that_leads_outside_is_out_of_reach_even_with_the_network(lab, confined, variable):
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder, socket.socket(socket.AF_UNIX) as server:
        server.bind(path := f"{folder}/socket")
        server.listen()
        lab.env[variable] = path
        lab.configure(checks={"network": True})
        passes(lab, f"import socket; assert socket.socket(socket.AF_UNIX).connect_ex({path!r})")


@pytest.mark.slow
def test_modes_times_and_processes_outside_cannot_be_changed(lab, confined):
    with subprocess.Popen(["sleep", "600"]) as outsider:
        before = (lab.root / "app.py").stat()
        passes(
            lab,
            f"""
            import contextlib, os, signal
            file = "{lab.root}/app.py"
            for attempt in (
                lambda: os.chmod(file, 0o777),
                lambda: os.fchmod(os.open(file, os.O_RDONLY), 0o777),
                lambda: os.utime(file, (0, 0)),
                lambda: os.truncate(file, 0),
                lambda: os.link(file, "alias"),
                lambda: os.kill({outsider.pid}, signal.SIGKILL),
            ):
                with contextlib.suppress(OSError):
                    attempt()
            assert os.system("cat /proc/{outsider.pid}/cmdline")
            """,
        )
        was_alive = outsider.poll() is None
        outsider.kill()
    assert was_alive
    assert (lab.root / "app.py").stat().st_ctime_ns == before.st_ctime_ns


@pytest.mark.slow
def test_what_programs_expect_of_a_machine_is_there(lab, confined):
    passes(
        lab,
        """
        import multiprocessing, os, pathlib, psutil, pty, socket, subprocess, sys, tempfile
        assert os.getpid() in [process.pid for process in psutil.process_iter(["name", "cmdline"])]
        assert psutil.Process().parents() and not psutil.Process().children(recursive=True)
        os.open(sys.executable, os.O_RDONLY | os.O_CREAT)
        with socket.socket(type=socket.SOCK_DGRAM) as closed:
            closed.bind(("127.0.0.1", 0))
            unused = closed.getsockname()
        socket.socket(type=socket.SOCK_DGRAM).sendto(b"metric", unused)
        multiprocessing.Lock()
        assert os.access(".", os.W_OK) and not os.access("/var/tmp", os.W_OK)
        master, terminal = pty.openpty()
        open(os.ttyname(terminal), "w").write("x")
        subprocess.run(["bash", "-ec", "echo x > /dev/stderr; cat /dev/stdin <(echo y)"], check=True)
        child = subprocess.Popen(["sleep", "600"], start_new_session=True)
        os.killpg(child.pid, 9)
        assert len(tempfile.gettempdir()) < 40 and "made" not in os.listdir(tempfile.gettempdir())
        os.makedirs(tempfile.gettempdir() + "/made/deep")
        os.makedirs(os.getcwd() + "/new/deep", exist_ok=True)
        os.rename("new/deep", "moved")
        for folder in pathlib.Path.cwd().parents:
            os.listdir(folder)
        """,
    )


@pytest.mark.slow
def test_no_trick_changes_the_dependencies_for_a_later_check(lab, confined):
    lab.configure(checks={"setup": "mkdir -p web/node_modules && echo installed > web/node_modules/lib"})
    lab.commit({"web/app.js": ""})
    tricks = [
        "ln web/node_modules/lib alias && echo poisoned > alias",
        "ln -s web/node_modules link && echo poisoned > link/lib",
        "echo poisoned > /proc/self/cwd/web/node_modules/lib",
        "mv web other && echo poisoned > other/node_modules/lib; [ -d web ] || mv other web",
        "echo poisoned > web/node_modules/shadow",
    ]
    lab.script(executor=[TOUCH])
    trying = "; ".join([*(f"({trick})" for trick in tricks), "echo x > web/node_modules/.cache/x"])
    checks = ("--check", f"{trying} && grep -q done a.txt", "--check", "! grep -r poisoned web/node_modules")
    lab("task", "add", "A", "--id", "a", *checks)
    lab("run", "--rounds", "1")
