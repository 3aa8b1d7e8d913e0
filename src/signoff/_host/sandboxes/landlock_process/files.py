"""Which paths the sandbox may read and write: the grants for Landlock, and the supervisor's answers."""

import errno
import os

from signoff._host.sandboxes.landlock_process import kernel, processes
from signoff._host.sandboxes.landlock_process.seccomp import Call, Substitute

HIDE, READ, WRITE, DEVICE, SHARE = "hide", "read", "write", "device", "share"
"""The modes of a path. In a folder with SHARE, such as /tmp, only what this sandbox creates is there."""

EMPTY_FILE = os.path.join(os.path.dirname(os.path.dirname(__file__)), "empty")
_CURRENT_FOLDER, _DO_NOT_FOLLOW, _FOLLOW = -100, 0x100, 0x400
_MAX_PATH, _MAX_LINKS = 4096, 40
_WRITING = os.O_WRONLY | os.O_RDWR | os.O_TRUNC

_Place = tuple[int | None, int | None]
"""The positions of the arguments that name a file: a file descriptor, and a path that is relative to it."""
_PATH: _Place = (None, 0)
_AT: _Place = (0, 1)
_OPENING = {"open": _PATH, "creat": _PATH, "openat": _AT, "openat2": _AT}
_CREATING: dict[str, _Place] = {
    "mkdir": _PATH,
    "mknod": _PATH,
    "symlink": (None, 1),
    "mkdirat": _AT,
    "mknodat": _AT,
    "symlinkat": (1, 2),
}
_REMOVING = {"rmdir": _PATH, "unlink": _PATH, "unlinkat": _AT}
_MOVING: dict[str, tuple[_Place, _Place]] = {
    **dict.fromkeys(("rename", "link"), (_PATH, (None, 1))),
    **dict.fromkeys(("renameat", "renameat2", "linkat"), (_AT, (2, 3))),
}
_CHANGING: dict[str, _Place] = {
    **dict.fromkeys("truncate chmod chown utime utimes setxattr removexattr".split(), _PATH),
    **dict.fromkeys("lchown lsetxattr lremovexattr".split(), _PATH),
    **dict.fromkeys("fchmodat fchmodat2 fchownat futimesat utimensat".split(), _AT),
    **dict.fromkeys("fchmod fchown fsetxattr fremovexattr".split(), (0, None)),
}
_FLAGS_POSITION = {"fchmodat2": 3, "fchownat": 4, "utimensat": 3}
_ASKING = {"access": _PATH, "faccessat": _AT, "faccessat2": _AT}
CALLS = [*_ASKING, *_OPENING, *_CREATING, *_REMOVING, *_MOVING, *_CHANGING]


def resolve(pid: int, path: str, *, follow: bool, folder: int = _CURRENT_FOLDER) -> str:
    """Like `realpath`, but as that process sees it. Without `follow`, the last part may be a link."""
    real, links = "", 0
    if not path.startswith("/"):
        real = os.readlink(f"/proc/{pid}/cwd" if folder == _CURRENT_FOLDER else f"/proc/{pid}/fd/{folder}")
        real = real.rstrip("/") if real.startswith("/") else f"/proc/{pid}/fd/{real}"  # Such as a pipe.
    pending = path.rstrip("/").split("/")[::-1]
    while pending:
        name = pending.pop()
        if name == "..":
            real = real.rpartition("/")[0]
        elif real == "/proc" and name in ("self", "thread-self"):
            real = f"/proc/{pid}"
        elif name not in ("", "."):
            target = processes.link_target(f"{real}/{name}") if follow or pending else ""
            if not target:
                real = f"{real}/{name}"
            elif (links := links + 1) > _MAX_LINKS:
                raise OSError(errno.ELOOP, path)
            else:
                real = "" if target.startswith("/") else real
                pending += target.split("/")[::-1]
    return real or "/"


def _path_in(call: Call, place: _Place, *, follow: bool) -> str:
    folder, path = place
    address = 0 if path is None else call.arguments[path]
    text = os.fsdecode(call.read(address, _MAX_PATH).partition(b"\0")[0]) if address else ""
    descriptor = _CURRENT_FOLDER if folder is None else call.integer(folder)
    return resolve(call.pid, text, follow=follow, folder=descriptor)


def _folders_above(paths: list[str]) -> set[str]:
    return {path[:end] or "/" for path in paths for end, letter in enumerate(path) if letter == "/"}


