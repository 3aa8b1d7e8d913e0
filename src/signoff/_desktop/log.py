"""The action log and its screenshots, as files in a call's folder."""

import hashlib
import re
import time
from pathlib import Path
from typing import Any

from signoff._core.desktop import FOLDER, LOG, DesktopAction
from signoff._core.secrets import KEY_PATTERN
from signoff._host.folders import read_regular

_LARGEST = 200_000_000


def read_log_file(call: Path, name: str) -> bytes:
    """Returns the contents of the log or of a screenshot. Empty if the file is gone."""
    return read_regular(call / FOLDER / name, _LARGEST) or b""


class Log:
    """Writes the action log and screenshots. Without a call's folder, it only counts the actions."""

    def __init__(self, call: Path | None = None, secrets: str = KEY_PATTERN) -> None:
        self._folder, self._secrets, self._started = call and call / FOLDER, secrets, time.monotonic()
        self.length, self.hash = 0, hashlib.sha256()

    def save_screenshot(self, png: bytes) -> str:
        """Save a screenshot and return its file name."""
        name = f"{hashlib.sha256(png).hexdigest()[:32]}.png"
        if self._folder:
            (self._folder / name).write_bytes(png)
        return name

    def add(self, **fields: Any) -> None:
        seconds = round(time.monotonic() - self._started, 1)
        entry = DesktopAction(number=self.length, seconds=seconds, **self._masked(fields))
        self.length += 1
        if self._folder:
            row = entry.model_dump_json().encode() + b"\n"
            self.hash.update(row)
            with (self._folder / LOG).open("ab") as log:
                log.write(row)

    def _masked(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {name: self._masked(item) for name, item in value.items()}
        if isinstance(value, tuple | list):
            return list(map(self._masked, value))
        return re.sub(self._secrets, "[masked]", value) if isinstance(value, str) else value
