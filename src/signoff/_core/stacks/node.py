"""Node, with npm, pnpm or Yarn, and their workspaces."""

import re
from typing import Any

from signoff._core.files import is_test
from signoff._core.manifests import json_object, strings_in, table_in
from signoff._core.stacks.folder import MAX_FILES_READ, Folder, Stack

_SCRIPTS = (".js", ".mjs", ".cjs")
SUFFIXES = (*_SCRIPTS, ".jsx", ".ts", ".mts", ".tsx")
_RUNS_MEMBERS = re.compile(
    r"\b(turbo|lerna|nx|workspaces?)\b|\bnpm\b.* -ws?\b"
    r"|\bpnpm\b.* (-r|-F|--recursive|--filter)\b|\bpnpm (m|recursive)\b"
)
_PNPM_MEMBERS = re.compile(r"^packages:(.*?)(?=^\w|\Z)", re.M | re.S)


def detect(folder: Folder) -> Stack | None:
    if not folder.has("package.json", "pnpm-workspace.yaml"):
        return Stack("Node", folder.path, None, "node --test") if _uses_node_runner(folder) else None
    workspace = folder.workspace(members_of)
    if workspace and _RUNS_MEMBERS.search(_test_script(workspace)):
        return None
    manager = _manager(workspace or folder)
    program = _program(workspace or folder)
    if _test_script(folder):
        suite: str | None = f"{program} run build && " * _tests_need_a_build(folder) + f"{program} test"
    else:
        suite = "node --test" if _uses_node_runner(folder) else None
    package = _package(folder)
    has_nothing_to_install = manager == "npm" and not (
        members_of(folder) or any(package[key] for key in package if key.lower().endswith("dependencies"))
    )
    return Stack(
        "Node" if manager == "npm" else f"Node ({manager})",
        folder.path,
        None if workspace else f"{program} install" + " --no-audit --no-fund" * (manager == "npm"),
        suite,
        installs_into=("node_modules",),
        distributions=() if has_nothing_to_install else None,
    )


def suite_command(folder: Folder) -> str:
    return f"{_program(folder)} test"


def members_of(folder: Folder) -> list[str]:
    """The globs of the workspace's members. Empty if the folder is no workspace."""
    if listed := _PNPM_MEMBERS.search(folder.read("pnpm-workspace.yaml")):
        items = re.split(r"[\n,]", re.sub(r"#.*", "", listed[1]))
        return list(filter(None, (item.strip().removeprefix("- ").strip("[]'\" ") for item in items)))
    package = _package(folder)
    return strings_in(package, "workspaces") or strings_in(table_in(package, "workspaces"), "packages")


def _package(folder: Folder) -> dict[str, Any]:
    return json_object(folder.read("package.json"))


def _test_script(folder: Folder) -> str:
    """The `test` script with the scripts that it names. Empty if there is only `npm init`'s placeholder."""
    scripts = table_in(_package(folder), "scripts")
    text = str(scripts.get("test", ""))
    named = (str(scripts[word]) for word in text.split() if word in scripts and word != "test")
    return "" if "no test specified" in text else " ".join([text, *named]).strip()


def _tests_need_a_build(folder: Folder) -> bool:
    """Whether the tests import the package by its name, which leads to files that only its build writes."""
    package = _package(folder)
    scripts, entry = table_in(package, "scripts"), str(package.get("main") or package.get("module") or "")
    if "build" not in scripts or "pretest" in scripts or "build" in _test_script(folder):
        return False
    if not entry.endswith(_SCRIPTS) or folder.read(entry.removeprefix("./")):
        return False
    imported = re.compile(
        rf"""(from |require\(|import\()["']({re.escape(str(package.get("name")))}|[./]*/dist)\b"""
    )
    tests = [path for path in folder.sources if path.endswith(SUFFIXES) and is_test(path)]
    return any(imported.search(folder.read(path)) for path in tests[:MAX_FILES_READ])


def _manager(folder: Folder) -> str:
    if (pinned := str(_package(folder).get("packageManager")).partition("@")[0]) in ("npm", "pnpm", "yarn"):
        return pinned
    if folder.has("pnpm-lock.yaml", "pnpm-workspace.yaml"):
        return "pnpm"
    return "yarn" if folder.has("yarn.lock", ".yarnrc.yml") else "npm"


def _program(folder: Folder) -> str:
    """The `yarn` on PATH is mostly version 1, which runs a later one only if the project holds a copy."""
    is_pinned = re.match(r"yarn@(?![01]\.)", str(_package(folder).get("packageManager")))
    return "corepack yarn" if is_pinned and "yarnPath" not in folder.read(".yarnrc.yml") else _manager(folder)


def _uses_node_runner(folder: Folder) -> bool:
    tests = [path for path in folder.sources if path.endswith(_SCRIPTS) and is_test(path)]
    return any("node:test" in folder.read(path) for path in tests[:MAX_FILES_READ])
