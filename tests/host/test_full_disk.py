"""A full disk is the machine's failure. It stops the run, and costs no call."""

import contextlib
import shutil
import subprocess
import sys
import time

import pytest

from tests.kit import TOUCH, Lab, held, until

ON_A_SMALL_DISK = """
import sys
sys.path.insert(0, sys.argv[1])
from tests.host import test_full_disk
getattr(test_full_disk, sys.argv[2])(test_full_disk.lab_on(*sys.argv[3:]))
"""


def on_a_small_disk(scenario, tmp_path, request):
    """Run the scenario in a process that has a disk of 40 MB at `tmp_path/small`."""
    (tmp_path / "small").mkdir()
    mount = ["bwrap", "--dev-bind", "/", "/", "--size", str(40 << 20), "--tmpfs", str(tmp_path / "small")]
    arguments = [str(request.config.rootpath), scenario.__name__, str(tmp_path)]
    done = subprocess.run(
        [*mount, sys.executable, "-c", ON_A_SMALL_DISK, *arguments], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr


def lab_on(folder):
    lab = Lab(f"{folder}/lab")
    lab.root = lab.folder.parent / "small/project"
    lab.root.mkdir()
    lab.commit({"app.py": ""})
    return lab


def fill(lab, leaving):
    with contextlib.suppress(OSError), (lab.root.parent / "filler").open("wb", buffering=0) as file:
        while shutil.disk_usage(lab.root).free > leaving:
            file.write(bytes(4096))


def a_check_runs_out_of_room(lab):
    lab.env["XDG_CACHE_HOME"] = str(lab.root.parent / "cache")
    lab.script(executor=[TOUCH])
    lab(
        "task",
        "add",
        "A",
        "--id",
        "a",
        "--check",
        "test -e a.txt && (dd if=/dev/zero of=big bs=1M count=8 && rm big || ! rm big)",
    )
    fill(lab, leaving=4 << 20)
    assert "the disk is full" in lab("run", code=1)
    (lab.root.parent / "filler").unlink()
    lab("run")
    assert lab.roles() == ["executor", "auditor"] and lab.refusals() == []


def the_journal_runs_out_of_room(lab):
    lab.script(executor=[held(lab, TOUCH)])
    lab.simple("a")
    with lab.start("run") as run:
        until((lab.shared / "held").exists)
        fill(lab, leaving=0)
        (lab.shared / "go").touch()
        output = "".join(run.communicate())
    assert run.returncode == 1 and "the disk is full" in output, output
    time.sleep(1)  # The agent ends while the disk is still full.
    (lab.root.parent / "filler").unlink()
    lab("run")
    assert lab.roles() == ["executor", "auditor"]


@pytest.mark.slow
@pytest.mark.parametrize("scenario", [a_check_runs_out_of_room, the_journal_runs_out_of_room])
def test_a_full_disk_stops_the_run_and_costs_no_call(scenario, tmp_path, request):
    on_a_small_disk(scenario, tmp_path, request)


def test_words_about_a_full_disk_do_not_stop_a_run(lab):
    lab.script(executor=[TOUCH])
    lab("task", "add", "A", "--id", "a", "--check", "echo No space left on device; test -e a.txt")
    lab("run", code=0 if shutil.disk_usage(lab.root).free > 1 << 30 else 1)
