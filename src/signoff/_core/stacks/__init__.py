"""Finds a project's stacks at any depth, each with its usual setup and test commands."""

import re
from collections.abc import Callable, Iterable

from signoff._core.files import folders_above, is_manifest, is_test, name_of
from signoff._core.stacks import compiled, node, python, ruby
from signoff._core.stacks.folder import Folder, Stack

__all__ = ["MAX_STACKS", "Stack", "affects_stack", "detect_stacks"]

MAX_STACKS = 100
"""Of more stacks than this, the shallowest are kept."""

_MANIFESTS_BY_SUFFIX = {".py": python.MANIFESTS, ".rb": ("Gemfile",)}
_MANIFESTS_BY_SUFFIX |= dict.fromkeys(node.SUFFIXES, ("package.json",))
_MANIFESTS = {*python.MANIFESTS, *compiled.MANIFESTS, "Gemfile", "package.json", "pnpm-workspace.yaml"}
_SETTINGS = {*_MANIFESTS, *"conftest.py pytest.ini tox.ini mvnw gradlew .rspec Rakefile .yarnrc.yml".split()}
_NO_PART = re.compile(
    r"(?i)(^|/)(\.[^/]*|_*(examples?|samples?|demos?|docs?|fixtures?|test_?data|templates?|vendor(ed)?"
    r"|third[_-]?party|node_modules|bench(es|marks?)?|fuzz|playgrounds?|\{\{[^/]*)_*"
    r"|_*(tests?|spec)_*(?!/(e2e|integration)$))(/|$)"
)
"""Folders whose manifests describe samples, test data or other people's code."""


def affects_stack(path: str) -> bool:
    """Whether leaving out this path could change the result of `detect_stacks`."""
    name = name_of(path)
    maybe_test = "test" in path or "spec" in path
    return name in _SETTINGS or name == "__init__.py" or (maybe_test and is_test(path)) or is_manifest(path)


def detect_stacks(paths: Iterable[str], read: Callable[[str], str]) -> list[Stack]:
    """`read` returns a file's text, or "" if there is no such file."""
    folders = _folders(sorted(paths), read)
    stacks, root = [stack for folder in folders for stack in _stacks_in(folder)][:MAX_STACKS], folders[0]
    if stacks and not any(stack.path or stack.suite for stack in stacks):  # Its first tests may come next.
        usual = node.suite_command(root) if root.has("package.json") else python.suite_command(root)
        return [stacks[0]._replace(suite=usual)]
    return stacks


def _folders(paths: list[str], read: Callable[[str], str]) -> list[Folder]:
    """The root and the folders with a manifest, shallowest first."""
    homes = {path.rpartition("/")[0] for path in paths if name_of(path) in _MANIFESTS}
    folders = {"": Folder("", read, None)}
    for home in sorted(homes - {""}, key=lambda home: (home.count("/"), home)):
        if not _NO_PART.search(home):
            parent = next(folders[above] for above in folders_above(home) if above in folders)
            folders[home] = Folder(home, read, parent)
    for path in paths:
        home, _, name = path.rpartition("/")
        if home in folders:
            folders[home].names.add(name)
    for path in paths:
        if manifests := _MANIFESTS_BY_SUFFIX.get(path[path.rfind(".") :]):
            homes_above = (folders[above] for above in folders_above(path) if above in folders)
            owner = next((folder for folder in homes_above if folder.has(*manifests)), folders[""])
            owner.sources.append(path.removeprefix(f"{owner.path}/" if owner.path else ""))
    return list(folders.values())


def _stacks_in(folder: Folder) -> list[Stack]:
    """The folder's stacks. One without tests counts only as a workspace, or if there is no other."""
    built = compiled.detect(folder)
    # Without a manifest of its own, a script among the tests of a compiled language is no stack.
    of_python = python.detect(folder) if folder.has(*python.MANIFESTS) or not built else None
    of_node = node.detect(folder)
    of_ruby = None if built or python.has_tests(folder) else ruby.detect(folder)
    stacks = [*built, *filter(None, (of_ruby, of_node, of_python))]
    workspaces = [of_node] * bool(node.members_of(folder)) + [of_python] * bool(python.members_of(folder))
    return [stack for stack in stacks if stack.suite or stack in workspaces] or stacks
