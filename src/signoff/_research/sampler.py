"""Measurements that outlive a kill.

Each has a place in a series, and is journalled as it ends. A decision that is made again reads the same
values, so a kill gives no candidate a second draw; one that was cut short is repeated with the same seed.
"""

import secrets
from collections.abc import Mapping

from signoff._agents.remote import Measurement
from signoff._core.text import digest
from signoff._host.measurer import Instrument, Reading
from signoff._research.store import Notebook
from signoff._step.context import Workshop

_SALT = "seed salt"


class Crash(Exception):
    def __init__(self, version: int, reading: Reading) -> None:
        super().__init__(reading.trouble)
        self.version, self.output = version, reading.output


class JournalledScales:
    def __init__(
        self,
        shop: Workshop,
        instrument: Instrument,
        series: str,
        commits: Mapping[int, str],
        device: str | None,
    ) -> None:
        self._shop, self._instrument, self._notebook = shop, instrument, Notebook(shop.journal)
        self._series, self._commits, self._device = series, commits, device
        self.taken: list[tuple[int, Reading]] = []
        if not shop.journal.recall(_SALT):
            shop.journal.remember(_SALT, secrets.token_hex(16))

    def one(self, version: int) -> float:
        seed = self._seed()
        self._ask_a_worker([version], seed)
        return self._value(version, seed)

    def pair(self, first: int, second: int) -> tuple[float, float]:
        place, seed = len(self.taken), self._seed()
        half = self._notebook.reading(self._series, place)
        if half and not half.trouble and not self._notebook.reading(self._series, place + 1):
            # Hours may lie between the halves of a pair that a kill parted, so both are measured anew.
            self._notebook.set_aside(self._series, place)
        self._ask_a_worker([first, second], seed)
        return self._value(first, seed), self._value(second, seed)

    def peak(self, version: int) -> float:
        return max((reading.memory_gb for whose, reading in self.taken if whose == version), default=0.0)

    def _seed(self) -> int:
        """No agent can foresee it, and it fits any library's 32-bit seed."""
        return int(digest(f"{self._shop.journal.recall(_SALT)} {self._series} {len(self.taken)}"), 16) % 10**9

    def _stage(self, version: int) -> str:
        return f"measurement {len(self.taken) + 1}, of {f'e{version}' if version else 'the baseline'}"

    def _ask_a_worker(self, versions: list[int], seed: int) -> None:
        """In a cluster, put the next readings in the journal. A pair is one job, so it shares a machine."""
        workers, instrument, place = self._shop.team.caller.workers, self._instrument, len(self.taken)
        if workers is None or instrument.sealed or self._notebook.reading(self._series, place):
            return
        measurement = Measurement(
            commits=tuple(self._commits[version] for version in versions),
            seed=seed,
            command=instrument.command,
            metric=instrument.metric,
            seconds=instrument.seconds,
            data=tuple(instrument.data),
        )
        key, labels = f"{self._series} {place}", self._shop.config.research.labels
        readings, where = workers.measure(key, self._stage(versions[0]), measurement, labels)
        with self._shop.journal.transaction():
            for at, (version, reading) in enumerate(zip(versions, readings, strict=False), place):
                self._notebook.add_reading(
                    reading, series=self._series, place=at, experiment=version, seed=seed, device=where
                )

    def _value(self, version: int, seed: int) -> float:
        place = len(self.taken)
        reading = self._notebook.reading(self._series, place)
        if reading is None:
            self._shop.pulse.stage(self._stage(version))
            reading = self._instrument.read(self._commits[version], seed, self._device)
            self._notebook.add_reading(
                reading, series=self._series, place=place, experiment=version, seed=seed, device=self._device
            )
        self.taken.append((version, reading))
        if reading.value is None:
            raise Crash(version, reading)
        return reading.value

    def forget(self) -> None:
        """Let a later run measure this series anew."""
        for place in range(len(self.taken)):
            self._notebook.set_aside(self._series, place)
