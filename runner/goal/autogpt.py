"""Reads AutoGPT's `ai_settings.yaml` as a goal."""

from collections.abc import Collection
from difflib import get_close_matches
from typing import Any

from runner.goal.origin import Origin

KEYS = ("ai_name", "ai_role", "ai_goals", "api_budget")


def translate(
    data: dict[str, Any], origin: Origin, known_keys: Collection[str]
) -> tuple[dict[str, Any], Origin, list[str]]:
    """AutoGPT's keys become ours, and our own stay. Each of the rest gets a note."""
    ours, notes = {}, []
    for key, value in data.items():
        if key in KEYS:
            continue
        # A misspelt "checks" or "api_budget" stays, to be refused: it must not vanish.
        if get_close_matches(key.lower(), [*known_keys, *KEYS], n=1, cutoff=0.8):
            ours[key] = value
        else:
            notes.append(f'{origin.where((key,))}: "{key}" means nothing here, and is ignored.')
    if "goal" in ours:
        raise origin.error(("goal",), '"goal" does not mix with AutoGPT\'s keys. Use "ai_goals".')
    goals = data.get("ai_goals") or []
    aims = [aim for aim in map(_sentence, goals if isinstance(goals, list) else [goals]) if aim]
    if not aims:
        raise origin.error(("ai_goals",), '"ai_goals" is missing or empty. List at least one.')
    numbered = (f"{number}. {aim}" for number, aim in enumerate(aims, 1))
    ours["goal"] = aims[0] if len(aims) == 1 else "\n".join(numbered)
    name, role = _sentence(data.get("ai_name")), _sentence(data.get("ai_role"))
    if name:
        ours.setdefault("name", name)
    if name or role:
        ours.setdefault("persona", "You are " + ", ".join(filter(None, (name, role))))
    try:
        budget = float(data.get("api_budget") or 0)
    except (TypeError, ValueError):
        budget = -1
    if not 0 <= budget < float("inf"):
        raise origin.error(("api_budget",), '"api_budget" must be dollars, or 0 for no cap.')
    if budget and isinstance(limits := ours.get("limits", {}), dict):
        ours["limits"] = {"cost": budget, **limits}
    return ours, Origin(origin.label, {**origin.lines, "goal": origin.line(("ai_goals",))}), notes


def _sentence(value: Any) -> str:
    """AutoGPT accepts a goal that has a colon in it, which YAML reads as a mapping."""
    if isinstance(value, dict):
        return "; ".join(f"{key}: {_sentence(item)}" for key, item in value.items())
    if isinstance(value, list):
        return ", ".join(map(_sentence, value))
    return (value or "").strip()
