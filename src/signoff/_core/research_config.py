"""The settings under `[research]`."""

from signoff._core.table import Table


class ResearchConfig(Table):
    pass
