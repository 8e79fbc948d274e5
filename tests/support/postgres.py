"""A real PostgreSQL server on loopback, in a folder of its own."""

import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

from tests.support.parts import require

PASSWORD = "queue-password-71"


def _programs():
    # Debian and Ubuntu keep the server's programs off the PATH.
    found = [*sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb")), shutil.which("initdb")]
    initdb = next(filter(None, found), None)
    require(initdb, "PostgreSQL is not installed: apt-get install postgresql")
    return Path(initdb).resolve().parent


class Postgres:
    def __enter__(self):
        self._programs = _programs()
        self._user = "nobody" if os.geteuid() == 0 else None  # It refuses to run as root.
        self._home = Path(tempfile.mkdtemp(prefix="postgres-"))
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        (self._home / "password").write_text(PASSWORD)
        if self._user:
            for path in (self._home, self._home / "password"):
                shutil.chown(path, self._user)
        options = ["--auth=password", "--pwfile=password", "--encoding=UTF8", "--locale=C"]
        self._run("initdb", "--username=runner", "--no-sync", *options)
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self._home)

    def url(self, name):
        return f"postgresql://runner:{PASSWORD}@127.0.0.1:{self.port}/{name}"

    def start(self):
        options = f"-h 127.0.0.1 -p {self.port} -c unix_socket_directories= -c fsync=off"
        self._run("pg_ctl", "start", "--wait", "--log=log", "-o", options)

    def stop(self):
        self._run("pg_ctl", "stop", "--wait", "--mode=fast")

    def _run(self, program, *arguments):
        command = [self._programs / program, "-D", "data", *arguments]
        done = subprocess.run(
            command, cwd=self._home, user=self._user, capture_output=True, text=True, check=False
        )
        assert done.returncode == 0, done.stdout + done.stderr
