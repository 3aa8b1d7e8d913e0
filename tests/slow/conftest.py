import pytest

from tests.slow.projects import Supplies


@pytest.fixture(scope="session")
def supplies(tmp_path_factory):
    return Supplies(tmp_path_factory.mktemp("supplies"))
