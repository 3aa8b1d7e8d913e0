"""What is judged, against which base and under which settings. The checkout and its `.git` are only read."""

import os
import shutil
from collections.abc import Iterable
from dataclasses import replace

from signoff._core.config import FILE_NAME, Config, parse_config
from signoff._core.errors import UsageError
from signoff._core.linters import find_linters
from signoff._core.text import digest
from signoff._host.environment import Environment
from signoff._host.repo import Repo, cache_root
from signoff._host.store import Store
from signoff._step.project_state import read_config

_ABOUT_THIS_MACHINE = ("agents", "roles", "sandbox", "limits")
_USUAL_BRANCHES = ("main", "master", "trunk", "develop")


def with_own_state(repo: Repo) -> Repo:
    if repo.private:
        raise UsageError(f"{repo.root} is not a git repository, so there is no base to compare with")
    state = cache_root() / f"check-{digest(str(repo.git_dir))[:12]}"
    return replace(repo, branch="signoff/check", state_elsewhere=state)


def _commit(repo: Repo, names: Iterable[str], what: str) -> str:
    if found := next(filter(None, map(repo.git.resolve, names)), None):
        return found
    hint = "; for a range, write `NEW --base OLD`" if ".." in what else _shallow_hint(repo)
    raise UsageError(f"there is no commit {what!r}{hint}")


def _usual_base(repo: Repo) -> str:
    names = [
        "refs/remotes/origin/HEAD",
        *(f"{at}{name}" for name in _USUAL_BRANCHES for at in ("", "origin/")),
    ]
    branches = repo.git("for-each-ref", "--count=2", "--format=%(refname)", "refs/heads").split()
    if len(branches) < 2:
        return _commit(repo, [*names, *branches], "HEAD")
    if not (found := next(filter(None, map(repo.git.resolve, names)), None)):
        raise UsageError("there is no branch main or master to compare with; name one with --base")
    return found


def _shallow_hint(repo: Repo) -> str:
    is_shallow = (repo.common_dir / "shallow").exists()
    return "; this clone is shallow, and `git fetch --unshallow` gets the rest" * is_shallow


def commits_of(store: Store, revision: str | None, base: str | None) -> tuple[str, str]:
    """Returns where the work left the base, as in a pull request, and the candidate."""
    repo, base = store.repo, base or os.environ.get("GITHUB_BASE_REF")
    tip = _commit(repo, [revision or "HEAD"], revision or "HEAD")
    target = _commit(repo, [base, f"origin/{base}"], base) if base else _usual_base(repo)
    if not (start := repo.git.output_or_none("merge-base", target, tip)):
        raise UsageError(f"{revision or 'HEAD'} and its base share no history" + _shallow_hint(repo))
    if revision and start == tip and not base:
        start = repo.git.resolve(f"{tip}^") or start  # It is on the usual base, so that one commit is meant.
    store.fetch_missing(start, tip)
    return start, tip if revision else store.commit(_uncommitted(store), [tip])


def _uncommitted(store: Store) -> str:
    """The tree of the checkout's files, with new ones that are not ignored."""
    repo, index = store.repo, store.repo.state / "index"
    (excludes := repo.state / "excludes").write_bytes(store.git_settings.excludes)
    git = store.git_for(repo.root, index, f"core.excludesFile={excludes}", "core.splitIndex=false")
    index.unlink(missing_ok=True)
    for file in (*repo.git_dir.glob("index"), *repo.git_dir.glob("sharedindex.*")):
        shutil.copy2(file, index if file.name == "index" else store.directory)
    assumed = [row[2:] for row in git.fields("ls-files", "-v", "-z") if row[0].islower()]
    git("update-index", "--no-assume-unchanged", "-z", "--stdin", stdin=_listed(assumed))
    others = git.fields("ls-files", "--others", "--exclude-standard", "-z")
    nested = [f":(exclude,literal){path}" for path in others if path.endswith("/")]  # Other repositories.
    git("add", "--all", "--pathspec-from-file=-", "--pathspec-file-nul", stdin=_listed([".", *nested]))
    if not repo.git("ls-files", "--", FILE_NAME):  # Local settings are no part of the work.
        git("update-index", "--force-remove", "--", FILE_NAME)
    return git("write-tree")


def _listed(paths: Iterable[str]) -> bytes:
    return b"".join(os.fsencode(path) + b"\0" for path in paths)


def settings_for(store: Store, base: str, *, is_committed: bool) -> tuple[Config, list[str]]:
    """The base's settings, and notes for the user on what was not used.

    Where the base has none, a file that is not in git counts for commits. The author of uncommitted work
    could have written it, so there it only says which agents and sandbox this machine has.
    """
    repo = store.repo
    if entry := store.entries(base).get(FILE_NAME):
        return parse_config(store.text(entry).removeprefix("\ufeff")), []
    local = Config() if repo.git("ls-files", "--", FILE_NAME) else read_config(repo.root / FILE_NAME)
    if is_committed:
        return local, []
    is_ignored = local.checks != Config().checks or local.services
    notes = [f"{FILE_NAME} is not committed at the base, so its checks were not used"] * bool(is_ignored)
    return Config()._with(**{name: getattr(local, name) for name in _ABOUT_THIS_MACHINE}), notes


def with_found_linters(environment: Environment, base: str) -> Config:
    """Settings that name no linter or formatter get those that the base uses."""
    config, store = environment.config, environment.store
    entries, folders = store.entries(base), [stack.path for stack in environment.stacks(base)]
    found = find_linters(entries.keys(), lambda path: store.text(entries.get(path)), folders)._asdict()
    missing = {
        key: tuple(commands) for key, commands in found.items() if key not in config.checks.model_fields_set
    }
    return config._with(checks=config.checks._with(**missing))
