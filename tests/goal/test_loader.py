import json
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from runner import Goal, SetupError
from runner.goal.check import Check
from runner.goal.loader import load_template
from runner.goal.model import locate
from runner.goal.sections import Limits, layered


def test_only_the_goal_is_required(load):
    goal = load("goal: Say hello.\nchecks:\nmodel:\n")
    assert (goal.name, goal.tools, goal.model, goal.protocol) == ("goal", None, None, None)
    assert (goal.limits.steps, goal.limits.cost, goal.sampling.seed) == (30, None, None)
    assert (goal.source, goal.folder) == (Path("goal.yaml").resolve(), Path.cwd())


@pytest.mark.parametrize("typed", ["0042", "no", "3.10", "2026-01-02", "1e3", "12:30", "null"])
def test_text_stays_as_typed(load, typed):
    goal = load(f"goal: x\nfiles:\n  {typed}: {typed}\nchecks:\n- contains: {typed}\n")
    assert goal.files == {typed: typed}
    assert goal.checks[0].contains == [typed]


def test_schema_keeps_json_types(load):
    goal = load("goal: x\nchecks:\n- schema: {enum: [1, '1', 2.5, true, null, no, 0042]}")
    assert goal.checks[0].json_schema == {"enum": [1, "1", 2.5, True, None, "no", "0042"]}


def test_one_item_stands_for_a_list(load):
    goal = load("goal: x\ntools: finish\nconstraints: Be brief.\nchecks: {file: a.txt}")
    assert (goal.tools, goal.constraints) == (["finish"], ["Be brief."])
    assert goal.checks[0].file == "a.txt"


def test_aliases_and_merges_work(load):
    goal = load("goal: x\nchecks:\n- &a {file: a, contains: z}\n- {<<: *a, file: b}")
    assert (goal.checks[1].file, goal.checks[1].contains) == ("b", ["z"])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1251"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_files_load_as_editors_save_them(load, encoding, line_end):
    text = "goal: |\n  Посчитай сумму заказа.\n  Запиши её в файл.\n".replace("\n", line_end)
    assert load(text.encode(encoding)).goal == "Посчитай сумму заказа.\nЗапиши её в файл.\n"


def test_a_goal_pasted_from_a_chat_or_a_page_loads(load):
    text = "goal: ${{ a }}\nlimits:\n  steps: 3\nchecks:\n- file: b\n"
    clean = load(text, a="x")
    assert load(f"```yaml\n{text}```\n", a="x") == clean
    assert load(text.replace(" ", "\u00a0"), a="x") == clean
    assert load("goal: |\n  Prix:\u00a05").goal == "Prix:\u00a05"


