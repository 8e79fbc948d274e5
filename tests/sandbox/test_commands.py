import asyncio
import fcntl
import os
import re
import shlex
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

from runner.errors import SetupError, ToolError
from runner.files import copies
from runner.files.snapshots import SnapshotStore
from runner.sandbox import access, commands, execution
from runner.sandbox.commands import CommandPolicy, choose_sandbox, why_unusable
from runner.sandbox.workspace import Workspace, run_on_copy
from tests.support.parts import require


@pytest.fixture
def root(tmp_path):
    (tmp_path / "files").mkdir()
    return tmp_path / "files"


@pytest.fixture
def make(root, sandbox):
    def workspace(*, protected=(), read_only=(), own_folder=False, quota_bytes=10**9, **limits):
        policy = CommandPolicy(sandbox, **limits)
        return Workspace(
            root,
            protected=protected,
            read_only=read_only,
            own_folder=own_folder,
            quota_bytes=quota_bytes,
            commands=policy,
        )

    return workspace


def run(workspace, command):
    return asyncio.run(workspace.run(command))


def python(code):
    return f"python -S -c {shlex.quote(code)}"


def attempts(workspace, *statements):
    """Which of these Python statements succeed in the sandbox."""
    result = run(
        workspace,
        python(
            "import os, resource, socket\n"
            f"for statement in {statements!r}:\n"
            "    try: exec(statement); print(statement)\n"
            "    except OSError: pass"
        ),
    )
    assert result.exit_code == 0, result.output
    return result.stdout.splitlines()


