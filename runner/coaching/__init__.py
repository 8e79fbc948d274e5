"""All that exists only to help a small model. The engine knows it as one `Coach`."""

from runner.coaching.coach import Chore, Coach, Route

__all__ = ["Chore", "Coach", "Route", "coach_for"]


def coach_for(is_coached: bool) -> Coach:
    if not is_coached:
        return Coach()
    from runner.coaching.small_models import SmallModelCoach

    return SmallModelCoach()
