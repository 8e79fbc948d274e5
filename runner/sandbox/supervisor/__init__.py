"""The process that confines one command, watches it and ends it. Standard library only."""

from typing import TypedDict


class Plan(TypedDict):
    sandbox: str
    wrapper: list[str]
    command: list[str]
    input: int
    """The descriptor that becomes the command's standard input."""
    environment: dict[str, str]
    readable: list[str]
    lent: list[str]
    """Readable too, even if it is itself a hole."""
    holes: list[str]
    writable: list[str]
    network: bool
    memory_mb: int
    file_bytes: int
    processes: int
    runner_pid: int
    newest_landlock: int