FAULTS = [
    ("check: []", 2, 'unknown key "check". Did you mean "checks"?'),
    ("limits:\n  step: 3", 3, 'Did you mean "steps"?'),
    ("steps: 3", 2, 'belongs under "limits"'),
    ("checks:\n- file: a\n  contain: b", 4, 'Did you mean "contains"?'),
    ("checks:\n- {file: a, hint: One, then two}", 3, "comma in quotes"),
    ("limits: {steps:3}", 2, "space after the colon"),
    ("goal: y", 2, 'duplicate key "goal", first on line 1'),
    ("limits:\n\tsteps: 3", 3, "Use spaces"),
    ("persona: Note: be kind", 2, "in quotes"),
    ("persona: 'never closed\nname: a\n", 2, "Close each quote"),
    ("inputs: [${{ a }}]", 2, "in quotes"),
    ("persona: {{ a }}", 2, "${{ name }}"),
    ("constraints:\n- Format: CSV", 3, "must be text"),
    ('checks:\n- matches: "\\d+"', 3, "single quotes"),
    ("persona: a\x07b", 2, "control character"),
    ("persona: !!python/name:os.getcwd", 2, "tags are not read"),
    ("outputs:\n- *csv", 3, "in quotes"),
    ("---\ngoal: y", 3, "second document"),
    ("tools:\n- read_files\n- write_files", 4, 'Did you mean "write_file"?'),
    ("inputs: [sale.csv]", 2, 'Did you mean "sales.csv"?'),
    ("inputs: ['*.pdf']", 2, "does not exist"),
    (f"inputs: [{'a' * 300}/b]", 2, "does not exist"),
    ("tool_files: [mine.py]", 2, "does not exist"),
    ("files:\n  a: b\n  ../c: d", 4, "leaves the workspace"),
    ("files:\n  a: b\n  ./a: d", 4, "twice"),
    ("files:\n  a: b\n  a/c: d", 4, "a file and a folder"),
    ("outputs: [/tmp/x]", 2, "leaves the workspace"),
    ("checks:\n- file: 'C:\\x'", 3, "leaves the workspace"),
    ("base_url: http://127.0.0.1:1", 2, "--base-url"),
    ("api_key: sk-secret", 2, "--api-key-env"),
    ("source: /tmp", 2, 'unknown key "source"'),
    ("protocol: json", 2, "'native'"),
    ("limits: {steps: 0}", 2, "at least 1"),
    ("limits: {cost: nan}", 2, "must be a number"),
    ("limits: 5", 2, "must be a mapping"),
    ("checks:\n- matches: '(a'", 3, "bad pattern"),
    ("checks:\n- matches: '((a{9999}){9999}){9999}'", 3, "repeats too many times"),
    (f"checks:\n- matches: {'a' * 20_001}", 3, "over 20,000 characters"),
    ("checks:\n- matches: '.*'", 3, "checks nothing"),
    ("checks:\n- contains:", 3, "checks nothing"),
    ("checks:\n- {file: a, contains: []}", 3, "is empty"),
    ("checks:\n- hint: Try.", 3, "nothing to check"),
    ("checks:\n- report.txt", 3, "- file: report.txt"),
    ("checks:\n- {file: a, absent: b}", 3, "Make a check of each"),
    ("checks:\n- {absent: a, contains: b}", 3, "cannot use"),
    ("checks:\n- {file: a, files: {b: c}}", 3, 'need a "command"'),
    ("checks:\n- {file: a, schema: }", 3, "must be a mapping"),
    ("checks:\n- schema:\n    type: objekt", 4, "bad schema"),
    ("checks:\n- schema: {items: {requird: [a]}}", 3, 'Did you mean "required"?'),
    ("checks:\n- schema: {pattern: '(a'}", 3, "bad pattern"),
    ("checks:\n- schema: {$ref: 'http://127.0.0.1:1/s.json'}", 3, "nothing is fetched"),
    ("mcp:\n  a: {args: [b]}", 3, "exactly one"),
    ("mcp:\n  a: {url: localhost}", 3, "http://"),
    ("mcp:\n  a: {command: b, arg: c}", 3, 'Did you mean "args"?'),
    ("persona: ${{ env.HOME }}", 2, 'under "mcp" alone'),
    ("persona: ${{ who", 2, "not closed"),
    ("persona: ${{ who }}", 2, "--set who=VALUE"),
    ("params:\n  who:", 3, "--set who=VALUE"),
]


@pytest.mark.parametrize(("text", "line", "said"), FAULTS, ids=lambda value: str(value)[:30])
def test_a_fault_is_told_with_its_line_and_remedy(load, text, line, said):
    with pytest.raises(SetupError) as caught:
        load(f"goal: x\n{text}", ["sales.csv"])
    assert str(caught.value).startswith(f"goal.yaml:{line}: ")
    assert said in str(caught.value)
    assert "sk-secret" not in str(caught.value)


ALIASES = "a0: &a0 [x, x]\n" + "".join(
    f"a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 9)}]\n" for n in range(12)
)
REFUSED = {
    '"goal" is missing': "# nothing yet\n",
    "key: value": "Just do it.",
    "larger than 1 MB": "goal: " + "x" * 1_000_001,
    "deeper than 50": "goal: " + "[" * 400_000,
    "aliases are written out": ALIASES,
    "16 MB of text": f"params: {{a: {'x' * 100_000}}}\ngoal: " + "${{ a }}" * 200,
    "unknown alias": "goal: &a [*a]",
    "not a text file": b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\1\2\3\0\0\0",
    "Keep one": "goal: x\nprompt: {server: a, name: b}",
    'unknown server "a"': "prompt: {server: a, name: b}",
}


@pytest.mark.parametrize("said", REFUSED)
def test_a_file_that_is_no_goal_is_refused(load, said):
    with pytest.raises(SetupError, match=said):
        load(REFUSED[said])


WORDS = [*Goal.model_fields, *Check.model_fields, "schema", "ai_goals", "url", "$ref", "${{ a }}"]
SCALARS = st.sampled_from([*WORDS, "", "..", "(", "**", "#/a", None, 1]) | st.text(max_size=4)
VALUES = st.recursive(
    SCALARS,
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(WORDS), inner, max_size=2)
    ),
    max_leaves=6,
)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.sampled_from(WORDS), VALUES, st.text("ag: -[]{}&*!'\"\n\t?|", max_size=12))
def test_any_file_loads_or_gets_a_setup_error(load, key, value, noise):
    data = {"goal": "x", "params": {"a": "b"}}
    for text in (
        json.dumps(data | {key: value}),
        json.dumps(data | {"checks": {key: value}}),
        noise,
    ):
        with suppress(SetupError):
            assert load(text).goal


