"""A program in a fenced block is a call."""

import json
import random
from contextlib import suppress
from pathlib import Path

import pytest

from runner.protocols.parser import (
    NoCall,
    Parsed,
    ParsedCall,
    SeveralCalls,
    UnusableReply,
    parse_reply,
)
from runner.steplog.events import ToolSpec
from runner.toolbox.router import languages_of


def taking(first, *others):
    fields = {name: {"type": "string"} for name in (first, *others)}
    return {"properties": fields, "required": [first], "additionalProperties": False}


TOOLS = json.loads((Path(__file__).parent / "tools.json").read_text()) | {
    "query_tables": taking("sql", "save_as"),
    "run_python": taking("code"),
}
LANGUAGES = {"sql": "query_tables", "python": "run_python"}
QUERY = 'SELECT region, sum(amount)\nFROM "sales.csv"\nGROUP BY 1'
SCRIPT = 'rows = [{"action": "finish", "args": {}}]\nfor row in rows:\n    print(row, "\\n")'
SQL, PYTHON = f"```sql\n{QUERY}\n```", f"```python\n{SCRIPT}\n```"
FINISH = '{"action": "finish", "args": {"answer": "Done."}}'


def parse(reply, **options):
    return parse_reply(reply, TOOLS, languages=LANGUAGES, **options)


def test_languages_come_from_the_tools_traits():
    specs = [ToolSpec("look", "", {}), ToolSpec("ask_db", "", {}, language="sql")]
    assert languages_of(specs) == {"sql": "ask_db"}


def test_prose_and_a_block_are_a_call_with_no_repair():
    call = ParsedCall("query_tables", {"sql": QUERY})
    assert parse(f"I total them.\n\n{SQL}\nThat is all.") == Parsed("I total them.", [call], [])


@pytest.mark.parametrize(
    "reply",
    [
        PYTHON,
        f"You could use this, for example: ```py\n{SCRIPT}```",
        f"~~~Python3\r\n{SCRIPT}\r\n~~~\r\n",
        f'```python title="a.py"\n{SCRIPT}\n```',
        "1. Run:\n" + "\n".join(f"   {line}" for line in PYTHON.split("\n")),
        f"<think>{SQL}</think>{PYTHON}",
        f"{SQL}\n</think>\n{PYTHON}",
        f"I will send a ```python block.\n{PYTHON}",
        f'{{"action": "run_python"}}\n{PYTHON}',
        f'{PYTHON}\n```json\n{{"action": "run_python", "args": {{"code": "see above"}}}}\n```',
        f'{{"thought": "...", "action": "run_python", "args": {{"code": "..."}}}}\n{PYTHON}',
        f"Action: run_python\n{PYTHON}",
        f"{PYTHON}\n" + json.dumps({"action": "run_python", "args": {"code": SCRIPT}}),
        json.dumps({"action": "run_python", "args": {"code": PYTHON}}),
        f"```bash\npip install x\n```\n{PYTHON}\nIt prints:\n```\n3\n```",
        f"{PYTHON}\nOutput:\n```python\n[1, 2]\n```\n{FINISH}",
        f"{PYTHON}\nResult: 3\n{SQL}",
        f"{PYTHON}\n{PYTHON}",
    ],
)
def test_script_arrives_as_it_was_written(reply):
    assert parse(reply).calls == [ParsedCall("run_python", {"code": SCRIPT})]


@pytest.mark.parametrize(
    "reply",
    [
        f"```sql save_as=my totals.csv\n{QUERY}\n```",
        f'```duckdb save_as="my totals.csv"\n{QUERY}\n```',
        f"```sql {{save_as: 'my totals.csv'}}\n{QUERY}\n```",
        f"```sql\n-- save_as: my totals.csv\n{QUERY}\n```",
        f'{SQL}\nsave_as="my totals.csv"',
        f'```\n{QUERY}\n```\n{{"action": "query_tables", "args": {{"save_as": "my totals.csv"}}}}',
    ],
)
def test_further_arguments(reply):
    args = {"sql": QUERY, "save_as": "my totals.csv"}
    assert parse(reply).calls == [ParsedCall("query_tables", args)]


@pytest.mark.parametrize(
    ("reply", "args"),
    [
        ("```sql SELECT a FROM t WHERE b=1```", {"sql": "SELECT a FROM t WHERE b=1"}),
        ("```\nwith a as (select 1) from a\n```", {"sql": "with a as (select 1) from a"}),
        ("```\nUPDATE t\nSET a = 1\n```", {"sql": "UPDATE t\nSET a = 1"}),
        ('```python\na = """\n```\nb\n```\n"""\n```', {"code": 'a = """\n```\nb\n```\n"""'}),
        ('```python\nfinish(answer="4")\n```', {"answer": "4"}),
        ('So:\n```python\nfinish(answer="4")\n```', {"answer": "4"}),
        (f"```python\n{FINISH}\n```", {"answer": "Done."}),
        (f"Good.\n```\n{FINISH}\n```", {"answer": "Done."}),
        (f"I ran this:\n{SQL}\nIt worked.\n{FINISH}", {"answer": "Done."}),
        (f'So:\n{{"action": "finish", "args": {{"answer": "Use\n{PYTHON[:9]}\nf()\n```"}}}}',
         {"answer": "Use\n```python\nf()\n```"}),
    ],
)  # fmt: skip
def test_what_a_block_holds(reply, args):
    assert [call.args for call in parse(reply).calls] == [args]


