"""Which hosts the user has named, and which calls could tell any other host about their files."""

from collections.abc import Iterator
from contextlib import suppress

from runner.engine.lineage import lineage
from runner.engine.run import Run
from runner.steplog.events import Call
from runner.toolbox.addresses import grants_of, host_of, plain, requested_urls, urls_in


def granted_hosts(run: Run) -> tuple[str, ...]:
    named = (grant for url in _named_urls(run) for grant in grants_of(url))
    return (*run.goal.sandbox.hosts, *named)


def may_disclose(run: Run, call: Call) -> bool:
    """Whether the call sends words of the model's own to a host that the user did not name."""
    composed = composed_urls(run, call)
    hosts = {host_of(url) for url in plain(granted_hosts(run))} if composed else set()
    return any(url is None or host_of(url) not in hosts for url in composed)


def composed_urls(run: Run, call: Call) -> list[str | None]:
    """Where the call sends what the model may have taken from the user's files."""
    sends_to = run.router.traits(call.tool).get("sends_to")
    is_saved = run.actor.recipe and run.actor.recipe.saved_from
    if not sends_to or call.problem or is_saved or not _has_users_files(lineage(run)[-1]):
        return []
    if (urls := sends_to(call.args)) is None:
        return [None]
    given = {*_named_urls(run), *(link for one in lineage(run) for link in _links(one))}
    return [url for url in plain(urls) if url not in given]


def _named_urls(run: Run) -> list[str]:
    """The goal of a delegated run is a model's writing, so only the outermost one counts."""
    top = lineage(run)[-1]
    hints = (note.text for step in top.state.steps for note in step.notes if note.about == "hint")
    return [*requested_urls(top.goal), *urls_in("\n".join(hints))]


def _has_users_files(run: Run) -> bool:
    theirs = (shot for shot in run.state.snapshots if shot.cause in ("start", "outside"))
    return bool(run.goal.sandbox.read) or any(shot.changed or shot.skipped for shot in theirs)


def _links(run: Run) -> Iterator[str]:
    for step in run.state.steps:
        for call in step.calls:
            if "sends_to" in run.router.traits(call.tool) and call.id in step.results:
                with suppress(TypeError, KeyError):
                    yield from step.results[call.id].structured["links"]
