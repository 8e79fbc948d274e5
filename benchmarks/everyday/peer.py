"""smolagents' code agent on a chore, with pandas and the file modules allowed."""

import asyncio
import json
import os
import subprocess
import sys
import tempfile
import time
from functools import cache
from pathlib import Path

import yaml

from benchmarks.environments import environment
from benchmarks.everyday.chores import case, goal_file, write_inputs
from benchmarks.everyday.grading import Answer
from benchmarks.everyday.measuring import Options, Record
from runner import SetupError

PEERS = Path(__file__).resolve().parents[1] / "peers"
LIBRARIES = ["pandas==3.1.2", "openpyxl==3.1.5", "pypdf==7.4.2", "python-docx==1.2.0"]
MODULES = ["csv", "decimal", "filecmp", "fnmatch", "glob", "hashlib", "io", "json", "pathlib"]
MODULES += ["shutil", "string", "posixpath", "genericpath", "ntpath"]
MODULES += [f"{name}.*" for name in ("os", "pandas", "numpy", "openpyxl", "pypdf", "docx")]
STEPS, SECONDS, CONTEXT, REPLY_TOKENS, LISTED_FILES = 4, 600, 8192, 1024, 30


def interpreter() -> Path:
    requirements = (PEERS / "smolagents_requirements.txt").read_text().split()
    return environment("smolagents-pandas", [*requirements, *LIBRARIES])


def task_text(name: str, seed: int) -> str:
    """The goal, and the files' names. Of many files, a spread is listed."""
    paths = sorted(case(name, seed).files)
    listed = paths[:: -(-len(paths) // LISTED_FILES)]
    listed = sorted({*listed, *(path for path in paths if "/" not in path)})
    rest = [f"... and {len(paths) - len(listed)} more"] if len(listed) < len(paths) else []
    goal = yaml.safe_load(goal_file(name).read_text("utf-8"))["goal"]
    return "\n".join([goal, "", "The current folder holds these files:", *listed, *rest])


@cache
def _guard() -> list[str]:
    """The agent may use `os` and `shutil`, so where it can be, the machine is read-only to it."""
    command = ["bwrap", "--ro-bind", "/", "/", "--dev", "/dev", "--die-with-parent"]
    try:
        subprocess.run([*command, "true"], check=True, capture_output=True)
    except (OSError, subprocess.CalledProcessError):
        print("bwrap does not work here, so the peer's code can change any file.", file=sys.stderr)
        return []
    return command


async def attempt(python: Path, name: str, seed: int, options: Options) -> Record:
    """How the peer's run ended. It exits 0 whenever the agent returns, as a script's would."""
    if options.api_key_env and not os.environ.get(options.api_key_env):
        raise SetupError(f"{options.api_key_env} is not set. Put the server's key in it.")
    options.runs.mkdir(parents=True, exist_ok=True)
    run = Path(tempfile.mkdtemp(prefix=f"smolagents-{name}-", dir=options.runs))
    workspace, steps = run / "workspace", options.steps or STEPS
    write_inputs(name, workspace, seed)
    expected = case(name, seed).expected
    job = {
        "agent": "code",
        "task": task_text(name, seed),
        "tools": [],
        "imports": MODULES,
        "answer_counts": isinstance(expected, Answer),
        "model": options.model,
        "base_url": options.base_url,
        "api_key": os.environ[options.api_key_env] if options.api_key_env else "none",
        "steps": steps,
        "reply_tokens": REPLY_TOKENS,
        "output_tokens": REPLY_TOKENS * (steps + 1),
    }
    guard = [*_guard(), "--bind", str(run), str(run)] if _guard() else []
    inherited = {key: os.environ[key] for key in ("PATH", "SYSTEMROOT") if key in os.environ}
    started = time.perf_counter()
    with (run / "stderr.txt").open("wb") as errors:
        peer = await asyncio.create_subprocess_exec(
            *guard,
            python,
            PEERS / "smolagents_agent.py",
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=errors,
            cwd=workspace,
            env=inherited | {"TMPDIR": str(run)},
        )
    try:
        async with asyncio.timeout(options.seconds or SECONDS):
            printed, _ = await peer.communicate(json.dumps(job).encode())
    except TimeoutError:
        seconds = round(time.perf_counter() - started, 1)
        outcome: Record = {"ended": "seconds", "steps": None, "seconds": seconds, "answer": None}
    else:
        if peer.returncode:
            raise SetupError(f"The peer could not run. See {run / 'stderr.txt'}.")
        (run / "outcome.json").write_bytes(printed)
        outcome = json.loads(printed)
        outcome["tokens"] = outcome["input_tokens"] + outcome["output_tokens"]
    finally:
        if peer.returncode is None:
            peer.kill()
            await peer.wait()
    status = outcome["ended"].partition(":")[0]
    return {
        "status": status,
        "exit_code": {"answer": 0, "steps": 0, "seconds": 3, "tokens": 3}.get(status, 1),
        "evidence": None,
        **{key: outcome.get(key) for key in ("steps", "tokens", "seconds", "answer")},
        "model": options.model,
        "run": str(run),
        "workspace": str(workspace),
    }