def wait_for(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


# A daemon that holds a lock for as long as it lives, which is visible from any namespace.
DAEMON = python(
    "import fcntl, os, time\n"
    "if os.fork(): os._exit(0)\n"
    "os.setsid()\n"
    "if os.fork(): os._exit(0)\n"
    "lock = open('lock', 'w'); fcntl.flock(lock, fcntl.LOCK_EX)\n"
    "open('ready', 'w'); time.sleep(60)"
)


def daemon_is_gone(root):
    with (root / "lock").open() as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
    return True


def test_command_gives_its_status_and_both_streams(make):
    result = run(make(), "echo err > /dev/stderr; cat; printf 'out\\xff'; exit 3")
    assert (result.exit_code, result.output, result.stdout) == (3, "out\ufffd\nerr\n", "out\ufffd")


def test_everyday_work_succeeds(make, root):
    result = run(
        make(),
        "set -e; mkdir -p a/b; echo 'echo hi' > s.sh; chmod +x s.sh; ./s.sh; ln -s s.sh link;"
        "touch -d @1000 s.sh; touch -h link; cp -a s.sh a/b; tar cf $TMPDIR/t.tar a link; rm -r a;"
        "tar xf $TMPDIR/t.tar; mv a/b/s.sh a; sed -i s/hi/ho/ s.sh; yes | head -1 | awk '{print}';"
        "sleep 9 & kill $!; python -c 'import asyncio, sqlite3, ssl, sys, yaml;"
        "asyncio.run(asyncio.to_thread(print, sys.prefix))'",
    )
    assert (result.exit_code, result.output) == (0, f"hi\ny\n{sys.prefix}\n")
    assert (root / "a/s.sh").stat().st_mtime == 1000 and os.access(root / "a/s.sh", os.X_OK)


def test_file_outside_cannot_be_read_or_changed(make, root, tmp_path):
    secret = tmp_path / "secret"
    secret.write_text("kept")
    (root / "link").symlink_to(secret)
    before = secret.stat()
    ways = [
        "open({}).read()", "open({}, 'r+')", "os.truncate({}, 0)", "os.chmod({}, 0o777)",
        "os.utime({}, (1, 1))", "os.chown({}, -1, os.getgid())", "os.setxattr({}, 'user.a', b'')",
        "os.chmod('/proc/self/fd/%d' % os.open({}, os.O_PATH), 0o777)",
    ]  # fmt: skip
    statements = [way.format(repr(path)) for way in ways for path in (str(secret), "link")]
    statements += ["os.link('../secret', 'hard')", "os.rename('../secret', 'a')"]
    assert attempts(make(), *statements, "os.remove('../secret')") == []
    run(make(), "echo x > ../new")
    assert secret.stat().st_ctime_ns == before.st_ctime_ns and not (tmp_path / "new").exists()


def test_readable_folder_is_read_only_and_hides_what_is_protected(make, tmp_path, monkeypatch):
    (programs := tmp_path / "programs").mkdir()
    for name in ("library", "goal.yaml"):
        (programs / name).write_text(name)
    monkeypatch.setattr(access, "_SYSTEM_DATA", [programs])
    read = "open('../programs/library').read()"
    refused = [
        "open('../programs/goal.yaml').read()",
        "open('../programs/library', 'a')",
        "os.fchmod(os.open('../programs/library', os.O_RDONLY), 0o777)",
        "os.open('../programs/library', os.O_RDONLY | os.O_TRUNC)",
    ]
    assert attempts(make(protected=[programs / "goal.yaml"]), read, *refused) == [read]


def test_system_secrets_and_the_home_folder_are_not_granted():
    for private in ("/etc/shadow", "/etc/ssl/private/a", "/usr/src/app", Path.home() / ".ssh"):
        assert not any(map(Path(private).is_relative_to, access.readable_paths()))


def test_no_secret_capability_or_terminal_is_inherited(make, monkeypatch):
    monkeypatch.setenv("SOME_API_KEY", "hunter2")
    capabilities = python(
        "import ctypes, struct; sets = ctypes.create_string_buffer(b'x' * 23)\n"
        "ctypes.CDLL(None).capget(struct.pack('Ii', 0x20080522, 0), sets)\n"
        "print('capabilities:', any(sets.raw))"
    )
    output = run(make(), f"env; tty; {capabilities}").output
    assert "hunter2" not in output and "not a tty" in output and "capabilities: False" in output


def test_network_is_closed_unless_granted_and_unix_sockets_always(make, tmp_path):
    name = f"\0runner-test-{os.urandom(8).hex()}"
    with (
        socket.create_server(("127.0.0.1", 0)) as tcp,
        socket.socket(type=socket.SOCK_DGRAM) as udp,
        socket.socket(socket.AF_UNIX) as stream,
        socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as datagram,
    ):
        udp.bind(("127.0.0.1", 0))
        stream.bind(name)
        stream.listen()
        datagram.bind(name + "d")
        connect = f"socket.socket().connect({tcp.getsockname()})"
        ways = [
            connect,
            f"socket.socket(socket.AF_UNIX).connect({name!r})",
            f"socket.socketpair(type=socket.SOCK_DGRAM)[0].sendto(b'x', {name + 'd'!r})",
        ]
        send = f"socket.socket(type=socket.SOCK_DGRAM).sendto(b'x', {udp.getsockname()})"
        assert set(attempts(make(), *ways, send)) <= {send}
        with pytest.raises(BlockingIOError):
            udp.recv(1, socket.MSG_DONTWAIT)
        assert attempts(make(network=True), *ways) == [connect]


@pytest.mark.parametrize("landlock_version", [3, commands.NEWEST_LANDLOCK])
def test_process_outside_is_out_of_reach(make, monkeypatch, landlock_version):
    monkeypatch.setattr(commands, "NEWEST_LANDLOCK", landlock_version)
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, start_new_session=True) as other:
        own = "import subprocess; p = subprocess.Popen(['sleep', '60']); p.kill(); p.wait()"
        refused = [
            f"os.kill({other.pid}, 15)",
            f"os.killpg({other.pid}, 15)",
            f"open('/proc/{other.pid}/environ').read()",
            f"os.setpriority(os.PRIO_PROCESS, {other.pid}, 5)",
            f"resource.prlimit({other.pid}, resource.RLIMIT_NOFILE, (0, 0))",
            f"import ctypes\nif ctypes.CDLL(None).ptrace(0x4206, {other.pid}, 0, 0): raise OSError",
        ]
        assert attempts(make(), own, *refused) == [own]
        assert other.poll() is None


