"""`ResearchContext`: the settings and services of one research run."""

import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from functools import cached_property

from signoff._core.code_size import tokens_of
from signoff._core.research_config import ResearchConfig
from signoff._host.measurer import Measurer
from signoff._host.slots import slot
from signoff._research.keep_rule import KeepSettings
from signoff._research.records import ResearchSpec, is_editable, programs_of, reads_clock, size_of
from signoff._research.sampler import JournalledSampler
from signoff._research.store import ResearchStore
from signoff._step.context import RunContext

BASELINE_SECONDS = "research baseline seconds"
"""The meta key for the duration of the baseline's slowest measurement."""
_MAX_SELF_TIMED_SECONDS = 600
_TIME_FACTOR, _EXTRA_SECONDS = 1.25, 5
"""A self-timed job's time limit is the baseline's duration times the factor, plus the extra seconds."""


@dataclass(frozen=True)
class ResearchContext:
    run: RunContext
    spec: ResearchSpec
    settings: ResearchConfig
    self_timed: bool
    """True if the job stops itself when its time is up, as autoresearch's does.

    Its time limit is then derived from how long the baseline took.
    """
    evaluation_lock: threading.Lock = field(default_factory=threading.Lock)
    """Held while an experiment is evaluated, so that only one is evaluated at a time."""

    @property
    def measures_side_by_side(self) -> bool:
        several = self.run.config.cluster or len(set(map(str, self.settings.devices))) > 1
        return self.run.jobs > 1 and bool(several)

    @cached_property
    def records(self) -> ResearchStore:
        return ResearchStore(self.run.journal)

    @cached_property
    def rule(self) -> KeepSettings:
        spec, settings, store = self.spec, self.settings, self.run.store
        scripts = map(store.entries(store.tip()).get, programs_of(spec.measure))
        timed = any(map(reads_clock, (spec.measure, *map(store.text, scripts))))
        return KeepSettings(
            spec.goal,
            spec.keep,
            settings.repeats,
            settings.min_gain,
            settings.line_cost,
            settings.max_loss,
            timed,
        )

    @property
    def seconds(self) -> float:
        """The time limit of one measurement."""
        longest = self.run.config.limits.check_seconds
        if self.settings.seconds or not self.self_timed:
            return self.settings.seconds or longest
        taken = self.run.journal.get_meta(BASELINE_SECONDS)
        return min(
            longest,
            _MAX_SELF_TIMED_SECONDS,
            round(float(taken) * _TIME_FACTOR + _EXTRA_SECONDS) if taken else _MAX_SELF_TIMED_SECONDS,
        )

    @property
    def measurer(self) -> Measurer:
        spec, environment = self.spec, self.run.runner.environment
        return Measurer(environment, "measure", spec.measure, spec.metric, self.seconds, self.settings.data)

    @property
    def holdout(self) -> Measurer:
        settings = self.settings
        assert settings.holdout
        return replace(
            self.measurer,
            workspace="holdout",
            command=settings.holdout,
            seconds=max(self.seconds, self.run.config.limits.check_seconds),
            data=(*settings.data, *settings.sealed),
            is_holdout=True,
        )

    @contextmanager
    def sampler(
        self,
        series: str,
        commits: Mapping[int, str],
        measurer: Measurer | None = None,
        *,
        replay: bool = False,
    ) -> Iterator[JournalledSampler]:
        """Yield a sampler with exclusive use of one device. With `replay`, it only reads the journal."""
        run, measurer = self.run, measurer or self.measurer
        devices = list(map(str, self.settings.devices))
        device_slot = slot(devices, lambda: run.monitor.stage("waiting for another measurement"))
        on_worker = run.config.cluster and not measurer.is_holdout
        with nullcontext() if replay or on_worker else device_slot as device:
            yield JournalledSampler(run, measurer, series, commits, device)

    def may_edit(self, path: str) -> bool:
        commands = filter(None, (self.spec.measure, self.settings.holdout, *self.settings.guard))
        return is_editable(path, self.spec.edit, list(commands))

    def editable_files(self, commit: str) -> dict[str, str]:
        store = self.run.store
        return {
            path: store.text(entry) for path, entry in store.entries(commit).items() if self.may_edit(path)
        }

    def size(self, commit: str) -> tuple[int, int]:
        """The number of lines and of tokens in all editable files."""
        files = self.editable_files(commit)
        return sum(map(size_of, files.values())), sum(len(tokens_of(*file)) for file in files.items())

    def kept_commits(self) -> dict[int, str]:
        return {e.number: e.commit for e in self.records.experiments() if e.status == "keep"}
