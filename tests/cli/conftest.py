from types import SimpleNamespace

import pytest

from runner.cli import main


@pytest.fixture
def runner(capfd):
    """The command, called in this process, which saves each test a second of imports."""

    def call(*arguments):
        capfd.readouterr()
        with pytest.raises(SystemExit) as ending:
            main([str(argument) for argument in arguments])
        out, err = capfd.readouterr()
        return SimpleNamespace(code=ending.value.code, out=out, err=err)

    return call
