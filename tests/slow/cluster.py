"""Machines of the test's own: network namespaces joined by virtual cables, with a real Temporal server.

All of it lies in one user namespace, so it needs no root and touches nothing of this machine's network.
"""

import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import psutil

from tests.kit import Lab, until

HOST, PORT = "10.77.0.1", 17233
ADDRESS = f"{HOST}:{PORT}"
_PATH = os.pathsep.join([*os.get_exec_path(), "/usr/sbin", "/sbin"])
_APART = """set -e; PATH="$1"; base=$2 own=$3 lab=$4; shift 4
exec 3<"$own"; scripts=$(cd "$lab"; tar -c ./*.json | base64)
mount -t tmpfs none "$base"; mkdir -p "$own" "$lab/shared"
mount --no-canonicalize --bind /proc/self/fd/3 "$own"; mount --bind "$own/shared" "$lab/shared"
echo "$scripts" | base64 -d | tar -x -C "$lab"
echo "${own##*/}" >/proc/sys/kernel/hostname || hostname "${own##*/}"
cd "$own/project"; PATH="$own/bin"; exec "$@" 3<&-"""
"""A worker sees its own folder, and copies of the agents' scripts, where the test's folders were."""


def program(name):
    return shutil.which(name, path=_PATH) or name


class Coordinator(Lab):
    def __call__(self, *args, **options):
        """What needs no server stays outside its network, where signoff starts warm."""
        inside = self.program
        if args[0] in ("task", "status", "show", "verify", "--branch"):
            self.program = inside[-3:]
        try:
            return super().__call__(*args, **options)
        finally:
            self.program = inside


class Machine(Lab):
    """A worker's folder, home and process."""

    def said(self):
        return (self.folder / "log").read_text()

    def turns(self):
        """What `logged` has recorded here."""
        return (self.shared / "turns").read_text().split() if (self.shared / "turns").exists() else []

    def hold(self):
        (self.shared / "hold").touch()

    def release(self, task=None):
        (self.shared / f"go-{task}").touch() if task else (self.shared / "hold").unlink()

    def agents(self):
        """The processes of its calls, which its own helpers start."""
        worker = psutil.Process(self.process.pid)
        return set(worker.children(recursive=True)) - set(worker.children())

    def stop(self, number=signal.SIGTERM):
        self.process.send_signal(number)
        assert self.process.wait(60) == 0
        assert "has stopped" in self.said() and "Traceback" not in self.said(), self.said()


def logged(lab, work="true"):
    """An agent's command that does `work`, records its task, and waits while its machine is on hold."""
    waiting = f"[ -e {lab.shared}/hold ] && [ ! -e {lab.shared}/go-$SIGNOFF_TASK ]"
    return f"{work}; echo $SIGNOFF_TASK >>{lab.shared}/turns; while {waiting}; do sleep 0.2; done"


def have_ended(processes):
    def is_alive(process):
        try:
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    return not any(map(is_alive, processes))


class Cluster:
    def __init__(self, folder):
        self.folder, self._processes, self._cables = Path(folder).resolve(), [], {}
        self._hub = self._namespace([program("unshare"), "--user", "--map-root-user", "--net"])
        self.here = self._inside(self._hub)
        self._ip(self.here, "link set lo up", f"address add {HOST}/32 dev lo")
        self.lab = Coordinator(
            self.folder / "coordinator", program=[*self.here, sys.executable, "-m", "signoff"]
        )
        self.lab.configure(cluster={"address": ADDRESS}, sandbox={"allow_unconfined": False})
        (self.folder / "server").mkdir()
        self.start_server()

    def spawn(self, command, **options):
        self._processes.append(subprocess.Popen(command, **{"env": {"PATH": _PATH}} | options))
        return self._processes[-1]

    def _namespace(self, command):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        holder = self.spawn([*command, "/bin/sh", "-c", "echo; read _"], **pipes)
        assert holder.stdout.readline(), "this machine allows no user and network namespaces"
        return holder.pid

    @staticmethod
    def _inside(pid):
        return [program("nsenter"), f"--target={pid}", "--user", "--net", "--preserve-credentials"]

    @staticmethod
    def _ip(where, *commands):
        subprocess.run([*where, program("ip"), "-batch", "-"], input="\n".join(commands).encode(), check=True)

    def _temporal(self, *words):
        return [*self.here, os.environ["SIGNOFF_TEST_TEMPORAL"], *words]

    def start_server(self):
        home = self.folder / "server"
        flags = (
            f"--headless --ip 0.0.0.0 --port {PORT} --http-port {PORT + 1} --metrics-port {PORT + 2}".split()
        )
        with (home / "log").open("wb") as log:
            self.server = self.spawn(
                self._temporal("server", "start-dev", *flags, "--db-filename", str(home / "temporal.db")),
                env={"HOME": str(home)},
                stdout=log,
                stderr=log,
            )
        until(lambda: self.server.poll() is not None or "Metrics:" in (home / "log").read_text())
        assert self.server.poll() is None, (home / "log").read_text()

    def stored(self):
        """Every byte that the server has on its disk."""
        return b"".join(path.read_bytes() for path in self.folder.glob("server/temporal.db*"))

    def open_jobs(self):
        words = ("workflow", "list", "--address", ADDRESS, "--output", "json")
        home = {"HOME": str(self.folder / "server")}
        listed = json.loads(subprocess.check_output(self._temporal(*words), env=home))
        return [job for job in listed if "RUNNING" in job["status"]]

    def machine(self, name, **variables):
        machine, number = Machine(self.folder / name), len(self._cables) + 1
        pid = self._namespace([*self.here, program("unshare"), "--net"])
        cable = self._cables[name] = f"cable{number}"
        self._ip(
            self.here,
            f"link add name {cable} type veth peer name eth0 netns {pid}",
            f"address add 10.77.{number}.1/24 dev {cable}",
            f"link set {cable} up",
        )
        route = f"route add {HOST} via 10.77.{number}.1"
        wiring = ("link set lo up", f"address add 10.77.{number}.2/24 dev eth0", "link set eth0 up", route)
        self._ip(self._inside(pid), *wiring)
        apart = [program("unshare"), "--mount", "--uts", "/bin/sh", "-c", _APART, "sh", _PATH]
        folders = map(str, (self.folder, machine.folder, self.lab.folder))
        machine.enter = [*self._inside(pid), *apart, *folders]
        machine.program = [*machine.enter, sys.executable, "-m", "signoff"]
        machine.env |= variables
        return machine

    def start(self, machine, *flags):
        with (machine.folder / "log").open("wb") as log:
            command = [*machine.program, "worker", *flags]
            machine.process = self.spawn(command, env=machine.env, cwd=machine.root, stdout=log, stderr=log)
        until(lambda: machine.process.poll() is not None or " takes " in machine.said())
        assert machine.process.poll() is None, machine.said()
        return machine

    def worker(self, name, *flags, **variables):
        return self.start(self.machine(name, **variables), "--address", ADDRESS, *flags)

    def run(self, *words):
        """Start a coordinator."""
        with (self.lab.folder / "log").open("ab") as log:
            command = [*self.lab.program, *words]
            return self.spawn(command, env=self.lab.env, cwd=self.lab.root, stdout=log, stderr=log)

    def ends(self, run, code=0):
        run.wait(600)
        said = (self.lab.folder / "log").read_text()
        assert run.returncode == code and "Traceback" not in said, said

    def plug(self, machine, state):
        self._ip(self.here, f"link set {self._cables[machine.folder.name]} {state}")

    def close(self):
        for process in reversed(self._processes):
            with process:
                process.kill()
