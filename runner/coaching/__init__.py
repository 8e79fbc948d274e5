"""All that exists only to help a small model: worked examples, reminders and restarts."""

from typing import Literal

from runner.models.choice import is_small

Setting = Literal["auto"] | bool


def applies(setting: Setting, model: str | None) -> bool:
    """With no model named, the embedded one runs."""
    return is_small(model or "local") if setting == "auto" else setting
