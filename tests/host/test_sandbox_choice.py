"""Which sandbox is used, and what is particular to each. Every file and server is the test's own."""

import contextlib
import os
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from signoff._host.sandboxes.base import Access, View
from signoff._host.sandboxes.landlock import Landlock
from tests.kit import TOUCH, Lab

pytestmark = pytest.mark.slow


def in_a_container(lab, *mounts):
    """Run signoff as a user who is not root and may make no namespace, as in Docker or on Ubuntu."""
    user = "--unshare-user --uid 1000 --gid 1000 --disable-userns --cap-drop ALL".split()
    lab.program = [shutil.which("bwrap"), "--dev-bind", "/", "/", *user, *mounts, *lab.program]


def test_where_bubblewrap_cannot_start_landlock_is_used_unasked(lab):
    in_a_container(lab)
    lab.script(executor=[{"run": f"echo x > {lab.root}/app.py; {TOUCH['run']}"}])
    lab.configure(sandbox={"allow_unconfined": False})
    lab.simple("a")
    said = lab("doctor")
    assert "landlock, since bubblewrap is installed but cannot start" in said
    assert "Install bubblewrap" not in said
    lab("run")
    assert "Signoff-Sandbox: landlock" in lab.git("log", "-1", "signoff/work")
    assert lab.git("status", "--short", "app.py") == ""
    lab("verify")
    lab("demo", str(lab.folder / "demo"))
    assert "Signoff-Sandbox: landlock" in lab.git("log", "-1", "signoff/work", cwd=lab.folder / "demo")


def test_doctor_names_apparmor_and_the_remedy(lab):
    (settings := lab.folder / "kernel").mkdir()
    (settings / "apparmor_restrict_unprivileged_userns").write_text("1\n")
    in_a_container(lab, "--bind", str(settings), "/proc/sys/kernel")
    lab.script()
    said = " ".join(lab("doctor").split())
    assert "AppArmor forbids it user namespaces" in said
    assert "apparmor_parser" in said


def test_on_macos_nothing_counts_as_confined_without_sandbox_runtime(lab):
    lab.script(executor=[TOUCH], events=True)
    lab.configure(sandbox={"allow_unconfined": False})
    lab.simple("a")
    start = "import sys, signoff._api.project, signoff._cli.main as m; sys.platform = 'darwin'; m.main()"
    lab.program = [sys.executable, "-c", start]
    assert "npm install -g @anthropic-ai/sandbox-runtime" in lab("run", code=2)
    assert lab.roles() == []


def test_the_seatbelt_profile_that_macos_would_get(lab):
    """sandbox-runtime is told that this is macOS, and a script saves the profile that it would apply."""
    lab.confine("sandbox-runtime")
    (lab.home / ".ssh").mkdir()
    lab.script(executor=[TOUCH])
    lab.simple("a")
    node, pretend = (lab.bin / "node").resolve(), lab.folder / "pretend.cjs"
    pretend.write_text('Object.defineProperty(process, "platform", {value: "darwin"})')
    (lab.bin / "node").unlink()
    trial = f'case "$2" in *escaped*) exec {node} "$@";; esac'
    lab.tool("node", f'[ "$1" = -p ] && exec echo "$0"; {trial}; exec {node} -r {pretend} "$@"')
    (lab.bin / "env").unlink()
    save = f'printf %s "$3" > {lab.folder}/profile-${{SIGNOFF_ROLE:-check}}'
    lab.tool("env", f'until [ "$1" = /usr/bin/sandbox-exec ]; do shift; done; {save}; shift 3; exec "$@"')
    lab("run")
    agent, check = ((lab.folder / f"profile-{name}").read_text() for name in ("executor", "check"))
    for profile, clone in ((agent, "work"), (check, "proof")):
        assert "(deny default" in profile
        assert f'(subpath "{lab.home}/.ssh")' in rule(profile, "deny file-read*")
        assert f'(subpath "{lab.root}/.git/signoff")' in rule(profile, "deny file-read*")
        writable = rule(profile, "allow file-write*")
        assert all(f'/{clone}/{name}")' in writable for name in ("tree/project", "cache", "scratch"))
        assert f'"{lab.root}"' not in writable
    assert ("(allow network*)" in agent, "(allow network*)" in check) == (True, False)


