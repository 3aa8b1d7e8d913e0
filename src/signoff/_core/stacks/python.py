"""Python, with uv, Poetry or pip, and pytest, unittest or Django's runner."""

import posixpath
import re
import shlex
from collections.abc import Collection
from pathlib import PurePosixPath
from typing import Any

from signoff._core.files import is_manifest, is_test, name_of
from signoff._core.manifests import strings_in, table_in, toml_table
from signoff._core.stacks.folder import MAX_FILES_READ, Folder, Stack

MANIFESTS = ("pyproject.toml", "setup.py", "manage.py", "requirements.txt")
VENVS = (".venv", "venv")
_TEST_GROUPS = ("test", "tests", "testing")
_REQUIREMENTS = re.compile(r"((dev|tests?)[-_])?requirements([-_.](dev|tests?|testing))?\.txt")
_REQUIREMENTS_BELOW = [
    *(f"{name}/requirements.txt" for name in _TEST_GROUPS),
    *(f"requirements/{name}.txt" for name in _TEST_GROUPS),
]
_UNCONDITIONAL = re.compile(r"\s*([A-Za-z0-9][\w.-]*)\s*([\[(<>=!~@#][^;]*)?")
"""A requirement with no environment marker. The group is its name."""


def has_tests(folder: Folder) -> bool:
    return any(path.endswith(".py") and is_test(path) for path in folder.sources)


def detect(folder: Folder) -> Stack | None:
    if not (has_tests(folder) or folder.has("pyproject.toml", "setup.py", "manage.py")):
        return None
    suite = suite_command(folder) if has_tests(folder) else None
    if folder.workspace(members_of):
        return Stack("Python (uv)", folder.path, None, suite)
    if _tool(folder) == "uv":
        setup = "uv sync" + " --all-packages" * bool(members_of(folder))
        return Stack(
            "Python (uv)", folder.path, setup + _for_tests(folder, "--extra", "--group"), suite, VENVS
        )
    if _tool(folder) == "poetry":
        setup = "poetry install" + _for_tests(folder, "--extras", "--with")
        return Stack("Python (Poetry)", folder.path, setup, suite, VENVS)
    return _with_pip(folder, suite)


def members_of(folder: Folder) -> list[str]:
    """The globs of the uv workspace's members. Empty if the folder is no workspace."""
    workspace = table_in(_pyproject(folder), "tool", "uv", "workspace")
    return strings_in(workspace, "members") + [f"!{glob}" for glob in strings_in(workspace, "exclude")]


def suite_command(folder: Folder) -> str:
    tool = _tool(folder.workspace(members_of) or folder)
    return f"{tool} run {_runner(folder)}" if tool else _runner(folder)


def _pyproject(folder: Folder) -> dict[str, Any]:
    return toml_table(folder.read("pyproject.toml"))


def _tool(folder: Folder) -> str | None:
    if folder.has("uv.lock") or members_of(folder):
        return "uv"
    return "poetry" if folder.has("poetry.lock") else None


def _test_groups(groups: dict[str, Any]) -> list[str]:
    """The names of the extras or dependency groups that hold what the tests need."""
    return [name for name in _TEST_GROUPS if name in groups] or ["dev"] * ("dev" in groups)


def _for_tests(folder: Folder, extra_flag: str, group_flag: str) -> str:
    """The flags that add the tests' dependencies. Both tools install the group `dev` unasked."""
    pyproject = _pyproject(folder)
    poetry = table_in(pyproject, "tool", "poetry")
    extras = table_in(pyproject, "project", "optional-dependencies") | table_in(poetry, "extras")
    groups = table_in(pyproject, "dependency-groups") | table_in(poetry, "group")
    flags = [f" {extra_flag} {name}" for name in _test_groups(extras)]
    return "".join([*flags, *(f" {group_flag} {name}" for name in _test_groups(groups) if name != "dev")])


