"""The Linux calls that Python has no wrapper for."""

import ctypes
import os
import struct
from contextlib import suppress
from functools import cache

_SET_PARENT_DEATH_SIGNAL, _SET_SUBREAPER, _SET_NO_NEW_PRIVILEGES = 1, 36, 38
_CAPABILITIES_VERSION_3 = 0x20080522
_NEW_MOUNT_NAMESPACE = 0x20000
_READ_ONLY, _REMOUNT, _BIND, _RECURSIVE, _SLAVE = 1, 32, 4096, 16384, 1 << 19


@cache
def _libc() -> ctypes.CDLL:
    return ctypes.CDLL(None, use_errno=True)


def call(function: str, *arguments: int | bytes | None) -> int:
    values = [ctypes.c_long(value) if isinstance(value, int) else value for value in arguments]
    result: int = getattr(_libc(), function)(*values)
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def adopt_orphans() -> None:
    """Keep every descendant a descendant, even after setsid or a double fork."""
    call("prctl", _SET_SUBREAPER, 1, 0, 0, 0)


def die_with_parent() -> None:
    call("prctl", _SET_PARENT_DEATH_SIGNAL, 9, 0, 0, 0)


def drop_privileges() -> None:
    """Give up all capabilities for good: not even root regains one by starting a program."""
    call("prctl", _SET_NO_NEW_PRIVILEGES, 1, 0, 0, 0)
    call("capset", struct.pack("Ii", _CAPABILITIES_VERSION_3, 0), bytes(24))


def freeze_device_modes() -> None:
    """Make /dev read-only for this process and its children; the devices themselves still work.

    Bubblewrap passes in the real /dev/null, and root owns that, so could change its mode.
    """
    with suppress(OSError):
        call("unshare", _NEW_MOUNT_NAMESPACE)
        call("mount", None, b"/", None, _RECURSIVE | _SLAVE, None)
        call("mount", None, b"/dev", None, _REMOUNT | _BIND | _READ_ONLY, None)
