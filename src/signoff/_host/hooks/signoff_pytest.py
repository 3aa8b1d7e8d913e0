"""A pytest plugin that writes one JUnit report per pytest run, and does not stop at the first failure."""

from __future__ import annotations

import importlib
import json
import os
import uuid
from typing import Any

ONLY = os.environ.pop("SIGNOFF_ONLY", "")
"""The path of a JSON file that lists the test functions to run. Empty if all are run."""


def pytest_cmdline_main(config: Any) -> None:
    """Remove the variable, so that a pytest started by a test writes no report."""
    reports = os.environ.pop("SIGNOFF_REPORTS", None)
    if reports is None:
        return
    os.environ["PYTEST_ADDOPTS"] = os.environ.get("PYTEST_ADDOPTS", "").replace(
        os.environ["SIGNOFF_ADDOPTS"], ""
    )
    config.option.maxfail = 0
    pytest, skips = map(importlib.import_module, ("pytest", "signoff_skips"))
    skips.watch(pytest.skip.Exception)
    skips.watch(pytest.xfail.Exception)
    if (getattr(config.option, "xmlpath", None) or "").startswith(reports):
        config.option.xmlpath = os.path.join(reports, f"pytest-{uuid.uuid4().hex}.xml")
        if not (config.option.help or config.option.version or config.option.collectonly):
            open(config.option.xmlpath, "w").close()
            noted = os.path.join(reports, f"rootdir-of-{os.path.basename(config.option.xmlpath)[:-4]}")
            with open(noted, "wb") as file:  # The report's paths start there.
                file.write(os.fsencode(str(getattr(config, "rootpath", None) or config.rootdir)))


def pytest_collection_modifyitems(config: Any, items: list[Any]) -> None:
    if ONLY:
        with open(ONLY, encoding="utf-8") as listing:
            wanted = {(os.path.realpath(path), name) for path, name in json.load(listing)}
        items[:] = [i for i in items if (os.path.realpath(str(i.fspath)), i.name.partition("[")[0]) in wanted]
