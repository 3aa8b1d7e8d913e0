"""The settings under `[harden]`. `.autoresearch.yml` has the same settings in its own spelling."""

from typing import Annotated

from pydantic import Field, PositiveInt

from signoff._core.table import Globs, Table

BRANCH = "autoresearch/improve"


class HardenConfig(Table):
    include: Globs = ()
    exclude: Globs = ()
    cycles: PositiveInt | None = None
    refactor: bool = True
    retry: bool = False
    max_fix_lines: PositiveInt = 200
    min_speedup: Annotated[float, Field(gt=1)] = 1.25
