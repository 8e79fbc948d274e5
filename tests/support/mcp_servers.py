"""MCP servers for tests: our quirky one, and others' in environments of their own."""

import os
import re
import shutil
import subprocess
import sys
import time
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path

import httpx2
from filelock import FileLock
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

from benchmarks.environments import ROOT, environment
from runner.config import token_folder
from tests.support.parts import require
from tests.support.running import RUNNER, events

QUIRKY = Path(__file__).with_name("mcp_quirky.py")
_PYTHON_SERVERS = ["mcp-server-time==2026.10.19", "mcp-server-git==2026.10.19"]
_EVERYTHING, _VERSION = "@modelcontextprotocol/server-everything", "2026.8.31"

# server-everything takes no address, and would listen on all of them.
_ON_LOOPBACK = """
const net = require("net"), listen = net.Server.prototype.listen;
net.Server.prototype.listen = function () {
  return listen.call(this, 0, "127.0.0.1",
    () => console.error(`http://127.0.0.1:${this.address().port}/${process.env.ROUTE}`));
};
"""


def quirky(*switches, **keys):
    return {"command": sys.executable, "args": ["-S", str(QUIRKY), *switches], **keys}


def seen():
    """What the quirky servers have noted."""
    return Path("seen.txt").read_text().splitlines() if Path("seen.txt").exists() else []


def pids():
    return [int(line.split()[1]) for line in seen() if line.startswith("pid ")]


def survivors():
    states = (
        subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True)
        for pid in pids()
    )
    return [state.args[-1] for state in states if state.stdout.strip()[:1] not in ("", "Z")]


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, "It never happened."
        time.sleep(0.05)


def results(run):
    return events(run.log, "call_finished")


def python_server(name):
    try:
        return str(environment("mcp-servers", _PYTHON_SERVERS).with_name(name))
    except SystemExit as failure:
        return require(False, str(failure))


def everything():
    """The script of server-everything."""
    require(shutil.which("npm") and shutil.which("node"), "needs Node.js")
    folder = ROOT / f"everything-{_VERSION}"
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(ROOT / "everything.lock"):
        if not (folder / "installed.txt").exists():
            flags = ["--no-package-lock", "--no-audit", "--no-fund", "--ignore-scripts"]
            command = ["npm", "install", "--prefix", folder, *flags, f"{_EVERYTHING}@{_VERSION}"]
            done = subprocess.run(command, capture_output=True, text=True)
            require(done.returncode == 0, f"npm could not install {_EVERYTHING}: {done.stderr}")
            (folder / "installed.txt").touch()
    return str(folder / "node_modules" / _EVERYTHING / "dist" / "index.js")


def everything_over(transport, folder):
    preload = folder / "loopback.cjs"
    preload.write_text(_ON_LOOPBACK)
    command = ["node", "--require", preload, everything(), transport]
    return _listening(command, folder, {"ROUTE": "sse" if transport == "sse" else "mcp"})


def runner_over_http(*flags, **variables):
    command = [*RUNNER, "serve", "--http", "--port", "0", *flags]
    return _listening(command, Path(), variables)


@asynccontextmanager
async def client_with_stored_token(url, **options):
    headers = {"Authorization": f"Bearer {(token_folder() / 'serve-token').read_text()}"}
    async with (
        httpx2.AsyncClient(headers=headers, trust_env=False, timeout=60) as http,
        Client(streamable_http_client(url, http_client=http), **options) as client,
    ):
        yield client


@contextmanager
def _listening(command, folder, variables):
    """Yields the process, with the `url` that it has printed."""
    said = folder / "server-output.txt"
    with said.open("w") as output:
        process = subprocess.Popen(
            command, stdout=output, stderr=output, env=os.environ | variables
        )

    def address():
        assert process.poll() is None, said.read_text()
        return re.search(r"(http://127\S+)\n", said.read_text())

    try:
        wait_until(address)
        process.url = address()[1]
        yield process
    finally:
        process.terminate()
        try:
            process.wait(30)
        finally:
            process.kill()