class Files:
    def __init__(self, modes: dict[str, str]) -> None:
        """`modes` has "/" and other resolved paths. The nearest one above a path decides its mode."""
        self._modes = modes
        self._above_visible = _folders_above([path for path, mode in modes.items() if mode != HIDE])
        self._above_hidden = _folders_above([path for path, mode in modes.items() if mode == HIDE])
        self._above_any = self._above_visible | self._above_hidden
        self.created: set[str] = set()
        """What the sandbox has created directly in the shared folders."""

    def grants(self) -> list[tuple[str, int]]:
        """Landlock can only allow. So to hide a path, it is given everything beside that path."""
        rights = {WRITE: kernel.WRITE, SHARE: kernel.WRITE, DEVICE: kernel.USE_DEVICE}
        grants = [(path, rights[mode]) for path, mode in self._modes.items() if mode in rights]
        pending = [path for path, mode in self._modes.items() if mode == READ]
        for path in pending:
            if path not in self._above_hidden:
                grants.append((path, kernel.READ))
                continue
            listed = os.listdir(path) if os.access(path, os.R_OK) else []
            on_the_way = {folder for folder in self._above_any - {"/"} if os.path.dirname(folder) == path}
            pending += ({os.path.join(path, name) for name in listed} | on_the_way) - self._modes.keys()
        return [("/", kernel.LIST), *grants]

    def _rule(self, path: str, *, creating: bool = False) -> tuple[str, str]:
        """Returns the path's mode, and the folder that it has this mode from."""
        folder, entry = path, ""
        while folder not in self._modes:
            folder, entry = folder.rpartition("/")[0] or "/", folder
        mode = self._modes[folder]
        if mode == SHARE and entry:
            if entry not in self.created and os.path.lexists(entry):
                return HIDE, folder
            if creating and entry == path:
                self.created.add(entry)
            return WRITE, folder
        if folder == "/dev/pts" and (number := path.removeprefix("/dev/pts/")).isdigit():
            return WRITE if processes.owns_terminal(number) else HIDE, folder
        if path.startswith("/proc/") and (pid := path.split("/")[2]).isdigit():
            # Its own open files are there, so it may ask to write. Landlock refuses all but those.
            if processes.is_inside(int(pid)):
                return WRITE, folder
            return READ if int(pid) == os.getpid() else HIDE, folder
        return (WRITE, "/memfd:") if path.startswith("/memfd:") else (mode, folder)

    def is_hidden(self, path: str) -> bool:
        return self._rule(path)[0] == HIDE

    def judge(self, call: Call) -> int:
        name = call.name
        if name in _OPENING:
            return self._judge_open(call)
        if name in _ASKING:
            path = _path_in(call, _ASKING[name], follow=True)
            return errno.EROFS if self._rule(path)[0] in (READ, HIDE) and os.path.exists(path) else 0
        if name in _MOVING:
            return self._judge_move(call)
        if name in _CREATING:
            return self.judge_creation(_path_in(call, _CREATING[name], follow=False))
        if name in _REMOVING:
            path = _path_in(call, _REMOVING[name], follow=False)
            return self._judge_removal(path) if os.path.lexists(path) else errno.ENOENT
        flags = call.integer(_FLAGS_POSITION[name]) if name in _FLAGS_POSITION else 0
        follow = not (name.startswith("l") or flags & _DO_NOT_FOLLOW)
        return 0 if self._rule(_path_in(call, _CHANGING[name], follow=follow))[0] == WRITE else errno.EROFS

    def judge_creation(self, path: str) -> int:
        if self._rule(path, creating=True)[0] == WRITE:
            return 0
        return errno.EEXIST if os.path.lexists(path) else errno.EROFS

    def _judge_removal(self, path: str) -> int:
        """A folder that holds a path with a rule of its own stays, since the rule would not move with it."""
        if self._rule(path)[0] != WRITE:
            return errno.EROFS
        return errno.EBUSY if path in self._above_any or path in self._modes else 0

    def _judge_move(self, call: Call) -> int:
        """Each rule counts as a file system of its own, so that no file gets a name under two rules."""
        is_link, (first, second) = call.name.startswith("link"), _MOVING[call.name]
        source = _path_in(call, first, follow=call.name == "linkat" and bool(call.integer(4) & _FOLLOW))
        target = _path_in(call, second, follow=False)
        if self._rule(source) != self._rule(target):
            return errno.EXDEV
        error = 0 if is_link else self._judge_removal(source) or self._judge_removal(target)
        return error or self.judge_creation(target)

    def _judge_open(self, call: Call) -> int:
        if call.name == "openat2":
            flags = int.from_bytes(call.read(call.arguments[2], 8), "little")
        else:
            flags = os.O_CREAT if call.name == "creat" else call.integer(1 if call.name == "open" else 2)
        if flags & os.O_PATH:
            return 0
        path = _path_in(call, _OPENING[call.name], follow=not flags & os.O_NOFOLLOW)
        mode, folder = self._rule(path, creating=bool(flags & os.O_CREAT))
        if flags & _WRITING or (flags & os.O_CREAT and not os.path.exists(path)):
            return errno.EROFS if mode in (READ, HIDE) else 0
        if mode != HIDE or path in self._above_visible:  # Some tools list every folder above their own.
            return 0
        if path == folder and os.path.isfile(path):
            raise Substitute(EMPTY_FILE)  # Yarn stops if ~/.npmrc exists but cannot be opened.
        return errno.ESRCH if path.startswith("/proc/") else errno.ENOENT  # psutil expects no other error.
