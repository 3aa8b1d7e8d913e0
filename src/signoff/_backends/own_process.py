"""Starts one of signoff's own modules as an agent's program."""

import compileall
import importlib.util
import os
import sys
from functools import cache


def python_arguments(module: str) -> list[str]:
    """Arguments for Python that call the module's `main`. With `-I`, no file of the clone can shadow it."""
    setting_path = "sys.path[:] = os.environ.pop('SIGNOFF_IMPORT_PATH').split(os.pathsep)"
    code = f"import gc, os, sys; gc.set_threshold(50_000); {setting_path}; from {module} import main; main()"
    return ["-I", "-c", code]


def python_variables() -> dict[str, str]:
    return {"SIGNOFF_IMPORT_PATH": os.pathsep.join(filter(os.path.isabs, sys.path))}


@cache
def compile_package(package: str) -> None:
    """Compile the package if its installer left no bytecode.

    The sandbox cannot write bytecode, so each call would otherwise take 10 s longer.
    """
    found = importlib.util.find_spec(package)
    if found and found.origin and found.cached and not os.path.exists(found.cached):
        compileall.compile_dir(os.path.dirname(found.origin), quiet=2)
