"""A goal file as an MCP tool and as an MCP prompt."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from mcp import types

from runner.engine.launch import preview
from runner.engine.options import Options
from runner.errors import SetupError
from runner.goal.loader import Template
from runner.goal.model import Goal
from runner.wording import one_line


@dataclass(frozen=True)
class ServedGoal:
    template: Template
    preview: Goal
    """With `<name>` for each parameter that has no default."""

    @classmethod
    def of(cls, template: Template) -> "ServedGoal":
        return cls(template, template.preview())

    @property
    def title(self) -> str:
        return self.preview.name

    @property
    def summary(self) -> str:
        prompt = self.preview.prompt
        written = f'Follow the prompt "{prompt.name}".' if prompt else self.template.data["goal"]
        return one_line(str(written), 600)

    def tool(self, name: str) -> types.Tool:
        properties = {
            parameter: {"type": "string"} | self._default(parameter)
            for parameter in self.template.parameters
        }
        schema = {"type": "object", "properties": properties, "additionalProperties": False}
        return types.Tool(
            name=name,
            title=self.title,
            description=f"Run this goal and report how it ended: {self.summary}",
            input_schema=schema | {"required": self.template.required},
        )

    def prompt(self, name: str) -> types.Prompt:
        arguments = [
            types.PromptArgument(name=parameter, required=default is None)
            for parameter, default in self.template.parameters.items()
        ]
        return types.Prompt(
            name=name, title=self.title, description=self.summary, arguments=arguments
        )

    def resolve(self, arguments: Mapping[str, Any]) -> Goal:
        for name, value in arguments.items():
            if isinstance(value, dict | list):
                raise SetupError(f'The argument "{name}" must be text.')
        if missing := [name for name in self.template.required if arguments.get(name) is None]:
            raise SetupError(f'The argument "{missing[0]}" is missing. Give it a value.')
        return self.template.resolve(arguments)

    async def text(self, arguments: Mapping[str, Any], options: Options) -> str:
        """The task for the client's own model. The checks stay out of it."""
        # A client's form sends an optional field that was left blank as "".
        required = self.template.required
        goal = self.resolve({k: v for k, v in arguments.items() if v or k in required})
        task = (await preview(goal, options))[0].task if goal.prompt else goal.goal
        rules = "\n- ".join(["Constraints:", *goal.constraints]) if goal.constraints else None
        return "\n\n".join(part.strip() for part in (goal.persona, task, rules) if part)

    def _default(self, parameter: str) -> dict[str, str]:
        default = self.template.parameters[parameter]
        is_shown = default is not None and parameter not in self.template.secret_parameters
        return {"default": str(default)} if is_shown else {}
