"""A worker's result as one zip file. The coordinator trusts nothing in it.

Changed files come as paths and contents, from which the coordinator makes the git objects itself. A git pack
could expand to any size, or point at an object that the worker never had, such as a hidden check.
"""

import io
import math
import os
import re
import shutil
import tempfile
import time
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import quote, unquote_to_bytes

from pydantic import ValidationError

from signoff._agents.session import MAX_REPLY
from signoff._cluster.messages import MAX_FILES, MAX_RESULT_BYTES, FileChange, JobResult
from signoff._core.model import explain
from signoff._core.text import clip, one_line, strip_controls
from signoff._host.git import GitError
from signoff._host.measurer import Sample
from signoff._host.store import LINK, Entry, Store
from signoff._journal.calls import Reply

_LOG = re.compile(r"log/((?:\w[\w.-]{0,99}/){0,3}\w[\w.-]{0,99})", re.ASCII)
_CONTROL_FILES = ("lock", "child", "result", "stop", "stdin")
"""The job runner's files are never sent: the coordinator would take a process id in them for a local one."""
_MAX_LOG_BYTES, _MAX_JSON_BYTES = 96 << 20, 32 << 20
MAX_CHANGED = MAX_RESULT_BYTES - _MAX_LOG_BYTES - _MAX_JSON_BYTES
_MAX_LOG_FILES = 10_000
_MAX_RETRY_SECONDS = 8 * 86_400


class BadResult(Exception):
    pass


class _BoundedReader(io.BufferedReader):
    """Limits the size of one read. zipfile loads its whole index before the entries can be counted."""

    def read(self, size: int | None = -1) -> bytes:
        if size and size > _MAX_JSON_BYTES:
            raise BadResult("it is too large")
        return super().read(size)


def _log_name(member: str) -> str | None:
    found = _LOG.fullmatch(member)
    top, inside, _ = found[1].lower().partition("/") if found else ("", "", "")
    return (
        found[1] if found and top not in _CONTROL_FILES and not (inside and top.startswith("std")) else None
    )


def changes_between(store: Store, commit: str, tree: str) -> dict[FileChange, bytes]:
    """Returns each changed file with its content. Raises ValueError if they are too many or large to send."""
    edits = store.edits(commit, tree)
    blobs = [edit.new.blob for edit in edits if edit.new]
    if len(edits) > MAX_FILES or sum(store.sizes(blobs)) > MAX_CHANGED:
        most = f"{MAX_FILES:,} files or {MAX_CHANGED >> 20} MB"
        raise ValueError(f"it changed more than {most}, which is more than a worker sends back")
    listed = "".join(f"{blob}\n" for blob in blobs).encode()
    stream = io.BytesIO(store.git.raw("cat-file", "--batch=%(objectsize)", stdin=listed))
    return {
        FileChange(path=quote(os.fsencode(edit.path)), mode=edit.new and edit.new.mode): (
            stream.read(int(stream.readline()) + 1)[:-1] if edit.new else b""
        )
        for edit in edits
    }


def write(path: Path, answer: JobResult, contents: Iterable[bytes] = (), logs: Path | None = None) -> None:
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("answer.json", answer.model_dump_json())
        for number, content in enumerate(contents):
            archive.writestr(f"file/{number}", content)
        found = {f"log/{file.relative_to(logs)}": file for file in logs.rglob("*")} if logs else {}
        room = _MAX_LOG_BYTES
        for name in sorted(filter(_log_name, found), key=lambda name: (name.endswith(".png"), name))[
            :_MAX_LOG_FILES
        ]:
            file = found[name]
            if file.is_file() and not file.is_symlink() and file.stat().st_size <= room:
                room -= file.stat().st_size
                archive.writestr(name, file.read_bytes())


@contextmanager
def opened(path: Path) -> Iterator[tuple[JobResult, zipfile.ZipFile]]:
    """Open a result. Raises BadResult for anything wrong with the file, also inside the `with` block."""
    try:
        with _BoundedReader(io.FileIO(path)) as raw, zipfile.ZipFile(raw) as archive:
            members = archive.infolist()
            if (
                len(members) > MAX_FILES + _MAX_LOG_FILES + 1
                or sum(member.file_size for member in members) > MAX_RESULT_BYTES
                or archive.getinfo("answer.json").file_size > _MAX_JSON_BYTES
            ):
                raise BadResult("it is too large")
            # Only this compression method is unpacked a piece at a time.
            if any(member.compress_type != zipfile.ZIP_DEFLATED for member in members):
                raise BadResult("it is packed in an unknown way")
            with archive.open("answer.json") as file:
                answer = JobResult.model_validate_json(file.read(_MAX_JSON_BYTES))
            yield answer, archive
    except ValidationError as error:
        raise BadResult(one_line(explain(error))) from error
    except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, RuntimeError, ValueError) as error:
        raise BadResult(one_line(str(error))) from error


