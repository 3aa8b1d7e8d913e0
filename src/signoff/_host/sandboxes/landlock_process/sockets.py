"""Which sockets the sandbox may reach: no hidden one, and without the network only those that it made."""

import errno
import os
import struct

from signoff._host.sandboxes.landlock_process import processes
from signoff._host.sandboxes.landlock_process.files import Files, resolve
from signoff._host.sandboxes.landlock_process.seccomp import Call

_UNIX, _IPV4, _IPV6 = 1, 2, 10
_LISTENING = "0A"
_MAX_ADDRESS, _MAX_MESSAGES, _MESSAGE_BYTES = 128, 1024, 64
_IPV4_IN_IPV6 = bytes(10) + b"\xff\xff"


def _is_this_machine(host: bytes) -> bool:
    host = host.removeprefix(_IPV4_IN_IPV6)
    return not any(host) or (host[0] == 127 if len(host) == 4 else host == bytes(15) + b"\x01")


def _sockets_at_port(protocol: str, port: int) -> set[str]:
    """The inode numbers of the sockets that receive at this port. See proc_net(5)."""
    found = set()
    for table in filter(os.path.exists, (f"/proc/net/{protocol}", f"/proc/net/{protocol}6")):
        with open(table, buffering=1024) as lines:
            next(lines)
            for fields in map(str.split, lines):
                if protocol == "tcp" and fields[3] != _LISTENING:
                    break  # The listening ones come first, and the kernel takes long to list the rest.
                if fields[1].endswith(f":{port:04X}"):
                    found.add(fields[9])
    return found


def _sockets_with_name(abstract_name: bytes) -> set[str]:
    ending = " " + os.fsdecode(abstract_name.replace(b"\0", b"@"))
    lines = processes.read_text("/proc/net/unix").split("\n")
    return {fields[6] for line in lines if line.endswith(ending) and (fields := line.split())[6] != "0"}


class Sockets:
    def __init__(self, files: Files, *, network: bool) -> None:
        self._files, self._network = files, network
        self.calls = ["bind", "connect", *([] if network else ["sendto", "sendmsg", "sendmmsg"])]
        self._own: dict[object, tuple[str, str]] = {}
        """For each address that was allowed, the link in /proc to its socket, and what that led to."""

    def judge(self, call: Call) -> int:
        if call.name in ("sendmsg", "sendmmsg"):
            count = min(call.integer(2), _MAX_MESSAGES) if call.name == "sendmmsg" else 1
            headers = (call.read(call.arguments[1] + n * _MESSAGE_BYTES, 12) for n in range(count))
            places = [struct.unpack("=QI", header) for header in headers]
        else:
            first = 4 if call.name == "sendto" else 1
            places = [(call.arguments[first], call.integer(first + 1))]
        addresses = {call.read(start, min(size, _MAX_ADDRESS)) for start, size in places if start and size}
        return max((self._judge_address(call, address) for address in addresses), default=0)

    def _judge_address(self, call: Call, address: bytes) -> int:
        family, is_bind = int.from_bytes(address[:2], "little"), call.name == "bind"
        if family == _UNIX and (name := address[2:].partition(b"\0")[0]):
            path = resolve(call.pid, os.fsdecode(name), follow=not is_bind)
            if is_bind:
                return errno.EADDRINUSE if os.path.lexists(path) else self._files.judge_creation(path)
            return errno.ENOENT if self._files.is_hidden(path) else 0
        if is_bind or self._network:
            return 0
        if family == _UNIX:
            return 0 if self._is_own(address[2:]) else errno.ECONNREFUSED
        kind = os.getxattr(f"/proc/{call.pid}/fd/{call.integer(0)}", "system.sockprotoname")
        # UDP sends to an address with no family as if it were IPv4. To `connect`, that means "disconnect".
        if kind.startswith(b"NETLINK") or (family == 0 and call.name == "connect"):
            return 0
        if not _is_this_machine(address[8:24] if family == _IPV6 else address[4:8]):
            return errno.ENETUNREACH
        port = ("udp" if kind.startswith(b"UDP") else "tcp", int.from_bytes(address[2:4], "big"))
        # A datagram to a port at which nothing receives is no error.
        is_allowed = self._is_own(port) or (port[0] == "udp" and not _sockets_at_port(*port))
        return 0 if is_allowed else errno.ECONNREFUSED

    def _is_own(self, address: bytes | tuple[str, int]) -> bool:
        """Whether something receives at this abstract name or port, and only in the sandbox."""
        link, target = self._own.get(address, ("", ""))
        if link and processes.link_target(link) == target:
            return True
        inodes = _sockets_with_name(address) if isinstance(address, bytes) else _sockets_at_port(*address)
        sockets = {f"socket:[{inode}]" for inode in inodes}
        held = (
            {target: link for link, target in processes.open_files() if target in sockets} if inodes else {}
        )
        # A Unix socket's connections have its name too, and they come and go.
        if not held or (isinstance(address, tuple) and held.keys() != sockets):
            return False
        target = min(held, key=lambda name: (len(name), name))
        self._own[address] = (held[target], target)
        return True
