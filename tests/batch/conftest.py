import os

import pytest

from runner.cli import main
from tests.batch.helpers import Ended, Process
from tests.support.postgres import Postgres


@pytest.fixture
def batch(capsys):
    """`runner batch` in this process, which saves importing its libraries for each test."""

    def command(*flags, goal="goal.yaml", rows="rows.csv", output="results.csv"):
        with pytest.raises(SystemExit) as ended:
            main(["batch", goal, "--rows", str(rows), "-o", output, *map(str, flags)])
        return Ended(ended.value.code, *capsys.readouterr())

    return command


@pytest.fixture
def spawn():
    started = []

    def command(*arguments, folder=".", **variables):
        started.append(Process(folder, *arguments, env=os.environ | variables))
        return started[-1]

    yield command
    for process in started:
        process.kill()
        process.wait()
        print(process.said)


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as server:
        yield server


@pytest.fixture
def db(postgres):
    """A database that does not exist yet."""
    return postgres.url(f"queue_{os.urandom(4).hex()}")
