"""Writes a clone's disposable `.git`, with which `add`, `status` and `describe` act as for the user."""

import re
import shutil
from pathlib import Path

from signoff._host.store import Store

_REWRITTEN = ("index", "shallow", "packed-refs", "info/exclude", "objects/info/alternates", "refs/heads/work")


def write_git_directory(
    store: Store, directory: Path, commit: str, index: Path, excludes: bytes, *, has_history: bool
) -> None:
    """Create the directory, or update an untouched one to this commit."""
    if not directory.exists():
        _create(store, directory)
    for name in _REWRITTEN:
        (directory / name).unlink(missing_ok=True)
    for file in (directory / "objects/pack").iterdir():
        file.unlink()
    (directory / "info/exclude").write_bytes(excludes + (store.directory / "info/exclude").read_bytes())
    shutil.copy2(index, directory)
    if has_history:
        shutil.copy(store.directory / "objects/info/alternates", directory / "objects/info")
        store.share_history(directory)
        pack, tags = store.own_objects(commit), store.tags
    else:
        # The one commit gets the nearest tag's name, for builds that take their version from git.
        nearest = store.tags and store.repo.git.output_or_none(
            "describe", "--tags", "--abbrev=0", store.tip()
        )
        commit = store.commit(store.tree(commit), [])
        pack, tags = store.all_objects(commit), f"{commit} refs/tags/{nearest}" if nearest else ""
    for name, data in pack.items():
        (directory / "objects/pack" / name).write_bytes(data)
    if tags:
        (directory / "packed-refs").write_text(f"{tags}\n", errors="surrogateescape")
    (directory / "refs/heads/work").write_text(f"{commit}\n")


def _create(store: Store, directory: Path) -> None:
    for folder in ("objects/info", "objects/pack", "refs/heads", "info"):
        (directory / folder).mkdir(parents=True)
    settings = {
        "core.repositoryformatversion": "1",
        "core.attributesFile": ".git/attributes",
        "extensions.objectformat": store.object_format,
        "user.name": "agent",
        "user.email": "agent@localhost",
        **store.git_settings.for_clones,
    }
    (directory / "config").write_text("".join(map(_config_entry, settings.items())), errors="surrogateescape")
    (directory / "HEAD").write_text("ref: refs/heads/work\n")
    (directory / "attributes").write_bytes(store.git_settings.attributes)
    (directory / "info/attributes").write_bytes(store.git_settings.overriding_attributes)


def _config_entry(setting: tuple[str, str]) -> str:
    key, value = setting
    section, _, rest = key.partition(".")
    subsection, _, name = rest.rpartition(".")
    header = f"{section} {_quoted(subsection)}" if subsection else section
    return f"[{header}]\n\t{name} = {_quoted(value)}\n"


def _quoted(text: str) -> str:
    return '"' + re.sub(r'["\\]', r"\\\g<0>", text).replace("\n", "\\n") + '"'