@pytest.mark.slow
def test_time_limit_keeps_the_output_so_far(make):
    result = run(make(seconds=1.5), "echo started; sleep 60")
    assert result.timed_out and result.exit_code != 0
    assert result.output == "started\n[Stopped: it ran for over 1.5 seconds.]"


def test_memory_is_capped_for_one_process_and_for_all(make):
    assert "MemoryError" in run(make(memory_mb=64), python("bytearray(200 * 2**20)")).output
    holder = python("import time; held = b'x' * 30 * 2**20; time.sleep(30)")
    assert "over 64 MB" in run(make(memory_mb=64), f"{holder} & {holder} & {holder}").output


def test_process_count_is_capped(make):
    output = run(make(processes=10), "for i in $(seq 20); do sleep 30 & done; wait").output
    assert "over 10 processes" in output


def test_file_size_and_output_are_capped(make, root):
    result = run(make(file_mb=1, output_bytes=100), "seq 100000; head -c 3M /dev/zero > big")
    assert result.exit_code != 0 and (root / "big").stat().st_size == 2**20
    assert result.output.startswith("1\n2\n") and "\n100000\n" in result.output
    assert "bytes cut ...]" in result.output and len(result.output) < 200
    assert len(result.stdout.split()) == 100000
    assert "printed over 1 MB" in run(make(file_mb=1), "yes").output


def test_command_is_held_to_the_quota_and_can_still_free_room(make, root):
    workspace = make(quota_bytes=10_000)
    result = run(workspace, "for i in 1 2 3; do head -c 4000 /dev/zero > $i; done; sleep 30")
    assert result.exit_code != 0 and not result.timed_out and "quota" in result.output
    with pytest.raises(ToolError, match="quota"):
        workspace.write_text("more", "x")
    assert "quota" in run(workspace, "echo more > 4").output and not (root / "4").read_text()
    assert run(workspace, "rm 1 2").exit_code == 0
    workspace.write_text("more", "x")


def test_daemon_ends_with_the_command(make, root):
    assert run(make(), f"{DAEMON}; until [ -e ready ]; do sleep 0.02; done").exit_code == 0
    assert daemon_is_gone(root)


def test_daemon_ends_with_cancellation(make, root):
    async def cancel():
        task = asyncio.create_task(make().run(f"{DAEMON}; sleep 60"))
        await asyncio.to_thread(wait_for, (root / "ready").exists)
        assert not daemon_is_gone(root)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        assert daemon_is_gone(root)

    asyncio.run(cancel())


def test_daemon_and_temp_folder_end_when_the_runner_is_killed(sandbox, root, tmp_path):
    (temp := tmp_path / "temp").mkdir()
    script = (
        "import asyncio, sys; from runner import Workspace\n"
        "from runner.sandbox.commands import CommandPolicy as P\n"
        "asyncio.run(Workspace(sys.argv[1], commands=P(sys.argv[2])).run(sys.argv[3]))"
    )
    line = [sys.executable, "-c", script, root, sandbox, f"{DAEMON}; sleep 60"]
    with subprocess.Popen(line, env=os.environ | {"TMPDIR": str(temp)}) as runner:
        wait_for((root / "ready").exists)
        runner.kill()
    wait_for(lambda: daemon_is_gone(root) and not any(temp.iterdir()))


@pytest.mark.parametrize("env_is_a_link", [False, True])
def test_protected_paths_survive_a_command_whose_other_changes_count(
    make, root, tmp_path, env_is_a_link
):
    secrets = [".git/config", "app/.env", "out/runs/steps.jsonl", "goal.yaml"]
    for name in [*secrets, "old", "edited"]:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text("SECRET" if name in secrets else "")
    if env_is_a_link:
        (root / "app/.env").rename(tmp_path / "env")
        (root / "app/.env").symlink_to(tmp_path / "env")
    workspace = make(own_folder=True, protected=[root / "out/runs", root / "goal.yaml"])
    result = run(
        workspace,
        f"cat {' '.join(secrets)}; for f in {' '.join(secrets)}; do echo x > $f; done;"
        "mv out moved; mv app moved2; grep -r SECRET .; rm -rf .git app goal.yaml out old;"
        "mkdir -p new/.git; echo x > new/.git/config; echo x > .env.local; echo done > edited",
    )
    assert "SECRET" not in result.output and "rotected" in result.output
    assert [(root / name).read_text() for name in secrets] == ["SECRET"] * 4
    assert not any((root / name).exists() for name in ("old", "new/.git", ".env.local"))
    assert (root / "edited").read_text() == "done\n" and (root / "new").is_dir()


