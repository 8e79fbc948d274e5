"""Python scripts and shell commands, confined to the workspace by the operating system."""

from typing import Any

from runner import Context, ToolError, Workspace, tool
from runner.formats.effects import left_out
from runner.formats.tables.notes import Doubted, Note, cause, notes_from, remarks
from runner.programs import script_imports
from runner.wording import clip


@tool(timeout=None, scope="sandbox", language="python")
async def run_python(code: str, workspace: Workspace, context: Context) -> Any:
    """A script, with pandas but no network. It has find_files(folder, pattern),
    read_text(path), read_table(path), write_table(rows, path) and, to judge texts one by one,
    ask(question, choices=None, returns=str) and ask_each(questions, ...).
    """
    from runner.sandbox.programs import run_program
    from runner.toolbox.tool import Output

    async def answer(message: Any) -> list[Any]:
        """An error here ends the script, which could otherwise catch it and make an answer up."""
        match message:
            case {"questions": [*questions], "choices": [*_] | None, "returns": str(returns)}:
                choices = message["choices"] and [str(choice) for choice in message["choices"]]
                try:
                    return await context.consult(list(map(str, questions)), choices, returns)
                except ToolError as error:
                    raise ToolError(f"ask failed. {error}\nNo file was changed.") from None
        raise ToolError("ask was given no question. No file was changed.")

    request = {"code": code, "parameters": dict(context.parameters), "tables": workspace.tables}
    module, *imports = script_imports(code)
    result = await run_program(workspace, module, request, answer=answer, imports=imports)
    printed = clip(result.output.strip(), context.page_chars // 3)
    if result.exit_code and (doubts := notes_from((result.reply or {}).get("doubts"))):
        error = Doubted(doubts)
        error.args = ("\n".join([*map(_with_remedy, doubts[:4]), "No file was changed."]),)
        raise error
    if result.exit_code:
        raise ToolError(f"{printed or 'The script failed.'}\nNo file was changed.")
    match result.reply:
        case {"read": [*read], "notes": [*told]} if all(isinstance(s, str) for s in read):
            notes = [*remarks(notes_from(told)), *left_out(workspace, read)]
        case _:
            read, told, notes = [], [], []
    text = "\n".join(filter(None, [printed, *notes])) or "It ran."
    return Output(text, structured={"printed": printed, "sources": read[:50], "notes": told})


# The sandbox has a time limit of its own, and unlike a tool's timeout it keeps the output.
@tool(timeout=None, scope="sandbox")
async def run_command(command: str, workspace: Workspace) -> Any:
    """Run a shell command in the workspace and return its exit status and output."""
    from runner.toolbox.tool import Output

    result = await workspace.run(command)
    printed = result.output.rstrip()
    return Output(
        f"Exit status {result.exit_code}\n{printed or '(no output)'}",
        structured={"exit_code": result.exit_code, "printed": printed},
    )


def _with_remedy(note: Note) -> str:
    """A question is for the user to answer. A doubt comes with the ways to say what is meant."""
    ways = [(choice.settings, f" for {choice.example}") for choice in note.choices]
    if note.column and not ways:
        ways = [({"columns": {note.column: "text"}}, " to take it as it is")]
    calls = [
        f"read_table(path, {', '.join(f'{key}={value!r}' for key, value in said.items())}){gives}"
        for said, gives in ways
    ]
    can_say = note.stance == "doubt" and calls
    return cause(note) + (f". Say what you mean: {', or '.join(calls)}." if can_say else ".")
