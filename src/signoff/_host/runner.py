"""The small process that every agent call and check runs under.

It holds the job's lock, enforces the deadlines, caps and masks the output, ends the whole process tree
and writes the result. It also keeps an agent's copy of a login the same as the user's.
An agent's runner outlives signoff, so that a later run can adopt the call.
It is started once, as a script, and forks for each job, since starting Python costs more than most checks.
"""

import contextlib
import json
import os
import re
import resource
import select
import signal
import socket
import sys
import time
from typing import Any

HEAD = 8 << 20
TAIL = 4 << 20
_LONGEST_SECRET = 4096
_GRACE_SECONDS_AFTER_FINAL = 5.0
_GRACE_SECONDS_AFTER_CANCEL = 3.0
_FULL_DISK_SECONDS = 7 * 86_400
_BUSY_SHARE = 0.05
"""A job that uses more than this fraction of one CPU is not idle."""


class Capture:
    """Saves a stream with secrets masked: its first HEAD bytes as they come, its last TAIL bytes on close."""

    def __init__(self, path: str, secrets: re.Pattern[bytes]) -> None:
        self._file, self._secrets = open(path, "wb", buffering=0), secrets  # noqa: SIM115
        self._pending, self._tail, self._size = b"", bytearray(), 0
        self._unwritten = bytearray()

    def flush(self) -> None:
        """Write what a full disk has refused so far. Raises OSError if it still is full."""
        while self._unwritten:
            del self._unwritten[: self._file.write(self._unwritten)]

    def _write(self, data: bytes) -> None:
        self._unwritten += data
        with contextlib.suppress(OSError):
            self.flush()

    def add(self, chunk: bytes) -> None:
        data = self._pending + chunk
        if self._size < HEAD:
            data = (
                self._secrets.sub(b"[masked]", data[: data.rfind(b"\n") + 1]) + data[data.rfind(b"\n") + 1 :]
            )
            if len(data) - data.rfind(b"\n") > 64 * _LONGEST_SECRET:
                data = self._secrets.sub(b"[masked]", data)
                cut = len(data) - _LONGEST_SECRET
            else:
                cut = data.rfind(b"\n") + 1
            self._write(data[:cut])
            self._pending, self._size = data[cut:], self._size + cut
        else:
            self._pending, self._size = b"", self._size + len(data)
            self._tail += data
            del self._tail[:-TAIL]

    def close(self) -> None:
        rest = self._secrets.sub(b"[masked]", bytes(self._tail) + self._pending)
        if len(self._tail) == TAIL:
            rest = b"\n[output left out]\n" + rest[_LONGEST_SECRET:]
        self._write(rest)


class _ProcessTree:
    """The job's processes, including those that left its process group."""

    def __init__(self, child: int) -> None:
        self._child = child
        self._seen: set[Any] = set()
        self._cpu = 0.0
        self._resident = 0

    def _descendants(self) -> list[Any]:
        import psutil

        self._seen = {p for p in self._seen if p.is_running()} | set(
            psutil.Process().children(recursive=True)
        )
        return list(self._seen)

    def is_busy(self, seconds: float) -> bool:
        import psutil

        used, resident = 0.0, 0
        for process in self._descendants():
            with contextlib.suppress(psutil.Error):
                used += sum(process.cpu_times()[:4])
                resident += process.memory_info().rss
        self._resident = max(self._resident, resident)
        busy, self._cpu = abs(used - self._cpu) > _BUSY_SHARE * seconds, used
        return busy

    def peak_bytes(self) -> int:
        """Peak memory: that of the largest ended process, or the largest sampled total if that is more."""
        largest = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
        return max(self._resident, largest * (1 if sys.platform == "darwin" else 1024))

    def end(self, *, contained: bool) -> None:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self._child, signal.SIGKILL)
        for _ in range(0 if contained else 50):
            if not _has_children() and not self._seen:
                return
            for process in self._descendants():
                with contextlib.suppress(Exception):
                    process.kill()
            time.sleep(0.01)


def _has_children() -> bool:
    """Reap the children that have ended, and return whether any are left."""
    try:
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass
    except ChildProcessError:
        return False
    return True


def _adopt_orphans() -> None:
    if sys.platform == "linux":
        import ctypes

        ctypes.CDLL(None).prctl(36, 1, 0, 0, 0)  # PR_SET_CHILD_SUBREAPER


def _spawn(job: dict[str, Any], out: int, err: int) -> int:
    stdin = os.path.join(job["folder"], "stdin")
    os.chdir(job["cwd"])
    return os.posix_spawn(
        job["argv"][0],
        job["argv"],
        job["env"],
        file_actions=[
            (os.POSIX_SPAWN_OPEN, 0, stdin if os.path.exists(stdin) else os.devnull, os.O_RDONLY, 0),
            (os.POSIX_SPAWN_DUP2, out, 1),
            (os.POSIX_SPAWN_DUP2, err, 2),
        ],
        setpgroup=0,
        setsigdef=(signal.SIGPIPE, signal.SIGXFSZ),
    )


def _must_stop(folder: str) -> bool:
    """Whether signoff asked for it, or the repository that holds the folder was moved or deleted."""
    return os.path.exists(os.path.join(folder, "stop")) or not os.path.exists(folder)


