"""What a command finds around it: the paths that it may see, and its environment."""

import os
import shutil
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from runner.errors import ToolError
from runner.sandbox import fonts

TEMP = Path("/tmp")
"""Where bubblewrap shows a command its temp folder."""
# Named one by one because projects live in /usr/src, and secrets in /etc and in Python's prefix.
_PROGRAM_FOLDERS = ("bin", "sbin", "lib", "lib32", "lib64", "libexec", "include")
_SYSTEM_PREFIXES = (Path("/"), Path("/usr"), Path("/usr/local"))
_SYSTEM_DATA = ("/usr/share", "/usr/local/share", "/usr/local/go", "/nix/store")
_SETTINGS = (
    "alternatives", "ca-certificates", "crypto-policies", "fonts", "group", "java*", "ld.so.*",
    "ld-musl-*", "localtime", "magic", "mime.types", "nsswitch.conf", "os-release", "passwd",
    "perl", "pki/ca-trust", "pki/tls/cert.pem", "pki/tls/certs", "protocols", "python3*",
    "services", "ssl/cert.pem", "ssl/certs", "ssl/openssl.cnf", "timezone", "hosts", "resolv.conf",
)  # fmt: skip
_SYSTEM_PATH = ("/usr/local/bin", "/usr/bin", "/bin", "/usr/local/sbin", "/usr/sbin", "/sbin")
# The checks of the example goals are installed inside Python's own folders.
_BUNDLED_GOALS = Path(__file__).parents[1] / "bundled" / "goals"


def readable_paths(more: Iterable[Path] = (), workspace: Path | None = None) -> list[Path]:
    """The system's programs, the running Python and `more`.

    None lies inside another, unless it is in the workspace, which hides what lies beneath it.
    """
    paths = {prefix / name for prefix in _SYSTEM_PREFIXES for name in _PROGRAM_FOLDERS}
    for prefix in (sys.prefix, sys.base_prefix, sys.base_exec_prefix):
        paths |= python_parts(Path(prefix))
    paths |= {path for pattern in _SETTINGS for path in Path("/etc").glob(pattern)}
    paths |= {*map(Path, _SYSTEM_DATA), *link_chain(Path(sys.executable)), *more}
    beyond = {workspace, *workspace.parents} if workspace else set()

    def is_covered(path: Path) -> bool:
        above = paths.intersection(path.parents)
        return bool(above - beyond if workspace in path.parents else above)

    return sorted(path for path in paths if not is_covered(path) and os.access(path, 0))


def python_parts(prefix: Path) -> set[Path]:
    names = (*_PROGRAM_FOLDERS, "pyvenv.cfg", "ssl/cacert.pem")
    return {spelling / name for spelling in (prefix, prefix.resolve()) for name in names}


def link_chain(path: Path) -> Iterator[Path]:
    while path.is_symlink():
        path = Path(os.path.normpath(path.parent.resolve() / path.readlink()))
        yield path


def holes(readable: list[Path], protected: Iterable[Path]) -> list[Path]:
    """The protected paths that lie in readable folders, under each name that reaches them."""
    secrets = [path.resolve() for path in (*protected, _BUNDLED_GOALS) if path.exists()]
    real = {folder: folder.resolve() for folder in readable}
    found = {
        folder / secret.relative_to(real[folder])
        for secret, above in ((secret, {secret, *secret.parents}) for secret in secrets)
        for folder in readable
        if real[folder] in above
    }
    return sorted(path for path in found if found.isdisjoint(path.parents))