@pytest.mark.parametrize(
    "reply",
    [
        f"{SQL}\n{PYTHON}",
        f"{SQL}\n```sql\nSELECT 2\n```",
        f"{SQL}\n{FINISH}",
        f"{SQL}\nOr:\n```sql\nSELECT 2\n```",
    ],
)
def test_two_programs_are_several_calls(reply):
    with pytest.raises(SeveralCalls) as several:
        parse(reply)
    assert several.value.arguments == {"sql": QUERY}


@pytest.mark.parametrize(
    ("reply", "cut_off", "told"),
    [
        (PYTHON[:-4], True, "cut off"),
        (PYTHON[:-4], False, "no closing fence"),
        (f"{PYTHON}\n```python\nsave(ro", True, "cut off"),
        (f"Perhaps\n{SQL}\nbut then again", True, "cut off"),
        ("```python\na = f(1)\ng(a)\n```\n```python\na = f(2)\ng(a)\n```", False, "exactly one"),
        ("```\nimport os\n```", False, "Start it with ```sql or ```python"),
        (f"```sql totals.csv\n{QUERY}\n```", False, "name=value"),
        (f"```sql into=totals.csv\n{QUERY}\n```", False, 'no argument "into"'),
        (f"The file notes.md contains:\n{PYTHON}", False, "only talks about"),
        ('{"action": "run_python", "args": {"code": "see below"}}', False, "has no code"),
        (f'{{"action": "run_python"}}\n{SQL}', False, 'needs "code"'),
        ('{"action": "run_python"}\n```\nprint(1)\n```', False, 'needs "code"'),
        ("```python\na = f()\n```\nThen:\n```python\ng(a)\n```", False, "exactly one"),
        (f"{PYTHON}\nUsage:\n```python\nmain('a.csv')\n```", False, "exactly one"),
        (f"{PYTHON}\nI will not run it.", False, "only talks about"),
        (f'{{"action": "write_file", "args": {{"path": "a.py"}}}}\n{PYTHON}', False, '"content"'),
    ],
)
def test_block_that_must_not_run(reply, cut_off, told):
    with pytest.raises(UnusableReply, match=told) as refusal:
        parse(reply, cut_off=cut_off)
    assert not isinstance(refusal.value, NoCall)


def test_block_for_a_tool_that_is_not_offered_is_no_call():
    with pytest.raises(NoCall):
        parse_reply(SQL, {"finish": TOOLS["finish"]}, languages=LANGUAGES)


def test_no_prefix_of_a_block_runs():
    for length in range(len(PYTHON)):
        with pytest.raises(UnusableReply):
            parse(PYTHON[:length], cut_off=True)


def test_any_jumble_is_parsed_or_refused():
    pieces = [SQL, PYTHON, FINISH, "```", "```sql", "\n", '"""', "</think>", "Result:", "a=b", "{"]
    pieces += ['{"action": "run_python"}', "Action: query_tables\n", "finish(", " ", "~~~"]
    draw = random.Random(0)
    for _ in range(1500):
        with suppress(UnusableReply):
            assert parse("".join(draw.choices(pieces, k=draw.randint(1, 7)))).calls


def action(tool, **args):
    return json.dumps({"thought": "Total them.", "action": tool, "args": args})


FORM = '{"thought": "...", "action": "tool name", "args": {...}}'
SAVED = f"```sql save_as=out.csv\n{QUERY}\n```"


@pytest.mark.parametrize(
    "reply",
    [
        action("query_tables", query=QUERY, save_as="out.csv"),
        action("sql", code=QUERY, save_as="out.csv", language="sql"),
        action("query_tables", sql=f"Total them.\n{SAVED}"),
        f'{{"action": "query_tables", "args": {{"sql": {SAVED}}}}}',
        f'{{"action": "query_tables", "args": {{...}}}}\n{SAVED}',
        f"{SQL}\n{action('query_tables', query=QUERY, save_as='out.csv')}",
        f"[{FORM}, {action('query_tables', sql=QUERY, save_as='out.csv')}]",
        f"```sql save_as=... (query_tables)\n{QUERY}\n```\nsave_as=out.csv",
        f"```sql save_as=...\n...\n```\n{SAVED}",
        f"```sql save_as=out.csv block.\n{QUERY}\n```",
        f"```sql\n{SAVED}",
        f"save_as=out.csv\n{SQL}",
        f"Here is a query that shows the totals:\n{SAVED}",
    ],
)
def test_a_query_with_one_meaning_is_not_wasted(reply):
    assert parse(reply).calls == [ParsedCall("query_tables", {"sql": QUERY, "save_as": "out.csv"})]


def test_an_unlabelled_block_that_uses_a_helper_is_a_script():
    code = 'print(read_table("a.csv"))'
    assert parse(f"```\n{code}\n```").calls == [ParsedCall("run_python", {"code": code})]


def test_two_programs_under_two_names_are_refused():
    with pytest.raises(UnusableReply, match="given twice"):
        parse(action("run_python", code="f(1)", script="f(2)"))
