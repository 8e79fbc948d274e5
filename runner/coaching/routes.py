"""The routes to a chore's result, each a closing line that sends the model down it.

Offered several, a small model takes the one that it knows best, whether it fits or not.
"""

from collections.abc import Sequence

from runner.coaching.chores import new_names
from runner.coaching.coach import Chore, Route
from runner.formats.sketches import Profile
from runner.steplog.events import ToolSpec

_UNNAMED_OUTPUT = "result.csv"


def routes(
    chore: Chore, protocol: str, tools: Sequence[ToolSpec], profile: Profile, task: str
) -> list[Route]:
    """The likeliest is first. A vote and restarts take them by turns."""
    new = new_names(task, profile.text)
    output = new[0] if len(new) == 1 else ""
    if chore.kind == "notes" and profile.whole_files:
        # Free to choose, the model "opens" a file by editing it.
        usual = "Answer a question with finish. Edit a file only if the task says so."
        wanted = f"Write {output}." if output and chore.wants == "files" else usual
        return [Route("notes", f"You have seen all of the files. {wanted}")]
    if chore.wants == "files" and chore.kind in ("tables", "folders") and not new:
        output = _UNNAMED_OUTPUT
    if chore.kind in ("notes", "any") or protocol != "text":
        return [Route("free", "", output)]
    offered = {tool.language for tool in tools}
    judging = " Judge the texts with ask_each." * (chore.kind == "judgement")
    saving = f" Save it as {output}." * (output == _UNNAMED_OUTPUT)
    script = f"Reply with a line of plan, then a ```python block.{judging}{saving}"
    scripts = [Route("script", script, output)] * ("python" in offered)
    queries = _queries(profile, output) if "sql" in offered and profile.tables else []
    match chore.kind:
        case "changes" if any(tool.bulk for tool in tools):
            rule = Route("bulk tool", "Reply with one JSON action.")
            found = [rule, rule, rule, *scripts]
        case "edits" if any(tool.opens_with for tool in tools):
            block = "a ```sql block with one UPDATE, INSERT, DELETE or ALTER TABLE"
            edit = Route("edit", f"Reply with a line of plan, then {block}.")
            found = [edit, edit, *scripts]
        case "tables":
            found = [*queries, *scripts]
        case "folders":
            # A script searches a text that it has been shown. With none, it could only guess.
            has_text = len(profile.parts) > len(profile.tables)
            found = [*scripts, *queries[-1:]] if has_text else [*queries, *scripts]
        case _:
            found = scripts or queries
    return found or [Route("free", "", output)]


def _queries(profile: Profile, output: str) -> list[Route]:
    # Left to itself, the model writes the right query, and does not save its rows.
    block = f"a ```sql{f' save_as={output}' if output else ''} block."
    unions = [table.table for table in profile.tables if table.kind == "files" and table.table]
    block += f" FROM {unions[0]} gives the rows of all the files." if unions else ""
    return [
        Route("query", f"Reply with only {block}", output),
        Route("planned query", f"Reply with a line of plan, then {block}", output),
    ]
