import pytest

from tests import services


@pytest.fixture(scope="session")
def postgres_server():
    with services.postgres() as url:
        yield url


@pytest.fixture
def postgres(postgres_server):
    return services.new_database(postgres_server)


@pytest.fixture(params=["sqlite", "postgres"])
def database(request, tmp_path):
    """The URL of an empty database."""
    return f"sqlite:///{tmp_path}/s.db" if request.param == "sqlite" else request.getfixturevalue("postgres")
