from contextlib import closing

import pytest

from tests.commands import Shell


@pytest.fixture
def helikon(client, tmp_path, task_queue):
    with closing(Shell(tmp_path, client, QUEUE=task_queue)) as shell:
        yield shell