def _extract(archive: zipfile.ZipFile, member: str, target: Path) -> None:
    with archive.open(member) as source, target.open("wb") as file:
        shutil.copyfileobj(source, file)


def keep_logs(archive: zipfile.ZipFile, folder: Path) -> None:
    for member in set(archive.namelist()):
        if name := _log_name(member):
            try:
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                _extract(archive, member, folder / name)
            except (FileExistsError, IsADirectoryError, NotADirectoryError) as error:
                raise BadResult(f"its log {name} is both a file and a folder") from error


def rebuilt_tree(store: Store, commit: str, answer: JobResult, archive: zipfile.ZipFile) -> str:
    """Returns the commit's tree with the result's changes. It must be the tree that the worker names."""
    paths = [os.fsdecode(unquote_to_bytes(change.path)) for change in answer.changes]
    for path in paths:
        if "\0" in path or {"", ".", "..", ".git"} & set(path.lower().split("/")):
            raise BadResult(f"it holds the path {one_line(path, 80)!r}")
    with tempfile.TemporaryDirectory(dir=store.directory) as folder:
        written = [number for number, change in enumerate(answer.changes) if change.mode]
        for number in written:
            _extract(archive, f"file/{number}", Path(folder, str(number)))
        listed = os.fsencode("".join(f"{Path(folder).name}/{number}\n" for number in written))
        blobs = iter(store.git("hash-object", "-w", "--no-filters", "--stdin-paths", stdin=listed).split())
    entries = [Entry(change.mode, next(blobs)) if change.mode else None for change in answer.changes]
    try:
        changed = store.with_changes(commit, dict(zip(paths, entries, strict=True)))
    except GitError as error:
        raise BadResult(one_line(str(error))) from error
    if answer.reply is None or store.tree(changed) != answer.reply.tree:
        raise BadResult("its files do not make up the tree that it names")
    # A worker has none of the user's git filters, so it would send in clear text what they encrypt.
    written_files = {
        path: entry for path, entry in zip(paths, entries, strict=True) if entry and entry.mode != LINK
    }
    return store.tree(
        store.with_changes(changed, {p: store.as_added(p, e) for p, e in written_files.items()})
    )


def validated_reply(answer: JobResult, agent: str, tree: str | None) -> Reply:
    """Returns the worker's reply, cut down to the fields and the sizes that a local call could give."""
    if (reply := answer.reply) is None:
        raise BadResult("it holds no reply")
    usage, fault = reply.usage, reply.fault
    if not all(0 <= amount < 1e12 for amount in (usage.tokens_in, usage.tokens_out, usage.usd or 0)):
        raise BadResult("its cost is no amount")
    if fault:
        soon = fault.retry_at and 0 < fault.retry_at - time.time() < _MAX_RETRY_SECONDS
        fault = fault._with(message=one_line(fault.message, 1000), retry_at=fault.retry_at if soon else None)
    if desktop := reply.desktop:
        if not re.fullmatch(r"[0-9a-f]{64}", desktop.log):
            raise BadResult("its action log has no hash")
        foreign = tuple(one_line(path, 500) for path in desktop.foreign[:100])
        desktop = desktop._with(problem=strip_controls(clip(desktop.problem, 2000)), foreign=foreign)
    return Reply(
        agent=agent,
        text=strip_controls(clip(reply.text, MAX_REPLY)),
        fault=fault,
        usage=usage,
        tree=tree,
        moved_refs=reply.moved_refs,
        left_out=tuple(one_line(text) for text in reply.left_out[:100]),
        desktop=desktop,
        worker=answer.worker,
        unconfined=reply.unconfined,
    )


def validated_samples(answer: JobResult, wanted: int) -> list[Sample]:
    """Returns the worker's samples, validated and clipped. They may end early only with a failed one."""
    readings = answer.readings[:wanted]
    if not readings or (len(readings) < wanted and readings[-1].value is not None):
        raise BadResult("a measurement is missing")
    for value, error, _, seconds, memory in readings:
        if (value is None) != bool(error) or not all(map(math.isfinite, (value or 0, seconds, memory))):
            raise BadResult("a measurement is no number")
    return [
        r._replace(trouble=one_line(r.trouble, 500), output=strip_controls(clip(r.output, 5000)))
        for r in readings
    ]
