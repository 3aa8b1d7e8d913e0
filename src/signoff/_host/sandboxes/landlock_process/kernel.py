"""The Landlock system calls. See https://docs.kernel.org/userspace-api/landlock.html."""

import ctypes
import os
import stat
import struct

MINIMUM_ABI = 2
"""Linux 5.19. Before that, Landlock forbids moving a file to another folder, which most tools do."""

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_EXECUTE, _WRITE_FILE, _READ_FILE, _READ_DIR = 1, 2, 4, 8
_MAKE_DEVICES = 1 << 6 | 1 << 11
_TRUNCATE, _RESOLVE_UNIX = 1 << 14, 1 << 16
_RIGHTS_BY_ABI = {2: (1 << 14) - 1, 3: _TRUNCATE, 9: _RESOLVE_UNIX}
_RIGHTS_OF_A_FILE = _EXECUTE | _WRITE_FILE | _READ_FILE | _TRUNCATE | _RESOLVE_UNIX
_SCOPE_ABSTRACT_SOCKETS, _SCOPE_SIGNALS, _SCOPES_ABI = 1, 2, 6
_CAPABILITY_VERSION_3 = 0x20080522
_SET_NO_NEW_PRIVILEGES = 38

LIST = _READ_DIR
READ = _EXECUTE | _READ_FILE | _RESOLVE_UNIX
USE_DEVICE = _READ_FILE | _WRITE_FILE | _TRUNCATE
WRITE = ~_MAKE_DEVICES

_libc = ctypes.CDLL(None, use_errno=True)


def _checked(result: int) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def syscall(number: int, *arguments: int | bytes | None) -> int:
    words = (ctypes.c_long(word) if isinstance(word, int) else word for word in (number, *arguments))
    return _checked(_libc.syscall(*words))


def prctl(option: int, value: int) -> None:
    _checked(_libc.prctl(option, *map(ctypes.c_ulong, (value, 0, 0, 0))))


def abi() -> int:
    """The version of Landlock that the kernel has. Raises OSError if it has none."""
    return syscall(_CREATE_RULESET, None, 0, 1)


def restrict_this_thread(grants: list[tuple[str, int]], *, network: bool, abi: int) -> None:
    """Leave this thread and what it starts only these rights, each on a path and all that is under it."""
    handled = sum(rights for version, rights in _RIGHTS_BY_ABI.items() if version <= abi)
    scopes = _SCOPE_SIGNALS | (0 if network else _SCOPE_ABSTRACT_SOCKETS) if abi >= _SCOPES_ABI else 0
    attributes = struct.pack("QQQ", handled, 0, scopes)
    ruleset = syscall(_CREATE_RULESET, attributes, len(attributes), 0)
    for path, rights in grants:
        try:
            file = os.open(path, os.O_PATH | os.O_NOFOLLOW)
        except OSError:
            continue
        allowed = rights & handled & (-1 if stat.S_ISDIR(os.fstat(file).st_mode) else _RIGHTS_OF_A_FILE)
        syscall(_ADD_RULE, ruleset, 1, struct.pack("=Qi", allowed, file), 0)
        os.close(file)
    _checked(_libc.capset(struct.pack("Ii", _CAPABILITY_VERSION_3, 0), bytes(24)))  # Root keeps none.
    prctl(_SET_NO_NEW_PRIVILEGES, 1)
    syscall(_RESTRICT_SELF, ruleset, 0)
    os.close(ruleset)
