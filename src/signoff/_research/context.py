"""Everything that one research run works with."""

import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from functools import cached_property

from signoff._core.code_size import tokens_of
from signoff._core.research_config import ResearchConfig
from signoff._host.measurer import Instrument
from signoff._host.slots import slot
from signoff._research.keep_rule import Rule
from signoff._research.records import Study, is_editable, programs_of, reads_clock, size_of
from signoff._research.sampler import JournalledScales
from signoff._research.store import Notebook
from signoff._step.context import Workshop

BASELINE_SECONDS = "research baseline seconds"
_LONGEST = 600
_SLACK, _GRACE = 1.25, 5


@dataclass(frozen=True)
class Lab:
    shop: Workshop
    study: Study
    settings: ResearchConfig
    self_timed: bool
    """The job stops itself when its time is up, as autoresearch's does, so the baseline shows its budget."""
    court: threading.Lock = field(default_factory=threading.Lock)
    """Held by the one experiment that is being judged."""

    @property
    def measures_side_by_side(self) -> bool:
        several = self.shop.config.cluster or len(set(map(str, self.settings.devices))) > 1
        return self.shop.jobs > 1 and bool(several)

    @cached_property
    def notebook(self) -> Notebook:
        return Notebook(self.shop.journal)

    @cached_property
    def rule(self) -> Rule:
        study, given, store = self.study, self.settings, self.shop.store
        scripts = map(store.entries(store.tip()).get, programs_of(study.measure))
        timed = any(map(reads_clock, (study.measure, *map(store.text, scripts))))
        return Rule(
            study.goal, study.keep, given.repeats, given.min_gain, given.line_cost, given.max_loss, timed
        )

    @property
    def seconds(self) -> float:
        longest = self.shop.config.limits.check_seconds
        if self.settings.seconds or not self.self_timed:
            return self.settings.seconds or longest
        taken = self.shop.journal.recall(BASELINE_SECONDS)
        return min(longest, _LONGEST, round(float(taken) * _SLACK + _GRACE) if taken else _LONGEST)

    @property
    def instrument(self) -> Instrument:
        study, site = self.study, self.shop.bench.site
        return Instrument(site, "measure", study.measure, study.metric, self.seconds, self.settings.data)

    @property
    def holdout(self) -> Instrument:
        given = self.settings
        assert given.holdout
        return replace(
            self.instrument,
            workspace="holdout",
            command=given.holdout,
            seconds=max(self.seconds, self.shop.config.limits.check_seconds),
            data=(*given.data, *given.sealed),
            sealed=True,
        )

    @contextmanager
    def scales(
        self,
        series: str,
        commits: Mapping[int, str],
        instrument: Instrument | None = None,
        *,
        replay: bool = False,
    ) -> Iterator[JournalledScales]:
        """Scales on one device, which nothing else uses meanwhile. A `replay` only reads the journal."""
        shop, instrument = self.shop, instrument or self.instrument
        devices = list(map(str, self.settings.devices))
        free = slot(devices, lambda: shop.pulse.stage("waiting for another measurement"))
        elsewhere = shop.config.cluster and not instrument.sealed
        with nullcontext() if replay or elsewhere else free as device:
            yield JournalledScales(shop, instrument, series, commits, device)

    def may_edit(self, path: str) -> bool:
        commands = filter(None, (self.study.measure, self.settings.holdout, *self.settings.guard))
        return is_editable(path, self.study.edit, list(commands))

    def editable_files(self, commit: str) -> dict[str, str]:
        store = self.shop.store
        return {
            path: store.text(entry) for path, entry in store.entries(commit).items() if self.may_edit(path)
        }

    def size(self, commit: str) -> tuple[int, int]:
        """The lines and the tokens of all that may be edited."""
        files = self.editable_files(commit)
        return sum(map(size_of, files.values())), sum(len(tokens_of(*file)) for file in files.items())

    def kept_commits(self) -> dict[int, str]:
        return {e.number: e.commit for e in self.notebook.experiments() if e.status == "keep"}
