"""End a run whose budget has run out."""

from runner.engine.run import Run, Stop


def stop_at_limits(run: Run, *, steps: bool = True) -> None:
    """Called before each model call. An unusable reply uses up a step like any other."""
    state, limits = run.state, run.limits
    spent: dict[str, tuple[float, float | None]] = {
        "steps": (
            state.step_count - state.inherited + state.unusable,
            limits.steps if steps else None,
        ),
        "tokens": (state.usage.total_tokens, limits.tokens),
        "cost": (state.usage.cost or 0, limits.cost),
        "seconds": (run.journal.clock.elapsed, limits.seconds),
    }
    for name, (used, limit) in spent.items():
        if limit is not None and used >= limit and used:
            raise limit_reached(name, limit)


def limit_reached(name: str, limit: float) -> Stop:
    amount = f"${limit:g} in cost" if name == "cost" else f"{limit:,.10g} {name}"
    amount = amount.removesuffix("s") if limit == 1 else amount
    return Stop("limit", f"The limit of {amount} was reached. Raise it with --limit {name}=N.")
