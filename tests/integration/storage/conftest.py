import pytest

from tests import services


@pytest.fixture(scope="session")
def s3():
    with services.s3() as server:
        yield server