def test_protected_path_that_is_missing_cannot_be_made(make, root):
    result = run(make(protected=[root / "out/runs"]), "mkdir -p out/runs; touch out/runs/a b; pwd")
    assert sorted(path.name for path in root.rglob("*")) == ["b", "out"]
    assert result.stdout == f"{root}\n"


def test_quick_snapshot_sees_what_a_command_did(make, tmp_path):
    workspace = make()
    store = SnapshotStore(tmp_path / "store", workspace)
    store.take(full_scan=True)
    run(workspace, "touch made")
    assert store.take(full_scan=False).changed == ["made"]


def test_check_runs_on_a_copy_where_hidden_files_win(make, root, tmp_path):
    (outside := tmp_path / "outside").mkdir()
    (outside / "a").write_text("outside")
    (hidden := tmp_path / "data").mkdir()
    (hidden / "a").write_text("input ")
    (root / "tests").symlink_to(outside)
    (root / "data").mkdir()
    (root / "data/a").symlink_to(outside / "a")
    (root / "data/b").write_text("model")
    (root / "__pycache__").mkdir()
    command = "cat tests/a data/a data/b; ls >&2; rm data/b"
    files = {"tests/a": "inline "}
    result = asyncio.run(run_on_copy(make(), command, extra_files=files, extra_inputs=[hidden]))
    assert (result.exit_code, result.stdout) == (0, "inline input model")
    assert "__pycache__" not in result.output
    assert (outside / "a").read_text() == "outside" and (root / "data/b").exists()


def test_workspace_too_large_to_copy_is_refused(make, root, monkeypatch):
    monkeypatch.setattr(copies, "MAX_BYTES", 3)
    (root / "big").write_text("four")
    with pytest.raises(ToolError, match="too large"):
        asyncio.run(run_on_copy(make(), "true"))


@pytest.mark.parametrize("command", ["a\0b", "\ud800", "x" * 200_000], ids=["nul", "half", "long"])
def test_command_that_cannot_be_passed_on_is_explained(root, command):
    with pytest.raises(ToolError, match="The command"):
        run(Workspace(root, commands=CommandPolicy("none")), command)


def test_sandbox_can_be_forced(sandbox, monkeypatch):
    monkeypatch.setenv("RUNNER_SANDBOX", sandbox)
    assert choose_sandbox(unsafe=True) == sandbox
    monkeypatch.setenv("RUNNER_SANDBOX", "docker")
    with pytest.raises(SetupError, match="bubblewrap or landlock"):
        choose_sandbox(unsafe=False)


def test_without_a_sandbox_commands_need_the_unsafe_flag(root, monkeypatch):
    monkeypatch.setenv("RUNNER_SANDBOX", "bubblewrap")
    monkeypatch.setenv("PATH", str(root))
    monkeypatch.setattr(commands, "why_unusable", why_unusable.__wrapped__)
    with pytest.raises(SetupError, match=r"(?s)not installed.*--unsafe-no-sandbox"):
        choose_sandbox(unsafe=False)
    policy = CommandPolicy(choose_sandbox(unsafe=True))
    assert run(Workspace(root, commands=policy), "echo ran").output == "ran\n"


def test_command_cannot_hide_files_by_closing_a_folder(make, root):
    run(make(own_folder=True), "mkdir -p a/.git; echo x > a/b; chmod 0 a .")
    assert (root / "a").stat().st_mode & root.stat().st_mode & 0o700 == 0o700
    assert (root / "a/b").exists() and not (root / "a/.git").exists()