def environment(temp: Path, temp_as_seen: Path, more: Mapping[str, str]) -> dict[str, str]:
    """Built from nothing, so that no secret is inherited."""
    python = Path(sys.executable)
    path = [str(python.parent), *_SYSTEM_PATH]
    first = [more["PATH"]] if more.get("PATH") else []
    if os.name == "nt":
        system = os.environ.get("SYSTEMROOT", "")
        own = {"SYSTEMROOT": system, "TEMP": str(temp), "TMP": str(temp)}
        path = [*first, path[0], str(Path(system, "System32"))]
        return {**own, **more, "PATH": os.pathsep.join(path)}
    if python.with_name("python").resolve() != python.resolve():
        (temp / ".bin").mkdir()
        (temp / ".bin/python").symlink_to(python)
        path.insert(0, str(temp_as_seen / ".bin"))
    return {
        **settings(),
        **more,
        "PATH": os.pathsep.join([*first, *path]),
        "HOME": str(temp_as_seen),
        "TMPDIR": str(temp_as_seen),
        "MPLCONFIGDIR": str(temp_as_seen / fonts.FOLDER),
    }


def settings() -> dict[str, str]:
    """The variables that are the same for every command."""
    return {
        **({"TZ": os.environ["TZ"]} if "TZ" in os.environ else {}),
        "LANG": "C.UTF-8",
        "TERM": "dumb",
        "MPLBACKEND": "agg",
        "GIT_CONFIG_NOSYSTEM": "1",
        "GIT_OPTIONAL_LOCKS": "0",
        # Git distrusts a project that another user owns, which is no concern in a sandbox.
        "GIT_CONFIG_PARAMETERS": "'safe.directory=*'",
        # Cached bytecode would litter the workspace, and outlive an edit made in the same second.
        "PYTHONDONTWRITEBYTECODE": "1",
        # What was printed before a timeout should not be lost in a buffer.
        "PYTHONUNBUFFERED": "1",
        # numpy reserves memory for a thread on each core, which would use up the limit.
        "OPENBLAS_NUM_THREADS": str(min(os.cpu_count() or 1, 4)),
    }


def bubblewrap_line(
    *,
    folder: Path,
    seen_as: Path,
    temp: Path,
    readable: Sequence[Path],
    holes: Sequence[Path],
    masked: Sequence[Path],
    lent: Sequence[tuple[Path, Path]],
    network: bool,
    writes: bool,
) -> list[str]:
    """`holes` are hidden within `readable`, and `masked` within the folder and what is lent."""
    program = shutil.which("bwrap")
    if program is None:
        raise ToolError("bwrap is not installed")
    line: list[str | Path] = [program, "--unshare-all", *(["--share-net"] if network else [])]
    line += ["--die-with-parent", "--new-session", "--cap-drop", "ALL"]
    line += ["--proc", "/proc", "--dev", "/dev", "--bind", temp, "/dev/shm", "--bind", temp, TEMP]
    inner = [path for path in readable if seen_as in path.parents]
    inner_holes = [hole for hole in holes if any(map(hole.is_relative_to, inner))]
    outer_holes = [hole for hole in holes if seen_as not in hole.parents]
    line += _show([path for path in readable if path not in inner], outer_holes)
    line += ["--bind" if writes else "--ro-bind", folder, seen_as]
    frozen = [hole for hole in (*outer_holes, *inner_holes) if hole.is_dir()]
    for source, place in [(folder, seen_as), *lent]:
        if (source, place) in lent:
            line += ["--ro-bind", source, place]
        for mask in masked:
            if source in mask.parents:
                line += _cover(mask, covered := place / mask.relative_to(source))
                frozen += [covered] if mask.is_dir() else []
    # Python itself may lie in the folder, under a mask.
    line += _show(inner, inner_holes)
    for path in (*frozen, Path("/proc"), Path("/dev"), Path("/")):
        line += ["--remount-ro", path]
    return [*map(str, line), "--chdir", str(seen_as)]


def _show(readable: Sequence[Path], holes: Sequence[Path]) -> list[str | Path]:
    line: list[str | Path] = []
    for path in readable:
        line += ["--ro-bind", path, path]
    return line + [word for path in holes for word in _cover(path, path)]


def _cover(path: Path, place: Path) -> list[str | Path]:
    return ["--tmpfs", place] if path.is_dir() else ["--ro-bind", "/dev/null", place]
