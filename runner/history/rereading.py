"""Read a recorded reply with today's parser, and compare that with how it was read then."""

import json
from itertools import zip_longest
from typing import Any

from runner.goal.builtins import BUILTIN_TOOLS
from runner.protocols import protocol_named
from runner.protocols.parser import UnusableReply
from runner.steplog.events import FINISH, Call, Decided, ReplyRefused, call_text
from runner.steplog.state import RunState
from runner.toolbox.loading import builtin_tools
from runner.toolbox.router import Router
from runner.toolbox.tool import InvalidArguments


def reread(state: RunState, then: Decided | ReplyRefused) -> str | None:
    """What differs about the state's latest reply, if anything."""
    protocol, reply = protocol_named(state.config.protocol), state.attempts[-1].reply
    try:
        now = protocol.read(reply, _RecordedTools(state, then), state.call_ids)
    except UnusableReply as error:
        if isinstance(then, ReplyRefused):
            return None
        return f"the reply was read as {_shown(then.calls[0])}, but is refused now: {error}"
    if isinstance(then, ReplyRefused):
        return f"the reply was refused ({then.problem}), but is now read as {_shown(now.calls[0])}"
    for old, new in zip_longest(then.calls, now.calls):
        if _essence(old) != _essence(new):
            return f"the reply was read as {_shown(old)}, but is now read as {_shown(new)}"
    return None


def _essence(call: Call | None) -> object:
    """As JSON, in which 1, 1.0 and true all differ."""
    if call is None:
        return None
    return call.tool, None if call.problem else json.dumps(call.args, sort_keys=True)


def _shown(call: Call | None) -> str:
    if call is None:
        return "no further call"
    return f"an unusable call of {call.tool}" if call.problem else call_text(call, 200)


class _RecordedTools:
    """Today's built-ins. The code of other tools is not loaded, so the log gives their verdicts."""

    def __init__(self, state: RunState, then: Decided | ReplyRefused) -> None:
        specs = state.config.tools
        builtins = [s.name for s in specs if s.origin == "builtin" and s.name in BUILTIN_TOOLS]
        self._today, self._then = Router(builtin_tools(builtins)), then
        self.schemas = {s.name: self._today.schemas.get(s.name, s.parameters) for s in specs}
        self.languages = {s.language: s.name for s in specs if s.language}

    def validate(self, name: str, args: dict[str, Any]) -> None:
        if name == FINISH or name in self._today.schemas or name not in self.schemas:
            self._today.validate(name, args)
        elif self._was_refused(name, args):
            raise InvalidArguments(f"{name} refused its arguments.")

    def _was_refused(self, name: str, args: dict[str, Any]) -> bool:
        if isinstance(self._then, ReplyRefused):
            return name in self._then.problem
        calls = [call for call in self._then.calls if call.tool == name]
        was_made = any(call.args == args and not call.problem for call in calls)
        return not was_made and any(call.problem for call in calls)
