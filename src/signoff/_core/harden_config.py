"""The settings under `[harden]`."""

from signoff._core.table import Table


class HardenConfig(Table):
    pass