def test_a_bundled_goal_loads_by_name_and_a_near_name_is_offered():
    assert Goal.load("basic-01-lookup-extension").name == "basic-01-lookup-extension"
    with pytest.raises(SetupError, match='Did you mean "basic-01-lookup-extension"'):
        Goal.load("basic-01-lookup-extention")


def test_autogpt_settings_load_as_a_goal(load):
    text = "ai_name: Chef\nai_role: an AI that cooks\nai_goals:\n- Plan\n- Save as: menu.txt\n"
    goal = load(text + "api_budget: 0.0")
    assert goal.goal == "1. Plan\n2. Save as: menu.txt"
    assert (goal.persona, goal.limits.cost) == ("You are Chef, an AI that cooks", None)
    assert load(text + "api_budget: 1.5").limits.cost == 1.5


def test_a_goal_is_built_in_python_with_the_same_keys_and_errors():
    goal = Goal(
        goal="Count ${{ n }}.", params={"n": 3}, checks=[{"contains": 3}], limits=Limits(steps=2)
    )
    assert (goal.goal, goal.checks[0].contains, goal.source) == ("Count 3.", ["3"], None)
    assert goal.with_params({"n": 4}).goal == "Count 4."
    assert goal.limits.model_fields_set == {"steps"}
    with pytest.raises(SetupError, match='Did you mean "checks"'):
        Goal(goal="x", check=[])


def test_limits_are_overridden_and_layered():
    limits = Limits(cost=1).overridden({"steps": "5", "cost": "none"})
    assert (limits.steps, limits.cost) == (5, None)
    merged = layered(Limits(steps=9, retries=1), limits)
    assert (merged.steps, merged.retries) == (5, 1)
    with pytest.raises(SetupError, match=r'--limit: .* Did you mean "steps"'):
        limits.overridden({"step": "5"})
    with pytest.raises(SetupError, match="whole number"):
        limits.overridden({"steps": "many"})


def test_later_errors_can_name_a_line(load):
    assert locate(load("goal: x\napprove:\n- a\n- b"), "approve", 1) == "goal.yaml:4"


def test_a_template_waits_for_its_parameters(goal_file):
    text = "goal: ${{ a }} ${{ b }}\nparams: {a: one}\ninputs: ${{ b }}\nlimits:\n  steps: ${{ n }}"
    template = load_template(goal_file(text, ["two"]))
    assert template.parameters == {"a": "one", "b": None, "n": None}
    assert template.required == ["b", "n"]
    assert template.preview().goal == "one <b>"
    goal = template.resolve({"b": "two", "n": 4})
    assert (goal.goal, goal.limits.steps) == ("one two", 4)
    assert goal.with_params({"a": "three"}).goal == "three two"
    with pytest.raises(SetupError, match='unknown parameter "c"'):
        goal.with_params({"c": "x"})
    with pytest.raises(SetupError, match=r"goal\.yaml:3: the input"):
        template.resolve({"b": "gone", "n": 4})


def test_a_template_is_validated_before_any_parameter_is_given(goal_file):
    with pytest.raises(SetupError, match="unknown tool"):
        load_template(goal_file("goal: ${{ a }}\ntools: [nope]"))


def test_loading_a_plain_goal_imports_nothing_heavy(goal_file):
    code = (
        f"import sys, runner; runner.Goal.load({goal_file('goal: x')!r});"
        "print({'jsonschema', 'regex', 'charset_normalizer', 'openai', 'mcp'} & {*sys.modules})"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_autogpt_keys_that_mean_nothing_here_are_ignored_with_a_note(load):
    path = Path(__file__).parent / "data/ai_settings.yaml"
    goal = Goal.load(path)
    assert goal.goal == "List the files in the pantry folder"
    assert goal.notes == [f'{path}:6: "plugins" means nothing here, and is ignored.']
    with pytest.raises(SetupError, match='Did you mean "checks"'):
        load("ai_goals: [x]\ncheck: {file: a}")


@pytest.mark.parametrize("text", ["Total sales.csv by region", "Sum a/b.csv and put it in c.yaml"])
def test_a_sentence_in_place_of_a_file_points_to_runner_do(text):
    with pytest.raises(SetupError, match=f'runner do "{text}" FILE'):
        Goal.load(text)
    with pytest.raises(SetupError, match="runner init"):
        Goal.load("my own things.yaml")