def _with_pip(folder: Folder, suite: str | None) -> Stack:
    if not folder.has(*MANIFESTS):
        return Stack("Python", folder.path, None, suite)
    pyproject = _pyproject(folder)
    project, groups = table_in(pyproject, "project"), table_in(pyproject, "dependency-groups")
    extras = table_in(project, "optional-dependencies")
    runner = ["pytest"] if "pytest" in (suite or "") else []
    needed = [*strings_in(project, "dependencies"), *runner]
    files = [
        *sorted(filter(_REQUIREMENTS.fullmatch, folder.names)),
        *filter(folder.read, _REQUIREMENTS_BELOW),
    ]
    arguments = [word for name in files for word in ("-r", name)]
    arguments += [text for name in _test_groups(groups) for text in strings_in(groups, name)]
    if folder.has("setup.py") or "build-system" in pyproject or _is_under_src(folder):
        wanted = _test_groups(extras) if project else _TEST_GROUPS
        arguments += ["-e", f".[{','.join(wanted)}]" if wanted else ".", *runner]
        needed += [str(project.get("name", ""))] * _is_under_src(folder)
    else:  # An application: pip may be unable to build it.
        arguments += [*needed, *(text for name in _test_groups(extras) for text in strings_in(extras, name))]
    listed = (folder.read(name).splitlines() for name in ("requirements.txt", *_REQUIREMENTS_BELOW))
    needed += [*(row for rows in listed for row in rows), *_declared_outside_project_table(folder)]
    names = tuple(found[1] for text in needed if (found := _UNCONDITIONAL.fullmatch(text)))
    return Stack("Python", folder.path, _pip_command(arguments) if arguments else None, suite, VENVS, names)


def _declared_outside_project_table(folder: Folder) -> list[str]:
    """The requirements that are plain to see in `setup.py`, `setup.cfg` or Poetry's old table."""
    in_script = "".join(
        re.findall(r"install_requires\s*=\s*[\[(](.*?)[\])]\s*[,)]", folder.read("setup.py"), re.S)
    )
    in_settings = "".join(
        re.findall(r"(?m)^install_requires *=(.*(?:\n[ \t]+.*)*)", folder.read("setup.cfg"))
    )
    of_poetry = table_in(_pyproject(folder), "tool", "poetry", "dependencies")
    return [
        *(text for _, text in re.findall(r"""(["'])(.+?)\1""", in_script)),
        *in_settings.splitlines(),
        *(name for name, version in of_poetry.items() if name != "python" and isinstance(version, str)),
    ]


def _is_under_src(folder: Folder) -> bool:
    """Whether the code can be imported only once it is installed."""
    has_package = any(re.fullmatch(r"src/[^/]+/__init__\.py", path) for path in folder.sources)
    return has_package and "pythonpath" not in folder.read("pyproject.toml") + folder.read("pytest.ini")


def _pip_command(arguments: list[str]) -> str:
    """Install into the folder's virtual environment, or a new one. One that uv made has no pip."""
    wanted = shlex.join(arguments)
    return (
        "{ test -d .venv || test -d venv || python3 -m venv .venv || uv venv --clear; } && "
        "{ test -d .venv && PATH=$PWD/.venv/bin:$PATH || PATH=$PWD/venv/bin:$PATH; } && "
        "if python -m pip --version >/dev/null 2>&1; then pip='python -m pip'; else pip='uv pip'; fi && "
        f"$pip install -q {wanted}"
    )


def _runner(folder: Folder) -> str:
    has_pytest_files = folder.has("conftest.py", "pytest.ini") or "tests/conftest.py" in folder.sources
    homes = (folder, folder.workspace(members_of) or folder)
    manifests = (home.read(name) for home in homes for name in home.names if is_manifest(name))
    if not has_pytest_files and not any("pytest" in text for text in manifests):
        if folder.has("manage.py"):
            # Without --noinput, a test database that a failed run left behind makes Django ask a question.
            return "python manage.py test --noinput"
        modules = [p for p in folder.sources if is_test(p) and re.fullmatch(r".*test.*\.py", name_of(p))]
        texts = map(folder.read, modules[:MAX_FILES_READ])
        if modules and all("unittest.TestCase" in text and "pytest" not in text for text in texts):
            return _unittest_command(set(folder.sources), modules) or "python -m pytest -q"
    return "python -m pytest -q"


def _unittest_command(paths: Collection[str], modules: list[str]) -> str | None:
    """Return the unittest command that finds all of these modules, or None if there is none.

    unittest's discovery descends only into packages.
    """
    common = PurePosixPath(posixpath.commonpath([posixpath.dirname(path) for path in modules]))
    folders = {folder for path in modules for folder in PurePosixPath(path).parents}
    non_packages = {folder for folder in folders if folder.parts and f"{folder}/__init__.py" not in paths}
    if not all(name_of(path).startswith("test") for path in modules) or non_packages - {
        common,
        *common.parents,
    }:
        return None
    return (
        f"python -m unittest discover -s {shlex.quote(str(common))}" if non_packages else "python -m unittest"
    )
