import fcntl
import os

import pytest

from tests.slow.projects import Supplies
from tests.tracker import gitea
from tests.tracker.github import GitHub
from tests.tracker.team import Team


@pytest.fixture(scope="session")
def supplies(tmp_path_factory):
    """The first of pytest's workers to need them builds them for all."""
    own = tmp_path_factory.getbasetemp()
    folder = (own.parent if "PYTEST_XDIST_WORKER" in os.environ else own) / "supplies"
    folder.mkdir(exist_ok=True)
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        return Supplies(folder)


@pytest.fixture(scope="session")
def gitea_server(tmp_path_factory):
    server = gitea.Server(tmp_path_factory.mktemp("gitea"))
    yield server
    server.close()


@pytest.fixture(params=["gitea", "github"])
def forge(request, tmp_path_factory):
    is_gitea = request.param == "gitea"
    made = (
        gitea.Gitea(request.getfixturevalue("gitea_server"))
        if is_gitea
        else GitHub(tmp_path_factory.mktemp("github"))
    )
    yield made
    made.proxy.close()
    assert not made.proxy.problems


@pytest.fixture
def team(lab, forge):
    return Team(lab, forge)
