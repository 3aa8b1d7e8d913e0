"""The coordinator's files for each open job: the request that a worker downloads, and the result it uploads.

A job's folder holds the request as `order`, and the result as `answer`. The job is open while `order` exists.
"""

import json
import os
import re
import secrets
import socket
import tempfile
import threading
import zipfile
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from pathlib import Path

from signoff._cluster.messages import MAX_RESULT_BYTES, PIECE_BYTES, VERSION, JobRequest, Source
from signoff._core.text import digest
from signoff._host.environment import Environment
from signoff._host.folders import remove, write_atomically
from signoff._host.git import Git

_MAX_KNOWN_COMMITS = 200


def _pack(git: Git, wanted: Sequence[str], known: Sequence[str], target: Path) -> None:
    revisions = "".join([*(f"{name}\n" for name in wanted), *(f"^{name}\n" for name in known)])
    with tempfile.TemporaryDirectory(dir=target.parent) as folder:
        flags = ("--revs", "--quiet", "--delta-base-offset")
        name = git("pack-objects", *flags, f"{folder}/p", stdin=revisions.encode())
        os.replace(f"{folder}/p-{name}.pack", target)


def read_request(folder: Path) -> JobRequest:
    with zipfile.ZipFile(folder / "order") as archive:
        return JobRequest.model_validate_json(archive.read("order.json"))


class JobFiles:
    def __init__(self, environment: Environment) -> None:
        self._environment, self.folder = environment, environment.repo.state / "cluster"
        self._packer = ThreadPoolExecutor(2)
        self._packing: dict[Path, Future[None]] = {}
        self._lock = threading.Lock()
        # Projects get a random id, since containers can have the same path and host name.
        if not (id_file := environment.repo.state_root / "cluster-id").exists():
            write_atomically(id_file, secrets.token_hex(16).encode())
        self._project = id_file.read_text()

    def source(self, board: str) -> Source:
        repo, store = self._environment.repo, self._environment.store
        shallow, repo_excludes = (
            path.read_bytes() if path.exists() else b""
            for path in (repo.common_dir / "shallow", repo.common_dir / "info/exclude")
        )
        return Source(
            project=digest(f"{self._project} {repo.common_dir} {store.object_format} {shallow!r}"),
            board=board,
            object_format=store.object_format,
            tip=repo.tip() or repo.git.resolve("HEAD"),
            shallow=shallow.decode(),
            excludes=(store.git_settings.excludes + b"\n" + repo_excludes).decode("latin-1"),
        )

    def put(self, job: str, request: JobRequest, commits: Sequence[str]) -> None:
        """Write a job's request, with a pack of the objects that `commits` add to the shared history."""
        folder = self.folder / job
        folder.mkdir(parents=True)
        with zipfile.ZipFile(folder / "order.new", "w") as archive:
            archive.writestr("order.json", request.model_dump_json(), zipfile.ZIP_DEFLATED)
            if private := [commit for commit in commits if commit != request.source.tip]:
                _pack(
                    self._environment.store.git,
                    private,
                    list(filter(None, [request.source.tip])),
                    folder / "pack",
                )
                archive.write(folder / "pack", "pack")
                (folder / "pack").unlink()
        (folder / "order.new").replace(folder / "order")

    def _open_job_folder(self, job: str) -> Path:
        if not re.fullmatch(r"[\w-]+", job) or not (self.folder / job / "order").exists():
            raise ValueError("the job is over")
        return self.folder / job

    def piece(self, job: str, name: str, known: list[str], offset: int) -> bytes | None:
        """Returns a piece of the named file from `offset`, or None while the file is being built.

        A worker can say which commits it has (`known`), but can never choose which it gets.
        """
        folder = self._open_job_folder(job)
        if name == "version":
            return VERSION.encode()
        if name == "sealed":
            return json.dumps(self._paths_to_hide() if known == [socket.gethostname()] else []).encode()[
                offset:
            ]
        path = self._history(folder, known) if name == "history" else folder / "order"
        if path is None:
            return None
        with path.open("rb") as file:
            file.seek(offset)
            return file.read(PIECE_BYTES)

    def _paths_to_hide(self) -> list[str]:
        """Returns the paths that a worker on the coordinator's machine must hide from its agents."""
        return [*map(str, self._environment.sandbox.hidden()), str(self._environment.repo.common_dir)]

    def _history(self, folder: Path, known: list[str]) -> Path | None:
        known = [name for name in known[:_MAX_KNOWN_COMMITS] if re.fullmatch(r"[0-9a-f]{40,64}", name)]
        path = folder / f"history-{digest(' '.join(known))[:16]}"
        with self._lock:
            if path.exists():
                return path
            if folder not in self._packing:
                self._packing[folder] = self._packer.submit(self._pack_history, path, known)
            packing = self._packing[folder]
        if wait([packing], timeout=0.5).done:
            self._packing.pop(folder, None)
            packing.result()
        return path if path.exists() else None

    def _pack_history(self, path: Path, known: list[str]) -> None:
        for older in path.parent.glob("history-*"):
            older.unlink()
        git, listed = self._environment.repo.git, "".join(f"{name}\n" for name in known).encode()
        found = git("cat-file", "--batch-check=%(objectname) %(objecttype)", stdin=listed).splitlines()
        shared = [row.split()[0] for row in found if row.endswith(" commit")]
        _pack(git, list(filter(None, [read_request(path.parent).source.tip])), shared, path)

    def store_piece(self, job: str, offset: int, piece: bytes) -> None:
        """Store a piece of a job's result. One shorter than PIECE is the last. Any may come twice."""
        with self._lock:
            folder = self._open_job_folder(job)
            if (folder / "answer").exists():
                return
            if not 0 <= offset <= 2 * MAX_RESULT_BYTES - len(piece):
                raise ValueError("the answer is too large")
            with open(os.open(folder / "answer.new", os.O_WRONLY | os.O_CREAT, 0o600), "wb") as file:
                file.seek(offset)
                file.write(piece)
                if len(piece) < PIECE_BYTES:
                    file.truncate()
            if len(piece) < PIECE_BYTES:
                (folder / "answer.new").replace(folder / "answer")

    def close_job(self, job: str) -> None:
        """Close the job to uploads and downloads. Its empty folder remains until Temporal has been told."""
        folder = self.folder / job
        with self._lock:
            (folder / "order").unlink(missing_ok=True)
            packing = self._packing.pop(folder, None)
            if packing is None or packing.done():
                for path in folder.glob("*"):
                    remove(path)

    def close(self) -> None:
        self._packer.shutdown(cancel_futures=True)
