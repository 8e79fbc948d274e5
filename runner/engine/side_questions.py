"""Put small questions from a script or a check to the run's model, each in a fresh context."""

import asyncio
import json
import math
import re
import time
from collections.abc import Sequence
from datetime import date
from typing import Any, Literal

from runner.coaching import Coach
from runner.engine.run import Run, Stop, limit_reached, stop_at_limits
from runner.errors import ToolError
from runner.models.interface import (
    ContextOverflow,
    Message,
    Model,
    ModelError,
    Request,
    Unsupported,
    Usage,
)
from runner.steplog.events import Call, Consulted
from runner.wording import one_line

_AT_ONCE = 4
_FORMS: dict[str, tuple[str, dict[str, Any]]] = {
    "str": ("the answer alone, as briefly as you can", {"type": "string"}),
    "int": ("a whole number alone", {"type": "integer"}),
    "float": ("a number alone, with a decimal point and no thousands marks", {"type": "number"}),
    "bool": ("true or false alone", {"type": "boolean"}),
    "date": ("a date alone, as YYYY-MM-DD", {"type": "string", "format": "date"}),
}
_REASONING = re.compile(r"(?s)^.*</think>")


async def consult(
    run: Run,
    call: Call,
    questions: Sequence[str],
    choices: Sequence[str] | None = None,
    returns: str = "str",
    by: Literal["script", "judge"] = "script",
) -> list[Any]:
    """The answers, in order. A question that the log has answered is not asked again."""
    if returns not in _FORMS or (choices is not None and not choices):
        raise ToolError(f"Give some choices, or for returns one of {', '.join(_FORMS)}.")
    form = json.dumps(list(choices), ensure_ascii=False) if choices else returns
    past = (asked for step in run.state.steps for asked in step.asks)
    known = {one.question: one.answer for one in past if one.form == form and not one.problem}
    new = [
        q for q in dict.fromkeys(questions) if run.journal.public(q) not in known and q not in known
    ]
    if by == "script" and run.state.asks + len(new) > run.limits.asks:
        raise limit_reached("asks", run.limits.asks)
    asker = Asker(run.model, run.coach, choices, returns, run.state.config.sampling)

    async def work(waiting: Any) -> None:
        for question in waiting:
            stop_at_limits(run, steps=False)
            event = Consulted(
                step=run.state.step_count, call_id=call.id, by=by, question=question, form=form
            )
            await asker.answer(event)
            run.record(event)
            if event.problem:
                raise ToolError(f'{event.problem} The question: "{one_line(question, 100)}"')
            known[question] = event.answer

    # The first goes alone, to put the start that they share in the server's cache.
    await work(new[:1])
    rest = iter(new[1:])
    workers = [asyncio.ensure_future(work(rest)) for _ in range(_AT_ONCE)]
    try:
        await asyncio.gather(*workers)
    finally:
        for worker in workers:
            worker.cancel()
    return [known[q] if q in known else known[run.journal.public(q)] for q in questions]


class Asker:
    def __init__(
        self,
        model: Model,
        coach: Coach,
        choices: Sequence[str] | None,
        returns: str = "str",
        sampling: dict[str, Any] | None = None,
    ) -> None:
        self._model, self._choices, self._returns = model, choices, returns
        self._sampling, self._for_choices = sampling or {}, coach.choice_sampling
        wanted, schema = _FORMS[returns]
        if choices:
            wanted = f"exactly one of: {', '.join(choices)}"
            schema = {"type": "string", "enum": list(choices)}
        self._rule = f"Reply with {wanted}."
        if model.schema_style == "strict":  # It takes nothing but an object.
            fields = {"properties": {"answer": schema}, "required": ["answer"]}
            schema = {"type": "object", **fields, "additionalProperties": False}
        self._schema = schema if choices or returns != "str" else None

    async def answer(self, event: Consulted) -> None:
        """Fill in the event. A reply in the wrong form is shown back to the model once."""
        began = time.perf_counter()
        messages: list[Message] = [
            {"role": "system", "content": f"Answer the question. {self._rule}"},
            {"role": "user", "content": event.question},
        ]
        for is_first in (True, False):
            try:
                text, usage = await self._complete(messages, is_first)
            except ContextOverflow:
                event.problem = "It is too long for the model. Ask about less text at a time."
                break
            except ModelError as error:  # It must not pass for a fault of the script.
                raise Stop("model_error", str(error), cause=error.cause) from None
            event.usage += usage
            try:
                event.answer, event.problem = self._read(text), None
                break
            except (ValueError, TypeError, KeyError):
                event.problem = f'The answer "{one_line(text, 80)}" is not of the form asked for.'
                said = {"role": "assistant", "content": text or "(no reply)"}
                messages += [said, {"role": "user", "content": self._rule}]
        event.seconds = round(time.perf_counter() - began, 3)

    async def _complete(self, messages: list[Message], is_first: bool) -> tuple[str, Usage]:
        schema, sampling = self._schema, self._sampling
        if is_first and self._choices and self._for_choices:
            schema, sampling = None, {**self._for_choices, **sampling}
        try:
            request = Request(messages, reply_schema=schema, sampling=sampling)
            reply = await self._model.complete(request)
        except Unsupported:
            if schema is None:
                raise
            self._schema = None
            return await self._complete(messages, is_first)
        is_whole = reply.finish_reason not in ("length", "content_filter")
        text = _REASONING.sub("", reply.message.get("content") or "") if is_whole else ""
        return text.strip(), reply.usage

    def _read(self, text: str) -> Any:
        try:
            value = json.loads(text)
        except ValueError:
            value = text
        if isinstance(value, dict) and list(value) == ["answer"]:
            value = value["answer"]
        elif not isinstance(value, str):
            value = text
        word = str(value).strip("\"'`*. ").casefold()
        if self._choices:
            loosely = {choice.strip("\"'`*. ").casefold(): choice for choice in self._choices}
            return value if value in self._choices else loosely[word]
        match self._returns:
            case "bool":
                return {"true": True, "yes": True, "false": False, "no": False}[word]
            case "date":
                return date.fromisoformat(word).isoformat()
            case "int" | "float":
                number = float(str(value).strip("\"'`* ").removesuffix("."))
                if not math.isfinite(number) or (self._returns == "int" and number % 1):
                    raise ValueError(word)
                return number if self._returns == "float" else int(word.partition(".")[0])
        if not word:
            raise ValueError(text)
        return str(value)
