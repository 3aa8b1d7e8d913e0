"""Measures one commit once. The result is a number, or the reason why there is none."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from signoff._core.files import is_code
from signoff._core.text import clip, one_line, strip_controls, summarize_list
from signoff._host.environment import Environment
from signoff._host.jobs import JobEnding
from signoff._host.measure_sandbox import rewritten, run_measure
from signoff._host.metric import read_metric
from signoff._host.workspace import Workspace

_MAX_OUTPUT = 4000
_TRUNCATION_MARK = "\n[output left out]\n"

SEED = "SIGNOFF_SEED"


class Sample(NamedTuple):
    """One run of the measure command. It has either a `value` or, in `trouble`, an error message."""

    value: float | None
    trouble: str
    output: str
    seconds: float
    memory_gb: float


@dataclass(frozen=True)
class Measurer:
    environment: Environment
    workspace: str
    command: str
    metric: str
    seconds: float
    data: Sequence[str]
    is_holdout: bool = False
    """True for the holdout's measurer, which may read the paths in `research.sealed`."""

    def measure(self, commit: str, seed: int, device: str | None) -> Sample:
        """Take one measurement. Threads may call this at the same time: each gets its own clone."""
        with self.environment.pool.reserve(self.workspace) as name:
            return self._read_in(self.environment.workspace(name), commit, seed, device)

    def _read_in(self, workspace: Workspace, commit: str, seed: int, device: str | None) -> Sample:
        if failure := self.environment.prepare(workspace, commit):
            return Sample(None, failure.error, clip(failure.output, _MAX_OUTPUT), 0, 0)
        variables = {SEED: str(seed)}
        if device is not None:
            variables |= {"SIGNOFF_DEVICE": device, "CUDA_VISIBLE_DEVICES": device}
        ending, output = run_measure(
            self.environment,
            workspace,
            self.command,
            variables,
            seconds=self.seconds,
            data=self.data,
            may_read_hidden=self.is_holdout,
        )
        memory = ending.peak / 2**30
        with contextlib.suppress(ValueError):
            memory = read_metric(output, "peak_vram_mb") / 1024
        try:
            self._require_valid_run(ending, output, [path for path in rewritten(workspace) if is_code(path)])
            return Sample(read_metric(output, self.metric), "", "", ending.seconds, memory)
        except ValueError as error:
            return Sample(None, str(error), clip(strip_controls(output), _MAX_OUTPUT), ending.seconds, memory)

    def _require_valid_run(self, ending: JobEnding, output: str, rewritten: list[str]) -> None:
        if ending.why == "deadline" or ending.seconds > self.seconds:
            raise ValueError(f"it ran over the time budget of {self.seconds:g} s")
        if ending.exit:
            last = one_line(output.rstrip().rpartition("\n")[2], 100)
            raise ValueError(f"it ended with exit code {ending.exit}{f' after `{last}`' if last else ''}")
        if rewritten:
            raise ValueError(f"it rewrote {summarize_list(rewritten)} while it ran")
        if _TRUNCATION_MARK in output:
            raise ValueError("it printed more than 12 MB, so not all of it could be read")
