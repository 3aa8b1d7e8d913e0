"""Measurements that outlive a kill.

Each has a place in a series, and is journalled as it ends. A decision that is made again reads the same
values, so a kill gives no candidate a second draw; one that was cut short is repeated with the same seed.
"""

import secrets
from collections.abc import Mapping

from signoff._agents.remote import Measurement
from signoff._core.text import digest
from signoff._host.measurer import Measurer, Sample
from signoff._research.store import ResearchStore
from signoff._step.context import RunContext

_SALT = "seed salt"


class Crash(Exception):
    def __init__(self, version: int, sample: Sample) -> None:
        super().__init__(sample.trouble)
        self.version, self.output = version, sample.output


class JournalledSampler:
    def __init__(
        self,
        run: RunContext,
        measurer: Measurer,
        series: str,
        commits: Mapping[int, str],
        device: str | None,
    ) -> None:
        self._run, self._measurer, self._records = run, measurer, ResearchStore(run.journal)
        self._series, self._commits, self._device = series, commits, device
        self.taken: list[tuple[int, Sample]] = []
        if not run.journal.get_meta(_SALT):
            run.journal.set_meta(_SALT, secrets.token_hex(16))

    def one(self, version: int) -> float:
        seed = self._seed()
        self._ask_a_worker([version], seed)
        return self._value(version, seed)

    def pair(self, first: int, second: int) -> tuple[float, float]:
        place, seed = len(self.taken), self._seed()
        half = self._records.sample(self._series, place)
        if half and not half.trouble and not self._records.sample(self._series, place + 1):
            # Hours may lie between the halves of a pair that a kill parted, so both are measured anew.
            self._records.set_aside(self._series, place)
        self._ask_a_worker([first, second], seed)
        return self._value(first, seed), self._value(second, seed)

    def peak(self, version: int) -> float:
        return max((sample.memory_gb for whose, sample in self.taken if whose == version), default=0.0)

    def _seed(self) -> int:
        """No agent can foresee it, and it fits any library's 32-bit seed."""
        return (
            int(digest(f"{self._run.journal.get_meta(_SALT)} {self._series} {len(self.taken)}"), 16) % 10**9
        )

    def _stage(self, version: int) -> str:
        return f"measurement {len(self.taken) + 1}, of {f'e{version}' if version else 'the baseline'}"

    def _ask_a_worker(self, versions: list[int], seed: int) -> None:
        """In a cluster, put the next readings in the journal. A pair is one job, so it shares a machine."""
        workers, measurer, place = self._run.roles.caller.workers, self._measurer, len(self.taken)
        if workers is None or measurer.sealed or self._records.sample(self._series, place):
            return
        measurement = Measurement(
            commits=tuple(self._commits[version] for version in versions),
            seed=seed,
            command=measurer.command,
            metric=measurer.metric,
            seconds=measurer.seconds,
            data=tuple(measurer.data),
        )
        key, labels = f"{self._series} {place}", self._run.config.research.labels
        samples, where = workers.measure(key, self._stage(versions[0]), measurement, labels)
        with self._run.journal.transaction():
            for at, (version, sample) in enumerate(zip(versions, samples, strict=False), place):
                self._records.add_sample(
                    sample, series=self._series, place=at, experiment=version, seed=seed, device=where
                )

    def _value(self, version: int, seed: int) -> float:
        place = len(self.taken)
        sample = self._records.sample(self._series, place)
        if sample is None:
            self._run.monitor.stage(self._stage(version))
            sample = self._measurer.read(self._commits[version], seed, self._device)
            self._records.add_sample(
                sample, series=self._series, place=place, experiment=version, seed=seed, device=self._device
            )
        self.taken.append((version, sample))
        if sample.value is None:
            raise Crash(version, sample)
        return sample.value

    def forget(self) -> None:
        """Let a later run measure this series anew."""
        for place in range(len(self.taken)):
            self._records.set_aside(self._series, place)
