"""The settings under `[harden]`, and the same ones as `.autoresearch.yml` spells them."""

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