def test_python_inside_the_workspace_can_be_used_but_not_changed(make, root, monkeypatch):
    (library := root / ".venv/lib").mkdir(parents=True)
    (library / "module.py").write_text("original")
    monkeypatch.setattr(sys, "prefix", str(library.parent))
    workspace, command = make(), f"cat {library}/module.py; echo x > {library}/module.py"
    assert run(workspace, command).stdout == "original"
    assert asyncio.run(run_on_copy(workspace, command)).stdout == "original"
    with pytest.raises(ToolError, match="protected"):
        workspace.write_text(".venv/lib/module.py", "x")
    assert (library / "module.py").read_text() == "original"


def test_project_above_the_workspace_does_not_upset_pytest(make, root, tmp_path):
    (tmp_path / "pyproject.toml").write_text("[tool.pytest.ini_options]\naddopts = '--broken'")
    (root / "test_a.py").write_text("def test_a(): pass")
    result = run(make(), "PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 python -m pytest -q")
    assert result.exit_code == 0, result.output


@pytest.mark.slow
@pytest.mark.parametrize("size", ["small", "lent"])
def test_read_only_paths_survive_a_command_whose_other_changes_count(make, root, monkeypatch, size):
    monkeypatch.setattr(copies, "BULKY_BYTES", 0 if size == "lent" else 100)
    (root / "in/deep").mkdir(parents=True)
    (root / "in/deep/a.csv").write_text("kept")
    workspace = make(read_only=["in/**/*.csv"])
    acts = ["echo x >> in/deep/a.csv", "rm -r in", "mv in out", "chmod 0 in/deep/a.csv"]
    for act in [*acts, "rm -r in; ln -s . in", "touch in/new.csv"]:
        result = run(workspace, f"cat in/deep/a.csv > result; {act}")
        assert result.exit_code and re.search("read-only|not changed", result.output, re.I), act
        assert (root / "in/deep/a.csv").read_text() == (root / "result").read_text() == "kept"
        assert (root / "in/deep/a.csv").stat().st_mode & 0o400
        assert all(path.read_text() == "kept" for path in root.glob("out/*/*.csv"))
        (root / "result").unlink()
    assert not (root / "in/new.csv").exists()


@pytest.mark.parametrize("guard", [{"read_only": ["in/a"]}, {"own_folder": True}])
def test_command_is_refused_where_no_copy_can_be_made(make, root, monkeypatch, guard):
    monkeypatch.setattr(copies, "MAX_BYTES", 1)
    (root / "in").mkdir()
    (root / "in/a").write_text("kept")
    with pytest.raises(ToolError, match=r"too large.*smaller folder"):
        run(make(**guard), "echo x > in/a; rm in/a; mv in out")
    assert (root / "in/a").read_text() == "kept"


def test_both_versions_are_kept_of_a_file_that_the_user_edits_meanwhile(make, root, monkeypatch):
    (root / "notes.txt").write_text("old")

    def execute(job):
        (root / "notes.txt").write_text("the user's")
        return commands.execute(job)

    monkeypatch.setattr(execution, "execute", execute)
    result = run(make(protected=[root / "missing"]), "printf command > notes.txt")
    (other,) = root.glob("notes.conflict-*.txt")
    assert ((root / "notes.txt").read_text(), other.read_text()) == ("the user's", "command")
    assert "Both versions are kept" in result.output and other.name in result.output


def test_bulky_folder_is_lent_until_a_command_changes_it(make, root, monkeypatch):
    monkeypatch.setattr(copies, "BULKY_ENTRIES", 1)
    (root / "node_modules").mkdir()
    for name, text in {
        "node_modules/a": "a",
        "node_modules/b": "",
        "node_modules/.env": "SECRET",
    }.items():
        (root / name).write_text(text)
    workspace = make(own_folder=True, protected=[root / "missing"])
    assert "SECRET" not in run(workspace, "cat n*/.env 2>&-").output
    result = run(workspace, "stat -c %i n*/a")
    assert result.stdout == f"{(root / 'node_modules/a').stat().st_ino}\n"
    assert run(workspace, "echo 1 >> log; for f in n*/a; do echo x > $f; done").exit_code == 0
    assert ((root / "node_modules/a").read_text(), (root / "log").read_text()) == ("x\n", "1\n")


