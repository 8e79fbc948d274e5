"""`output_type=`: the schema that the model is shown, and the value that the caller gets."""

from typing import Any

import pydantic

from runner.errors import SetupError
from runner.steplog.verdict import CheckResult


class TypedAnswer:
    def __init__(self, output_type: Any) -> None:
        try:
            self._adapter: pydantic.TypeAdapter[Any] = pydantic.TypeAdapter(output_type)
            self.schema = self._adapter.json_schema()
        except (pydantic.PydanticUserError, TypeError) as error:
            raise SetupError(
                f"output_type: JSON cannot describe {output_type!r}. "
                "Use a pydantic model, a dataclass, or a type such as int or list[str]."
            ) from error

    def read(self, answer: str) -> Any:
        """Raises `pydantic.ValidationError`. Text comes bare, and any other value as JSON."""
        try:
            return self._adapter.validate_python(answer)
        except pydantic.ValidationError as as_text:
            try:
                return self._adapter.validate_json(answer)
            except pydantic.ValidationError as as_json:
                raise as_text if self.schema.get("type") == "string" else as_json from None

    def failures(self, answer: str) -> list[CheckResult]:
        """A right type proves nothing of the result, so a pass is no check."""
        try:
            self.read(answer)
        except pydantic.ValidationError as error:
            faults = [
                f"{'.'.join(map(str, fault['loc'])) or 'answer'}: {fault['msg']}."
                for fault in error.errors()[:5]
            ]
            problem = f"The answer has the wrong form. {' '.join(faults)}"
            return [CheckResult("answer", "answer", False, problem, detail=problem)]
        return []
