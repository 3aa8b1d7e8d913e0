"""Prepares clones for a commit, with their dependencies, and runs sandboxed commands in them."""

import contextlib
import os
import re
import threading
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property, lru_cache

from signoff._core.config import Config
from signoff._core.contract import Contract
from signoff._core.errors import SignoffError
from signoff._core.files import DEPENDENCY_FOLDERS, is_manifest, paths_named, words_of
from signoff._core.mixed_files import without_tests
from signoff._core.results import Result
from signoff._core.secrets import pattern_for, secret_values
from signoff._core.stacks import detect_stack
from signoff._core.text import digest, strip_controls
from signoff._host import dependencies
from signoff._host.folders import is_inside_without_links, remove
from signoff._host.jobs import Job, JobEnding, JobSpec
from signoff._host.pool import Pool, holding
from signoff._host.repo import Repo
from signoff._host.sandbox import Access, Sandbox
from signoff._host.store import Entry, Store
from signoff._host.variables import for_network, inherited, needed_paths, new_variables
from signoff._host.workspace import Reach, Workspace

_TOOL_CACHES = (".cache", ".vite", ".vite-temp", ".tmp", ".vitest")
_ASSIGNMENT = re.compile(r"^(?:export )?(\w+)\s*=\s*[\"']?(.*?)[\"']?\s*$", re.M)
_PYTHON_CACHES = re.compile(r"__pycache__|\.pytest_cache")


def secrets_of(repo: Repo, config: Config) -> str:
    """A regular expression for every secret that signoff may pass to a process."""
    named = {name for agent in config.agents.values() for name in (agent.api_key_env, *agent.env) if name}
    variables = inherited([*named, "ANTHROPIC_API_KEY", "OPENAI_API_KEY"]) | inherited(config.checks.env)
    for path in (repo.root / name for name in config.checks.copy_):
        if path.name.startswith(".env") and path.is_file():
            variables |= dict(_ASSIGNMENT.findall(path.read_text(encoding="utf-8-sig", errors="replace")))
    return pattern_for(secret_values(variables))


