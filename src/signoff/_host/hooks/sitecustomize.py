"""Makes an editable install of the user's checkout import the clone instead."""

from __future__ import annotations

import importlib
import os
import sys
from importlib.machinery import PathFinder
from importlib.util import module_from_spec, spec_from_file_location
from typing import Any

CHECKOUT = os.environ.get("SIGNOFF_CHECKOUT", "")
CLONE = os.environ.get("SIGNOFF_CLONE", "")
AFTER_IMPORT = {"unittest.runner": "signoff_unittest"} if "SIGNOFF_REPORTS" in os.environ else {}
"""Maps a module to the hook module that patches it once it is imported."""


def in_clone(path: str) -> str:
    """Maps a source path in the user's checkout to the clone. Returns any other path unchanged."""
    real = os.path.realpath(path) + os.sep
    installed = "site-packages" in real or real.startswith((CLONE + os.sep, sys.base_prefix + os.sep + "lib"))
    if not os.path.isabs(path) or installed or not real.startswith(CHECKOUT + os.sep):
        return path
    return os.path.normpath(CLONE + real[len(CHECKOUT) :])


class Redirect:
    """Asks the import hooks that some editable installs use, and redirects their results to the clone."""

    @classmethod
    def find_spec(cls, name: str, path: Any = None, target: Any = None) -> Any:
        if name in AFTER_IMPORT:
            return _patch_after_import(PathFinder.find_spec(name, path), AFTER_IMPORT[name])
        hooks = [f for f in sys.meta_path if "editable" in getattr(f, "__module__", "")]
        for hook in hooks if path is None else ():
            spec = hook.find_spec(name, path, target)
            if spec and spec.origin and in_clone(spec.origin) != spec.origin:
                if not os.path.exists(in_clone(spec.origin)):
                    message = f"No module named {name!r}: only an editable install of {CHECKOUT} has it"
                    raise ModuleNotFoundError(message, name=name)
                return spec_from_file_location(name, in_clone(spec.origin))
        return None


def _remap_setuptools_finders() -> None:
    """Point setuptools' tables at the clone. Namespace packages have no file for `Redirect` to correct."""
    for name, module in list(sys.modules.items()):
        if name.startswith("__editable__"):
            packages, namespaces = getattr(module, "MAPPING", {}), getattr(module, "NAMESPACES", {})
            packages.update({package: in_clone(path) for package, path in packages.items()})
            for paths in namespaces.values():
                paths[:] = map(in_clone, paths)


def _patch_after_import(spec: Any, hook_module: str) -> Any:
    execute = spec.loader.exec_module

    def exec_module(module: Any) -> None:
        execute(module)
        importlib.import_module(hook_module).install(module)

    spec.loader.exec_module = exec_module
    return spec


def _run_shadowed_sitecustomize() -> None:
    here = os.path.dirname(os.path.abspath(__file__))
    spec = PathFinder.find_spec("sitecustomize", [p for p in sys.path if os.path.abspath(p) != here])
    if spec and spec.loader:
        spec.loader.exec_module(module_from_spec(spec))


if CHECKOUT and __name__ == "sitecustomize":
    sys.path[:] = map(in_clone, sys.path)
    _remap_setuptools_finders()
    sys.meta_path.insert(0, Redirect)
    _run_shadowed_sitecustomize()
