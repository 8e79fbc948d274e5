import pytest

from runner import Goal, SetupError
from runner.goal.loader import from_record, load_template, parse_check, to_record
from runner.goal.starting_files import populate


@pytest.mark.parametrize(
    ("check", "message"),
    [
        ("{file: a, columns: [x]}", 'has "columns", which needs "table"'),
        ("{table: a, count: 1}", 'has "count", which needs "each"'),
        ("{table: a, contains: x}", 'which "table" cannot use'),
        ("{table: a, sql: x}", 'both "table" and "sql"'),
        ("{table: a, rows: many}", '"rows" must be a whole number, '),
        ("{table: a, rows: {}}", '"rows" takes a number'),
        ("{table: a, rows: {min: 3, max: 2}}", 'a "min" above its "max"'),
        ("{table: a, rows: {sameas: b}}", 'Did you mean "same_as"'),
        ("{table: a, rows: {same_as: ../b}}", "leaves the workspace"),
        ("{table: a, accepted_values: {x: []}}", "is empty"),
        ("{file: a, within: 1}", 'no "near"'),
        ("{near: lots}", '"near" must be a number'),
    ],
)
def test_a_senseless_check_is_refused_with_its_line(load, check, message):
    with pytest.raises(SetupError, match=f"goal.yaml:3: .*{message}"):
        load(f"goal: x\nchecks:\n  - {check}")


EVERY_PLACE = """
goal: x
read_only: ["${{ f }}"]
packages: ["${{ p }}"]
recipe: ${{ f }}.yaml
coaching: ${{ b }}
cross_check: ${{ b }}
checks:
  - {table: "${{ f }}", rows: {min: "${{ n }}", max: 9}, accepted_values: {"${{ p }}": "${{ n }}"}}
  - {each: "${{ f }}/*", count: "${{ n }}", near: "${{ n }}", within: "${{ n }}"}
  - sql: select ${{ n }} = '${{ f }}'
"""


def test_parameters_work_in_numbers_and_names_and_survive_the_record(goal_file):
    template = load_template(goal_file(EVERY_PLACE))
    goal = template.resolve({"f": "a'[", "p": "pillow", "b": "false", "n": 3})
    assert (goal.read_only, goal.coaching, goal.checks[1].each) == (["a'[[]"], False, "a'[[]/*")
    assert (goal.checks[0].accepted_values, goal.checks[1].count.max) == ({"pillow": ["3"]}, 3)
    assert goal.checks[2].sql == "select  3  = 'a''['"
    assert from_record(to_record(goal)) == goal


@pytest.mark.parametrize("query", ["select $$ ${{ v }} $$", r"select E'a\' ${{ v }}'"])
def test_a_parameter_is_refused_where_sql_cannot_quote_it(query):
    with pytest.raises(SetupError, match="Use plain quotes"):
        Goal(goal="x", params={"v": "a"}, checks={"sql": query})


@pytest.mark.parametrize(
    "name", ["-e .", "./x", "a @ file:///x", "a b", "x.whl", "a\n--pre", "a;b"]
)
def test_packages_are_plain_requirements(name):
    assert Goal(goal="x", packages=["Pillow", "a[b,c]>=1.0,<2", "zope.interface==5.*"])
    with pytest.raises(SetupError, match="not a plain requirement"):
        Goal(goal="x", packages=[name])


def test_read_only_must_name_a_starting_file(load, workspace):
    populate(load("goal: x\ninputs: d/a.csv\nread_only: ['*.csv']", ["d/a.csv"]), workspace)
    with pytest.raises(SetupError, match=r'goal.yaml:3: .* It was copied in as "a.csv"'):
        populate(load("goal: x\ninputs: d/a.csv\nread_only: d/a.csv"), workspace)


@pytest.mark.parametrize("form", ["{%s}", "%s", "- {%s}"])
def test_a_check_on_the_command_line_keeps_its_text(form):
    assert parse_check(form % "file: a.txt, equals: 0042") == {"file": "a.txt", "equals": "0042"}
    assert parse_check(form % "schema: {maxItems: 2}") == {"schema": {"maxItems": 2}}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a.txt", "For example: --check"),
        ("{file: a", "not valid YAML"),
        ("tabel: a.csv", 'Did you mean "table"'),
        ("", "the check has nothing to check"),
        ("matches: '('", "bad pattern"),
    ],
)
def test_a_bad_check_on_the_command_line_names_the_flag(text, message):
    with pytest.raises(SetupError, match=f"^--check: .*{message}"):
        parse_check(text)