def test_socket_that_the_user_serves_in_a_lent_folder_is_out_of_reach(make, root, monkeypatch):
    monkeypatch.setattr(copies, "BULKY_ENTRIES", 0)
    (root / "node_modules").mkdir()
    monkeypatch.chdir(root / "node_modules")
    with socket.socket(socket.AF_UNIX) as server:
        server.bind("served")
        server.listen()
        find = "import glob; (path,) = glob.glob('n*/served')"
        connect = "socket.socket(socket.AF_UNIX).connect(path)"
        assert attempts(make(own_folder=True), find, connect) == [find]


def test_search_finds_the_data_in_what_could_be_lent(make, root, monkeypatch):
    monkeypatch.setattr(copies, "BULKY_ENTRIES", 1)
    monkeypatch.setattr(copies, "BULKY_BYTES", 3)
    (root / "exports").mkdir()
    for name in ("exports/a.csv", "exports/b.csv", "large.csv"):
        (root / name).write_text("paid")
    (root / ".gitignore").write_text("exports/")
    workspace = make(own_folder=True, read_only=["*.csv"])
    assert run(workspace, "grep -rl paid . | wc -l").output == "3\n"


@pytest.fixture
def crowded(make, root, monkeypatch, sandbox):
    """A user's folder with room in a copy for one of its two large files."""
    if sandbox != "bubblewrap":
        pytest.skip("Only a mount can lend a file unnoticed.")
    monkeypatch.setattr(copies, "BULKY_BYTES", 50)
    monkeypatch.setattr(copies, "MAX_BYTES", 150)
    (root / "films").mkdir()
    for name in ("films/a.mov", "films/b.mov"):
        (root / name).write_text("x" * 100)
    return make(own_folder=True)


def test_folder_too_large_to_copy_is_still_worked_on_as_a_copy(crowded, root, tmp_path):
    (tmp_path / "elsewhere").write_text("kept")
    os.link(tmp_path / "elsewhere", root / "notes")
    result = run(crowded, "cat films/* | wc -c > notes; echo x > .env")
    assert (root / "notes").read_text() == "200\n" and "protected" in result.output
    assert (tmp_path / "elsewhere").read_text() == "kept"
    assert sorted(path.name for path in root.iterdir()) == ["films", "notes"]


def test_large_file_can_be_changed_by_naming_it_and_otherwise_fails_aloud(crowded, root):
    assert run(crowded, "mv films/a.mov films/c.mov").exit_code == 0
    assert run(crowded, "cat films/b.mov films/c.mov | wc -c").output == "200\n"
    for command in ("rm films/*", "mv films old"):
        result = run(crowded, command)
        assert result.exit_code and "b.mov" in result.output.splitlines()[-1], command
        assert [file.read_text() for file in root.glob("*/*.mov")] == ["x" * 100] * 2


def test_model_cannot_slip_its_own_files_under_a_check_as_an_environment(make, root):
    for name in ("tests/pyvenv.cfg", "tests/a", ".venv/pyvenv.cfg", ".venv/bin/python"):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text("echo model")
        (root / name).chmod(0o755)
    command = python("print(open('tests/a').read())")
    result = asyncio.run(run_on_copy(make(), command, extra_files={"tests/a": "hidden"}))
    assert result.output == "hidden\n"


def test_blocked_bubblewrap_is_not_said_to_be_missing(tmp_path, monkeypatch):
    require(shutil.which("bwrap"), "bwrap")
    (settings := tmp_path / "sys/kernel").mkdir(parents=True)
    monkeypatch.delenv("RUNNER_SANDBOX", raising=False)
    monkeypatch.setattr(commands, "_KERNEL_SETTINGS", settings.parent)
    monkeypatch.setattr(commands, "why_unusable", lambda _: "Permission denied")
    with pytest.raises(SetupError, match="is installed, but was blocked"):
        choose_sandbox(unsafe=False)
    (settings / "apparmor_restrict_unprivileged_userns").write_text("1\n")
    with pytest.raises(SetupError, match="is installed, but AppArmor"):
        choose_sandbox(unsafe=False)
