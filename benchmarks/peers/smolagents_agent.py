"""Runs one task with smolagents in the current folder: a job in on stdin, its outcome on stdout.

This runs in smolagents' own environment, with its default prompts and restricted interpreter.
A job's `imports` lets the code agent import those modules, and open files.
"""

import json
import sys
import time
from contextlib import redirect_stdout
from typing import Any

import openai
from smolagents import AgentGenerationError, CodeAgent, LogLevel, OpenAIModel, ToolCallingAgent
from smolagents.memory import ActionStep
from smolagents.models import ChatMessage, MessageRole
from smolagents_tools import TOOLS

AGENTS = {"tool-calling": ToolCallingAgent, "code": CodeAgent}
SERVER_FAULTS = (openai.APIConnectionError, openai.AuthenticationError, openai.NotFoundError)


class BudgetedModel(OpenAIModel):
    """Stops at a number of output tokens, which unlike a clock is fair on a busy machine."""

    def __init__(self, job: dict[str, Any]) -> None:
        super().__init__(
            job["model"],
            api_base=job["base_url"],
            api_key=job["api_key"],
            client_kwargs={"timeout": 1800, "max_retries": 0},
            temperature=0,
        )
        self.job = job
        self.input_tokens = self.output_tokens = 0

    @property
    def tokens_left(self) -> int:
        return self.job["output_tokens"] - self.output_tokens

    def generate(self, *args: Any, **options: Any) -> Any:
        if self.tokens_left <= 0:
            raise RuntimeError("The output tokens are used up.")
        max_tokens = min(self.job["reply_tokens"], self.tokens_left)
        if options.get("tools_to_call_from"):
            # Else a small model answers in the same reply as its first look, which is refused.
            options["parallel_tool_calls"] = False
        try:
            reply = super().generate(*args, max_tokens=max_tokens, **options)
        except SERVER_FAULTS as error:  # Not the agent's failure, so it must not be scored.
            raise SystemExit(f"{self.job['base_url']}: {error}") from error
        self.input_tokens += reply.token_usage.input_tokens
        self.output_tokens += reply.token_usage.output_tokens
        return reply


def attempt(job: dict[str, Any]) -> dict[str, Any]:
    model = BudgetedModel(job)
    tools = [TOOLS[name] for name in job["tools"]]
    called = record_calls(tools)
    settings: dict[str, Any] = {"max_steps": job["steps"], "verbosity_level": LogLevel.OFF}
    if imports := job.get("imports"):
        settings["additional_authorized_imports"] = imports
        settings["executor_kwargs"] = {"additional_functions": {"open": open}}
    agent = AGENTS[job["agent"]](tools, model, **settings)
    if not job["answer_counts"]:
        # Out of steps, the agent sums up under a new prompt. That is slow, and changes no file.
        agent.provide_final_answer = lambda *_: ChatMessage(MessageRole.ASSISTANT, "")
    started, answer = time.perf_counter(), ""
    try:
        result = agent.run(job["task"], return_full_result=True)
        answer, ended = str(result.output), "answer" if result.state == "success" else "steps"
    except AgentGenerationError as error:
        ended = "tokens" if model.tokens_left <= 0 else f"error: {error}"
    steps = [s for s in agent.memory.steps if isinstance(s, ActionStep) and s.model_output_message]
    return {
        "ended": ended,
        "steps": len(steps),
        "input_tokens": model.input_tokens,
        "output_tokens": model.output_tokens,
        "seconds": round(time.perf_counter() - started, 1),
        "answer": answer,
        "called": called,
        "trace": [describe(step) for step in steps],
    }


def record_calls(tools: list[Any]) -> list[str]:
    """A list that gains a tool's name at each successful call, also from within code."""
    called: list[str] = []

    def recording(name: str, forward: Any) -> Any:
        def call(*args: Any, **options: Any) -> Any:
            result = forward(*args, **options)
            called.append(name)
            return result

        return call

    for tool in tools:
        tool.forward = recording(tool.name, tool.forward)
    return called


def describe(step: ActionStep) -> dict[str, Any]:
    calls = step.model_output_message.tool_calls or []
    return {
        "reply": step.model_output,
        "calls": [[call.function.name, call.function.arguments] for call in calls],
        "result": str(step.error or step.observations)[:500],
    }


if __name__ == "__main__":
    with redirect_stdout(sys.stderr):
        outcome = attempt(json.load(sys.stdin))
    print(json.dumps(outcome))