def rule(profile, start):
    return profile.partition(f"({start}\n")[2].partition("(with message")[0]


@pytest.fixture
def outside_tmp():
    """A lab that leaves /tmp free, as a user's project does."""
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        lab = Lab(folder)
        lab.commit({"README.md": "A project.\n"})
        lab.confine("landlock")
        yield lab


def test_under_landlock_tmp_holds_only_what_the_job_made_and_is_left_clean(outside_tmp):
    lab, own = outside_tmp, f"/tmp/{outside_tmp.folder.name}-own"
    with tempfile.NamedTemporaryFile("w+", dir="/tmp") as users:
        print("the user's", file=users, flush=True)
        name = os.path.basename(users.name)  # A whole path in the command would be shown, read-only.
        touch_theirs = f"cd /tmp; cat {name} || echo x > {name} || rm {name} || mv {own} {name}"
        check = f"mkdir {own} && echo x > {own}/file && ! ({touch_theirs}) && grep -q done a.txt"
        lab.script(executor=[{"run": f"mkdir {own} && {TOUCH['run']}; sleep 600"}, TOUCH])
        lab.configure(limits={"idle_seconds": 2})
        lab("task", "add", "A", "--id", "a", "--check", check)
        lab("run", "--rounds", "2")
        assert Path(users.name).read_text() == "the user's\n"
    assert not os.path.exists(own)


@pytest.mark.parametrize("abi", ["2", "4"], ids=["Debian 12", "Ubuntu 24.04"])
def test_the_supervisor_covers_what_landlock_lacks_on_older_kernels(tmp_path, abi):
    (tmp_path / "own").mkdir()
    (tmp_path / "session").mkdir()
    (tmp_path / "file").write_text("kept")
    program = f"""if True:
        import contextlib, os, socket
        assert socket.socket(socket.AF_UNIX).connect_ex("../session/bus")
        for attempt in (lambda: os.truncate("../file", 0), lambda: os.kill({os.getpid()}, 0)):
            with contextlib.suppress(OSError):
                exit(f"it worked: {{attempt()}}")
        print("confined")
    """
    view = View([tmp_path / "session"], {str(tmp_path), sys.prefix}, [], [], [])
    access = Access([tmp_path / "own"], network=True)
    argv = Landlock().wrap([sys.executable, "-c", program], tmp_path / "own", access, view)
    argv[argv.index("abi") + 1] = abi
    with socket.socket(socket.AF_UNIX) as bus, contextlib.chdir(tmp_path):
        bus.bind("session/bus")
        bus.listen()
        assert subprocess.run(argv, capture_output=True, text=True).stdout == "confined\n"


def test_landlock_itself_refuses_if_the_supervisor_allows_everything(tmp_path):
    (tmp_path / "own").mkdir()
    (tmp_path / "secret").write_text("secret")
    (tmp_path / "plain").write_text("plain")
    view = View([tmp_path / "secret"], {str(tmp_path)}, [], [], [])
    command = ["sh", "-c", "cat ../secret ../plain; echo x > ../new; echo x > mine"]
    argv = Landlock().wrap(command, tmp_path / "own", Access([tmp_path / "own"], network=False), view)
    allow = "from signoff._host.sandboxes.landlock_process.files import Files; Files.judge = lambda *_: 0"
    argv[argv.index("-c") + 1] = argv[argv.index("-c") + 1].replace("; main()", f"; {allow}; main()")
    assert subprocess.run(argv, capture_output=True, text=True).stdout == "plain"
    assert [(tmp_path / name).exists() for name in ("new", "own/mine")] == [False, True]
