"""The processes in the sandbox. The supervisor adopts orphans, so they are its descendants."""

import errno
import os
from collections.abc import Iterator

from signoff._host.sandboxes.landlock_process.seccomp import Call


def read_text(path: str) -> str:
    """The content of a file in /proc, or "" if its process has ended."""
    try:
        with open(path, "rb", buffering=0) as file:
            return os.fsdecode(file.read())
    except OSError:
        return ""


def _parent_and_group(pid: int) -> tuple[int, int]:
    fields = read_text(f"/proc/{pid}/stat").rpartition(")")[2].split()
    return (int(fields[1]), int(fields[2])) if fields else (0, 0)


def is_inside(pid: int) -> bool:
    while (pid := _parent_and_group(pid)[0]) and pid != os.getpid():
        pass
    return bool(pid)


def all_inside() -> list[int]:
    children: dict[int, list[int]] = {}
    for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
        children.setdefault(_parent_and_group(pid)[0], []).append(pid)
    found = children.get(os.getpid(), [])
    for pid in found:
        found += children.pop(pid, [])
    return found


def link_target(path: str) -> str:
    try:
        return os.readlink(path)
    except OSError:
        return ""


def open_files() -> Iterator[tuple[str, str]]:
    """Each file that is open in the sandbox: its link in /proc, and what that leads to."""
    for pid in all_inside():
        try:
            links = [f"/proc/{pid}/fd/{name}" for name in os.listdir(f"/proc/{pid}/fd")]
        except OSError:
            continue
        yield from ((link, link_target(link)) for link in links)


def owns_terminal(number: str) -> bool:
    masters = (link.replace("/fd/", "/fdinfo/") for link, target in open_files() if target.endswith("/ptmx"))
    return any(f"tty-index:\t{number}\n" in read_text(details) for details in masters)


def judge_signal(call: Call) -> int:
    """To `kill`, the processes outside the sandbox do not exist."""
    target = call.integer(0)
    if target < 0:
        is_ours = any(_parent_and_group(pid)[1] == -target for pid in all_inside())
    else:
        is_ours = target == 0 or is_inside(target)  # 0 is the caller's own group.
    return 0 if is_ours else errno.ESRCH