def _ask_to_cancel(file: str | None) -> float:
    """Returns how many seconds the process gets to stop by itself."""
    with contextlib.suppress(OSError):
        if file:
            open(file, "w").close()
            return _GRACE_SECONDS_AFTER_CANCEL
    return 0


def _watch(
    job: dict[str, Any], child: int, streams: dict[int, Capture], processes: _ProcessTree, logins: list[Any]
) -> tuple[str, int]:
    """Follow the child until it exits or must be ended. Return why, and its exit code."""
    wake, waker = os.pipe()
    os.set_blocking(waker, False)
    signal.set_wakeup_fd(waker)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    started = active = sampled = time.monotonic()
    final_at, has_output, ending, end_at = None, False, "", 0.0
    while True:
        pid, status = os.waitpid(child, os.WNOHANG)
        if pid:
            return ending or "exit", os.waitstatus_to_exitcode(status)
        for login in logins:
            login.synchronize()
        now = time.monotonic()
        if now - sampled >= 1:
            active = now if processes.is_busy(now - sampled) else active
            sampled = now
        for why, due in (
            ("stopped", _must_stop(job["folder"])),
            ("stopped", not job["detached"] and select.select([job["lifeline"]], [], [], 0)[0]),
            ("final", final_at is not None and now - final_at > _GRACE_SECONDS_AFTER_FINAL),
            ("deadline", now - started > job["seconds"]),
            ("silent", not has_output and job["start_seconds"] and now - started > job["start_seconds"]),
            ("idle", job["idle_seconds"] and now - active > job["idle_seconds"]),
        ):
            if due and not ending:
                ending, end_at = why, now + _ask_to_cancel(job["cancel_file"])
        if ending and now >= end_at:
            return ending, -signal.SIGKILL
        for ready in select.select([wake, *streams], [], [], 0.1)[0]:
            chunk = os.read(ready, 1 << 20)
            if ready == wake:
                continue
            if not chunk:
                streams.pop(ready).close()
                continue
            streams[ready].add(chunk)
            active, has_output = now, True
            if job["final"] and re.search(job["final"].encode(), chunk):
                final_at = now


def _write(folder: str, name: str, content: dict[str, Any]) -> None:
    with open(os.path.join(folder, f"{name}.new"), "w") as file:
        json.dump(content, file)
    os.replace(file.name, os.path.join(folder, name))


def _copy_logins(logins: list[list[Any]]) -> list[Any]:
    from signoff._host.login_copy import LoginCopy

    return [LoginCopy(*arguments) for arguments in logins]


def run(job: dict[str, Any]) -> None:
    folder, started = job["folder"], time.monotonic()
    sys.path += job["import_path"]
    if not job["contained"]:
        _adopt_orphans()
    secrets = re.compile(os.fsencode(job["secrets"]))
    pipes = {name: os.pipe() for name in (("stdout", "stderr") if job["detached"] else ("stdout",))}
    streams = {read: Capture(os.path.join(folder, name), secrets) for name, (read, _) in pipes.items()}
    try:
        logins = _copy_logins(job["logins"]) if job["logins"] else []
        child = _spawn(job, pipes["stdout"][1], pipes.get("stderr", pipes["stdout"])[1])
    except OSError as error:
        _write(folder, "result", {"why": "unstartable", "exit": 127, "seconds": 0, "detail": str(error)})
        return
    with contextlib.suppress(OSError):
        _write(folder, "child", {"pid": child, "started": time.time()})
    for _, write in pipes.values():
        os.close(write)
    processes, captures = _ProcessTree(child), list(streams.values())
    try:
        why, code = _watch(job, child, streams, processes, logins)
        seconds = time.monotonic() - started
    finally:
        processes.end(contained=job["contained"])
        for login in logins:
            login.finish()
    for stream, capture in streams.items():
        while select.select([stream], [], [], 1)[0] and (chunk := os.read(stream, 1 << 20)):
            capture.add(chunk)
        capture.close()
    _save(job, captures, {"why": why, "exit": code, "seconds": seconds, "peak": processes.peak_bytes()})


def _save(job: dict[str, Any], captures: list[Capture], result: dict[str, Any]) -> None:
    """Write the rest of the output, then the result. A paid call waits for room on a full disk."""
    deadline = time.monotonic() + (_FULL_DISK_SECONDS if job["detached"] else 0)
    while True:
        try:
            for capture in captures:
                capture.flush()
            return _write(job["folder"], "result", result)
        except OSError:
            if time.monotonic() >= deadline or _must_stop(job["folder"]):
                raise
        time.sleep(0.2)


def serve() -> None:
    """Fork for each request until signoff is gone. Only the fork reads the job, which holds API keys."""
    requests = socket.socket(fileno=0)
    signal.signal(signal.SIGCHLD, lambda *_: _has_children())
    while descriptors := socket.recv_fds(requests, 1, 4)[1]:
        requests.send(b".")  # Reply before forking, so that an unanswered request is safe to retry.
        if os.fork() == 0:
            try:
                signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                os.setsid()
                os.dup2(1, 0)
                for descriptor in descriptors:
                    os.set_inheritable(descriptor, False)
                lock, spec_read, done, lifeline = descriptors
                with open(spec_read, "rb") as pipe:
                    run(json.load(pipe) | {"lifeline": lifeline})
                os.close(lock)
                os.close(done)
            finally:
                os._exit(0)
        for descriptor in descriptors:
            os.close(descriptor)


if __name__ == "__main__":
    serve()
