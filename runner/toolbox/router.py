"""Find a tool by name, validate its arguments, and call it under a timeout."""

import asyncio
import copy
import re
import time
from collections.abc import Iterable, Sequence
from dataclasses import asdict, replace
from typing import Any

from runner.errors import ToolError
from runner.files.paths import spelt_out
from runner.formats.tables.notes import Doubted
from runner.sandbox.workspace import Workspace
from runner.steplog.events import FINISH, GIVE_UP, Call, CallFinished, ToolSpec
from runner.toolbox.tool import Context, InvalidArguments, NothingToDo, Output, Tool, Traits
from runner.wording import clip


def _ending(name: str, argument: str, description: str) -> ToolSpec:
    parameters = {
        "type": "object",
        "properties": {argument: {"type": "string"}},
        "required": [argument],
        "additionalProperties": False,
    }
    return ToolSpec(name, description, parameters, read_only=True, origin="runner")


FINISH_SPEC = _ending(FINISH, "answer", "End the task and give the answer.")
GIVE_UP_SPEC = _ending(
    GIVE_UP,
    "reason",
    "End the task if it cannot be done, as when data is missing. Never invent data.",
)

# A tool that fills its page still needs room to say how to get the next.
_FOOTER_CHARS = 1000
_FIRST_WORD = re.compile(r"(?:\s|(?:--|#).*)*+(\w+)")


def languages_of(specs: Iterable[ToolSpec]) -> dict[str, str]:
    """For each language of fenced blocks, the tool that runs it. A later tool takes precedence."""
    general_last = sorted(specs, key=lambda spec: not spec.opens_with)
    return {spec.language: spec.name for spec in general_last if spec.language}


def tool_meant(specs: Sequence[ToolSpec], name: str, args: dict[str, Any]) -> str:
    """A program goes to the tool of its language that `opens_with` its first word, if one does."""
    language = next((spec.language for spec in specs if spec.name == name), None)
    for spec in specs if language else ():
        takes = spec.parameters["properties"].keys() if spec.language == language else ()
        if takes and args.keys() <= takes:
            word = _FIRST_WORD.match(str(args.get(next(iter(takes)), "")))
            if word and word[1].lower() in spec.opens_with:
                return spec.name
    return name


class Router:
    def __init__(self, tools: Iterable[Tool], answer_schema: dict[str, Any] | None = None) -> None:
        self._tools: dict[str, Tool] = {}
        self._finish = _finish(answer_schema)
        self.add(tools)

    def add(self, tools: Iterable[Tool]) -> None:
        """A name that is taken stays with the tool that has it."""
        given = {tool.spec.name: tool for tool in tools}
        self._tools |= {name: tool for name, tool in given.items() if name not in self._tools}
        self.specs = [tool.spec for tool in self._tools.values()]
        if GIVE_UP not in self._tools:  # A user's tool may have had the name first.
            self.specs.append(GIVE_UP_SPEC)
        self.specs.append(self._finish)
        self.languages = languages_of(self.specs)
        self.schemas = {spec.name: spec.parameters for spec in self.specs}

    def names_of(self, name: str) -> set[str]:
        """A tool's name and its aliases."""
        return {name, *(self._tools[name].aliases if name in self._tools else ())}

    def ends(self, call: Call) -> bool:
        """Whether it is the runner's own `finish` or `give_up`."""
        return call.tool in self.schemas and call.tool not in self._tools

    def traits(self, name: str) -> Traits:
        return self._tools[name].traits if name in self._tools else {}

    def validate(self, name: str, args: dict[str, Any]) -> None:
        """Raise `InvalidArguments` unless the call can be made."""
        if name in self._tools or name not in self.schemas:
            self._find(name).validate(args)

    async def call(
        self, step: int, call: Call, workspace: Workspace, context: Context
    ) -> CallFinished:
        """Make the call. Whatever goes wrong in the tool becomes its result."""
        began, unknown = time.perf_counter(), False
        deadline = asyncio.timeout(None)
        images: list[str] = []
        try:
            tool = self._find(call.tool)
            async with asyncio.timeout(tool.timeout) as deadline:
                context = copy.copy(context)  # The caller may share its own between calls.
                context.deadline, context.images = deadline, images
                output = await tool.invoke(call.args, workspace, context)
        except Doubted as error:
            output = Output(str(error), {"doubts": list(map(asdict, error.notes))}, ok=False)
        except NothingToDo as idle:
            output = idle.output(context.leaves)
        except (ToolError, InvalidArguments) as error:
            output = Output(str(error), ok=False)
        except asyncio.CancelledError:
            if (task := asyncio.current_task()) and task.cancelling():
                raise
            output = Output(f"{call.tool} was cancelled from within.", ok=False)
        except (Exception, SystemExit) as error:
            output = Output(f"{type(error).__name__}: {error}", ok=False)
            if deadline.expired():
                unknown = not tool.stoppable
                output = Output(_timed_out(tool), ok=False)
        text = clip(output.text, context.page_chars + _FOOTER_CHARS)
        return CallFinished(
            step=step,
            call_id=call.id,
            ok=output.ok,
            output=spelt_out(text),
            structured={"images": images} if images else output.structured,
            unknown=unknown or output.unknown,
            seconds=round(time.perf_counter() - began, 4),
        )

    def _find(self, name: str) -> Tool:
        if name not in self._tools:
            raise InvalidArguments(f'There is no tool "{name}". Use: {", ".join(self.schemas)}.')
        return self._tools[name]


def _finish(answer_schema: dict[str, Any] | None) -> ToolSpec:
    if not answer_schema:
        return FINISH_SPEC
    # References start from the root, which is now the call's arguments.
    shared = {key: answer_schema[key] for key in ("$defs", "definitions") if key in answer_schema}
    answer = {key: part for key, part in answer_schema.items() if key not in (*shared, "$schema")}
    fields = {"properties": {"answer": answer}}
    return replace(FINISH_SPEC, parameters=FINISH_SPEC.parameters | fields | shared)


def _timed_out(tool: Tool) -> str:
    fate = "was stopped" if tool.stoppable else "could not be stopped, so its outcome is unknown"
    return f"{tool.spec.name} timed out after {tool.timeout:g} s and {fate}."
