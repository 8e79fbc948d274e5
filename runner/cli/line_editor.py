"""The prompt of `runner chat`: editing, completion, and a history that only its owner can read."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

from prompt_toolkit import PromptSession
from prompt_toolkit.completion import CompleteEvent, Completer, Completion, PathCompleter
from prompt_toolkit.document import Document
from prompt_toolkit.history import FileHistory, History, InMemoryHistory

from runner.config import state_runs_dir


class Completions(Completer):
    """A command at the start of the line, and a path anywhere."""

    def __init__(self, commands: Sequence[str]) -> None:
        self._commands, self._paths = commands, PathCompleter(expanduser=True)

    def get_completions(self, document: Document, event: CompleteEvent) -> Iterator[Completion]:
        typed = document.text_before_cursor
        if names := [name for name in self._commands if name.startswith(typed)]:
            yield from (Completion(name.removeprefix(typed), display=name) for name in names)
        elif word := typed.rpartition(" ")[2]:
            yield from self._paths.get_completions(Document(word), event)


def line_editor(commands: Sequence[str]) -> Callable[[], str]:
    """Gives a function like `input`."""
    session = PromptSession[str](
        history=_history(),
        completer=Completions(commands),
        complete_while_typing=False,
        reserve_space_for_menu=4,
    )

    def read() -> str:
        print()
        while True:
            with suppress(KeyboardInterrupt):  # As in a shell, it only clears the line.
                return session.prompt("> ")

    return read


def _history() -> History:
    file = state_runs_dir().with_name("chat-history")
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.touch(0o600)
        file.chmod(0o600)
    except OSError:
        return InMemoryHistory()
    return FileHistory(file)
