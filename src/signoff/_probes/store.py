"""A run's result file, and the `.partial` log beside it that saves each reply until that file is written."""

import json
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from pydantic import ValidationError

from signoff._core.errors import SignoffError, UsageError
from signoff._core.model import explain
from signoff._host import locks
from signoff._host.folders import write_atomically
from signoff._probes.records import FORMAT, ProbeRun, Subject


def parse_run(text: str, name: str) -> ProbeRun:
    try:
        data = json.loads(text)
        if not isinstance(data, dict) or "probes" not in data:
            raise UsageError(f"{name} is not the file of a probe run")
        if isinstance(data.get("format"), int) and data["format"] > FORMAT:
            raise UsageError(f"{name} was written by a newer signoff")
        run = ProbeRun.model_validate(data)
    except ValidationError as error:
        raise UsageError(f"{name} is not the file of a probe run: {explain(error)}") from error
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{name} is not the file of a probe run: it is not JSON") from error
    exchange_ids = {exchange.id for dialogue in run.dialogues for exchange in dialogue.exchanges}
    if any(each.exchange not in exchange_ids for each in run.observations):
        raise UsageError(f"{name} scores replies that it does not hold")
    return run


class RunFile:
    """Stores replies by a hash of what was sent, so that nothing is asked twice."""

    def __init__(self, out: Path, inputs: str, subject: Subject) -> None:
        self.out, self._log = out, out.with_name(f"{out.name}.partial")
        self._identity = [inputs, subject.model_dump_json()]
        self.replies: dict[str, str] = {}
        self._keys_in_file: list[str] = []
        self._lock = threading.Lock()

    @contextmanager
    def opened(self, *, fresh: bool) -> Iterator[None]:
        if not self.out.parent.is_dir() or (self.out.exists() and not self.out.is_file()):
            raise UsageError(f"cannot write {self.out}: it must be a file in a folder that exists")
        lock = locks.acquire(self._log)
        if lock is None:
            raise SignoffError(f"another probe run is writing {self.out}")
        try:
            if fresh:
                self.out.unlink(missing_ok=True)
                self._log.write_bytes(b"")
            self._load()
            yield
        finally:
            if not self._log.stat().st_size:
                self._log.unlink()
            os.close(lock)

    def _load(self) -> None:
        if self.out.exists() and self.out.stat().st_size:
            run = parse_run(self.out.read_text(encoding="utf-8-sig", errors="replace"), str(self.out))
            self._require_same_run([run.inputs, run.subject.model_dump_json()])
            exchanges = (exchange for dialogue in run.dialogues for exchange in dialogue.exchanges)
            self.replies = {each.key: each.reply for each in exchanges if not each.fault} | run.judgements
            self._keys_in_file = list(self.replies)
        for row in self._log.read_bytes().splitlines():
            with suppress(ValueError, TypeError):  # A kill may have cut a row short.
                *identity, key, reply = json.loads(row)
                self._require_same_run(identity)
                self.replies[key] = reply

    def _require_same_run(self, identity: list[str]) -> None:
        if identity != self._identity:
            other = (
                "other inputs"
                if identity[:1] != self._identity[:1]
                else "another agent, or other settings of it"
            )
            raise UsageError(
                f"{self.out} holds a run with {other}; name another file, or pass --fresh to replace it"
            )

    def save_reply(self, key: str, reply: str) -> None:
        with self._lock, self._log.open("a", encoding="utf-8") as log:
            self.replies[key] = reply
            log.write("\n" + json.dumps([*self._identity, key, reply]))

    def finish(self, run: ProbeRun) -> None:
        # An unfinished run may have fewer replies than the file it replaces, so those are saved to the log.
        if run.stop != "done":
            for key in self._keys_in_file:
                self.save_reply(key, self.replies[key])
        write_atomically(self.out, run.model_dump_json(indent=1).encode() + b"\n")
        if run.stop == "done":
            self._log.write_bytes(b"")
