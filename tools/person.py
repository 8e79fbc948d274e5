"""Questions for the person who started the run."""

from runner import Context, ToolError, tool


@tool(read_only=True, asks_person=True, timeout=None)
async def ask_user(question: str, context: Context) -> str:
    """Ask the user a question and get the reply."""
    if not question.strip():
        raise ToolError("question is empty. Write what you need to know.")
    answer = await context.ask(question)
    return answer if answer.strip() else "The user gave no answer."
