import pytest

from tests.support.postgres import Postgres


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as server:
        yield server


@pytest.fixture(params=["sqlite", "postgres"])
def place(request, tmp_path):
    """The settings that name an empty store. Servers that share them are replicas."""
    if request.param == "sqlite":
        return {"data_dir": tmp_path / "data"}
    return {"database": request.getfixturevalue("postgres").new_database()}


@pytest.fixture
def server(fake, place):
    return fake("qwen3", **place)