class Environment:
    def __init__(
        self,
        repo: Repo,
        config: Config,
        *,
        store: Store | None = None,
        pool: Pool | None = None,
        sandbox: Sandbox | None = None,
        on_poll: Callable[[], None] = lambda: None,
        has_history: bool = True,
    ) -> None:
        """`on_poll` is called during every wait, and may end it by raising."""
        self.repo, self.config, self.on_poll = repo, config, on_poll
        self._has_history = has_history
        self.store, self.pool = store or Store(repo), pool or Pool()
        self.sandbox = sandbox or Sandbox(repo, config)
        self.granted = inherited(config.checks.env)
        self._manifest_hash = lru_cache(maxsize=10_000)(self._hash_manifest)
        self._serial_lock = threading.Lock()

    def workspace(self, name: str) -> Workspace:
        return Workspace(self.store, name, has_history=self._has_history)

    @cached_property
    def without_history(self) -> "Environment":
        """An environment whose clones hold only one commit, and whose sandbox hides the git directory."""
        repo, settings = self.repo, self.config.sandbox
        hiding = self.config._with(sandbox=settings._with(hide=(*settings.hide, str(repo.common_dir))))
        # With private=True, the sandbox would mount the repository's objects again.
        sandbox = Sandbox(replace(repo, private=False), hiding, self.sandbox.hidden_files)
        return Environment(
            repo,
            self.config,
            store=self.store,
            pool=self.pool,
            sandbox=sandbox,
            on_poll=self.on_poll,
            has_history=False,
        )

    def relative_to_clone(self, path: str) -> str:
        """Strips the clone's folder from a path that an agent gave, whichever clone it worked in."""
        clones = f"{re.escape(str(self.repo.cache))}/[^/]+/tree/[^/]+/"
        return re.sub(f"^{clones}", "", path).removeprefix("./")

    @cached_property
    def secrets(self) -> str:
        return secrets_of(self.repo, self.config)

    def prepare(
        self, workspace: Workspace, commit: str, contract: Contract | None = None, *, for_checks: bool = False
    ) -> Result | None:
        """Check out the commit with its dependencies. Returns the result of `setup` if it failed, else None.

        Pass `for_checks` only if everything that will run in the clone is limited to `check_access`.
        """
        Job(workspace.folder / "job").stop()
        reach: Reach = "clone but dependencies" if for_checks else "clone"
        workspace.check_out(commit, contract, reach if self.sandbox.is_on else "anywhere")
        workspace.fill_submodules(commit)
        dependencies.copy_in(workspace, self.config.checks.copy_)
        key = self._dependency_key(commit)
        if workspace.note("installed") in ([key], [key, self.store.tree(commit)]):
            return None
        workspace.forget()
        workspace.set_note("installed", [])
        for path in workspace.note("kept"):
            if is_inside_without_links(
                workspace.tree, workspace.tree / path
            ) and path not in self.store.entries(commit):
                remove(workspace.tree / path)
        failure = self._install(workspace, commit)
        kept = [path for path in workspace.untracked() if not _PYTHON_CACHES.search(path)]
        workspace.set_note("kept", [path for path in kept if path not in self.config.checks.copy_])
        if failure is None:
            stale = [self.store.tree(commit)] if dependencies.installs_a_copy(workspace) else []
            workspace.set_note("installed", [key, *stale])
            workspace.restore_tracked(commit)
        return failure

    def _manifests_hash(self, commit: str) -> str:
        """A hash of the manifests that decide the dependencies, without their test settings."""
        entries = self.store.entries(commit)
        return digest(
            repr([(path, self._manifest_hash(path, entries[path])) for path in entries.where(is_manifest)])
        )

    def _hash_manifest(self, path: str, entry: Entry) -> str:
        return digest(repr(without_tests(path, self.store.text(entry))))

    def _dependency_key(self, commit: str) -> str:
        source = self.config.checks.setup or self._borrowed_state
        return digest(f"{source} {self._manifests_hash(commit)}{self._setup_files_version(commit)}")

    def _setup_files_version(self, commit: str) -> str:
        """A string that changes with any file that `setup` names, such as its script."""
        entries, versions = self.store.entries(commit), []
        for name in sorted(paths_named(self.config.checks.setup or "")):
            if name in entries and not is_manifest(name):
                versions.append(entries[name].blob)
            elif name.startswith("/") and os.path.isfile(name):
                versions.append(str(os.stat(name).st_mtime_ns))
        return "".join(versions)

    @cached_property
    def _user_commit(self) -> str:
        return self.repo.git.resolve("HEAD") or self.store.empty_commit

    @cached_property
    def _borrowable(self) -> list[str]:
        return dependencies.borrowable(self.repo.root, self.store.entries(self._user_commit))

    @cached_property
    def _borrowed_state(self) -> str:
        """A string that changes when the user installs or removes a package."""
        folders = [self.repo.root / folder for folder in self._borrowable]
        watched = [path for folder in folders for path in (folder, *folder.glob("lib/*/site-packages"))]
        return repr([(str(path), path.stat().st_mtime_ns) for path in watched])

    def _install(self, workspace: Workspace, commit: str) -> Result | None:
        if setup := self.config.checks.setup:
            result = self._set_up(workspace, setup)
            return None if result.passed else result
        if setup is None:
            for folder in self._borrowable:
                dependencies.copy_dependency_folder(workspace, folder)
            if self._manifests_hash(commit) != self._manifests_hash(self._user_commit):
                self._install_missing(workspace, commit)
        return None

    def _install_missing(self, workspace: Workspace, commit: str) -> None:
        """Install dependencies that the user's checkout lacks. A failure is left for the checks to report."""
        paths = self.store.entries(commit)
        stack = detect_stack(paths)
        if stack and stack.setup:
            self._set_up(workspace, stack.setup)
        elif stack and any((workspace.tree / name / "pyvenv.cfg").exists() for name in DEPENDENCY_FOLDERS):
            wanted = "-r requirements.txt" if "requirements.txt" in paths else "-e ."
            self._set_up(workspace, f"python -m pip install {wanted} || uv pip install {wanted}")

    def _set_up(self, workspace: Workspace, command: str) -> Result:
        env = new_variables(workspace, for_network(registries=True) | self.granted)
        return self._run(
            workspace, command, env | {"UV_COMPILE_BYTECODE": "1"}, Access(workspace.writable, network=True)
        )

    @property
    def checks_are_offline(self) -> bool:
        return self.sandbox.is_on and not self.config.checks.network

    def check_environment(self, workspace: Workspace) -> dict[str, str]:
        granted = (for_network() if self.config.checks.network else {}) | self.granted
        return new_variables(workspace, granted) | {"UV_NO_SYNC": "1"}

    def run_check(
        self,
        workspace: Workspace,
        command: str,
        env: Mapping[str, str],
        *,
        seconds: float | None,
        may_read_hidden: bool,
    ) -> Result:
        """Run a command that may read the installed dependencies, but not change them."""
        with self.check_lock():
            return self._run(
                workspace,
                command,
                env,
                self.check_access(workspace, may_read_hidden=may_read_hidden),
                seconds,
            )

    def check_lock(self) -> contextlib.AbstractContextManager[None]:
        """A context to hold while a check runs. If `checks.serial` is set, other checks wait for it."""
        serial = self.config.checks.serial
        return holding(self._serial_lock, self.on_poll) if serial else contextlib.nullcontext()

    def check_access(self, workspace: Workspace, *, may_read_hidden: bool) -> Access:
        """What a check may access: the dependencies are read-only, except for tools' caches inside them."""
        read_only = workspace.dependencies()
        caches = [
            folder / name for folder in read_only if folder.name == "node_modules" for name in _TOOL_CACHES
        ]
        for cache in caches:
            remove(cache)
            cache.mkdir()
        return Access(workspace.writable, self.config.checks.network, read_only, caches, may_read_hidden)

    def run_job(self, workspace: Workspace, command: str, spec: JobSpec) -> tuple[JobEnding, str]:
        """Run a command to its end. Returns how it ended, and its raw output."""
        job = Job(workspace.folder / "job")
        job.start(spec)
        try:
            ending = job.wait(self.on_poll)
        finally:
            job.stop()
        if ending is None:
            raise SignoffError(f"the process that watched `{command}` died; is the disk full?")
        return ending, job.output().replace(f"{workspace.tree}{os.sep}", "")

    def sandboxed_spec(
        self, workspace: Workspace, command: str, env: Mapping[str, str], access: Access, seconds: float
    ) -> JobSpec:
        """Returns the job spec that runs a shell command in the sandbox."""
        argv = self.sandbox.wrap(
            [_shell(), "-c", command], workspace.tree, access, needed_paths(env, words_of(command))
        )
        return JobSpec(argv, str(workspace.tree), env, seconds, self.secrets, self.sandbox.is_on)

    def _run(
        self,
        workspace: Workspace,
        command: str,
        env: Mapping[str, str],
        access: Access,
        seconds: float | None = None,
    ) -> Result:
        seconds = seconds or self.config.limits.check_seconds
        spec = self.sandboxed_spec(workspace, command, env, access, seconds)
        ending, output = self.run_job(workspace, command, spec)
        error = {
            "deadline": f"the command timed out after {seconds:g} s",
            "unstartable": f"the command never ran: {ending.detail}",
        }.get(ending.why, "")
        if ending.exit in (126, 127) and not error:
            error = f"the command never ran (exit code {ending.exit})"
        return Result(exit=ending.exit, output=strip_controls(output), seconds=ending.seconds, error=error)


def _shell() -> str:
    return "/bin/bash" if os.path.exists("/bin/bash") else "/bin/sh"
