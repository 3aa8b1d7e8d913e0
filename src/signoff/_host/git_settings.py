"""The settings with which the user's git turns files into commits and back. Clones get the same."""

import os
import re
import shlex
from functools import cached_property
from pathlib import Path

from signoff._core.text import digest
from signoff._host.repo import Repo

LFS = "lfs"
_COPIED = ("core.autocrlf", "core.eol", "core.checkroundtripencoding", "core.precomposeunicode")
_FILTER_COMMAND = re.compile(r"filter\.(.+)\.(clean|smudge|process)")
_LFS_OFFLINE = {"lfs.url": "file:///dev/null", "lfs.skipdownloaderrors": "true"}
"""An agent could name any server in `.lfsconfig`. A file that the user has not downloaded stays a pointer."""


class GitSettings:
    def __init__(self, repo: Repo) -> None:
        self._repo = repo

    @cached_property
    def _values(self) -> dict[str, str]:
        """Every setting in force in the checkout, from whichever file. A key alone means true."""
        listed = (entry.partition("\n") for entry in self._repo.git.fields("config", "--list", "-z"))
        return {key: value if separator else "true" for key, separator, value in listed}

    def _file(self, key: str, default_name: str) -> bytes:
        default = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config") / "git" / default_name
        path = self._repo.root / os.path.expanduser(self._values.get(key, default))
        return path.read_bytes() if path.is_file() and os.access(path, os.R_OK) else b""

    @cached_property
    def excludes(self) -> bytes:
        return self._file("core.excludesfile", "ignore")

    @cached_property
    def attributes(self) -> bytes:
        """The attributes that `.gitattributes` files override."""
        return self._file("core.attributesfile", "attributes")

    @cached_property
    def overriding_attributes(self) -> bytes:
        path = self._repo.common_dir / "info/attributes"
        return path.read_bytes() if path.is_file() else b""

    @cached_property
    def filters(self) -> dict[str, dict[str, str]]:
        """Each filter's commands, by "clean", "smudge" and "process"."""
        filters: dict[str, dict[str, str]] = {}
        for key, command in self._values.items():
            if command and (found := _FILTER_COMMAND.fullmatch(key)):
                filters.setdefault(found[1], {})[found[2]] = command
        return filters

    @property
    def is_partial(self) -> bool:
        """Whether the repository fetches objects only when it needs them."""
        return any(key == "extensions.partialclone" or key.endswith(".promisor") for key in self._values)

    @property
    def lfs_storage(self) -> Path:
        return self._repo.common_dir / self._values.get("lfs.storage", "lfs")

    @cached_property
    def for_clones(self) -> dict[str, str]:
        settings = {key: self._values[key] for key in _COPIED if key in self._values}
        if settings.get("core.autocrlf", "false").lower() in ("true", "yes", "on", "1"):
            # It commits the same, but leaves LF in checkouts. No shell runs a script with CRLF.
            settings["core.autocrlf"] = "input"
        settings["core.safecrlf"] = "false"
        for name, commands in self.filters.items():
            # Unless a filter is required, git commits the unfiltered file when the filter fails.
            settings[f"filter.{name}.required"] = "true"
            for kind, command in ({"clean": "cat", "smudge": "cat"} | commands).items():
                settings[f"filter.{name}.{kind}"] = (
                    command if name == LFS else self._in_checkout(command, kind)
                )
        return settings | (_LFS_OFFLINE if LFS in self.filters else {})

    @cached_property
    def fingerprint(self) -> str:
        """Changes if a checkout of the same commit could give other files."""
        return digest(repr((self.for_clones, self.attributes, self.overriding_attributes)))

    def _in_checkout(self, command: str, kind: str) -> str:
        """Run a filter in the user's checkout. There it finds its keys, and no script that an agent wrote."""
        root, git_dir = shlex.quote(str(self._repo.root)), shlex.quote(str(self._repo.git_dir))
        lead = f"cd {root} || exit; unset GIT_INDEX_FILE GIT_CONFIG_PARAMETERS;"
        lead += f" export GIT_DIR={git_dir} GIT_WORK_TREE={root};"
        return f"{lead if kind == 'process' else lead.replace('%', '%%')} {command}"
