import fcntl
import os

import pytest

from tests.slow.projects import Supplies


@pytest.fixture(scope="session")
def supplies(tmp_path_factory):
    """The first of pytest's workers to need them builds them for all."""
    own = tmp_path_factory.getbasetemp()
    folder = (own.parent if "PYTEST_XDIST_WORKER" in os.environ else own) / "supplies"
    folder.mkdir(exist_ok=True)
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        return Supplies(folder)
