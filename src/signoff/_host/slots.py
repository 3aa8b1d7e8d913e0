"""Slots for measurements. They are locks that all of one user's runs share, whatever their project."""

import os
import platform
import re
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from signoff._core.text import digest, one_line
from signoff._host import locks
from signoff._host.repo import cache_root


@contextmanager
def slot(devices: Sequence[str], waiting: Callable[[], None]) -> Iterator[str | None]:
    """Hold the first free device or, if none is named, the whole machine."""
    while (taken := _take(devices)) is None:
        waiting()
        time.sleep(0.05)
    device, descriptors = taken
    try:
        yield device
    finally:
        for descriptor in descriptors:
            os.close(descriptor)


def hardware() -> str:
    """This machine's make: its processors and its NVIDIA cards, as far as the system names them."""
    files = (*Path("/proc").glob("cpuinfo"), *Path("/proc/driver/nvidia/gpus").glob("*/information"))
    models = {
        m for file in files for m in re.findall(r"(?m)^(?:model name|Model)\s*: *(.+)", file.read_text())
    }
    return one_line(", ".join([f"{os.cpu_count()} x {platform.machine()}", *sorted(models)]), 300)


def _take(devices: Sequence[str]) -> tuple[str | None, list[int]] | None:
    folder = cache_root() / "slots"
    folder.mkdir(parents=True, exist_ok=True)
    machine = locks.acquire(folder / "machine", shared=bool(devices))
    if machine is None:
        return None
    if not devices:
        return None, [machine]
    for device in devices:
        if (own := locks.acquire(folder / digest(device)[:16])) is not None:
            return device, [own, machine]
    os.close(machine)
    return None
