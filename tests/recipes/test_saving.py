"""`save` keeps the calls that made a result, and refuses a result that the model typed in."""

from datetime import date
from pathlib import Path

import pytest
import yaml

from runner import SetupError, run, save
from tests.support.recipes import DONE, MAY, SQL, query, script, solved, totals
from tests.support.running import play, write_goal
from tests.support.scripted import ScriptedServer, action

pytestmark = pytest.mark.slow

TYPED = "region,total\nEast,6.1\nNorth,16.75\nSouth,8\n"


def again(text=MAY, name="may.csv", **params):
    Path(name).write_text(text)
    return run("chore.yaml", params={"sheet": name, **params}, no_model=True)


def steps():
    return yaml.safe_load(Path("chore.recipe.yaml").read_text())["steps"]


def test_dead_ends_are_left_out_and_the_recipe_works_on_another_file():
    first = solved(
        action("read_files", paths=["sales.csv"]),
        query("SELECT nothing FROM sales"),
        action("write_file", path="totals.csv", content="region,total\nNorth,1\n"),
        query("SELECT region, amount FROM sales", "lines.csv"),
        query(SQL.replace("sales", '"lines.csv"')),
        answer="North leads with 16.75.",
        checks=[{"unchanged": "sales.csv"}],
    )
    saved = save(first, "chore.yaml")
    assert [step["args"]["save_as"] for step in steps()] == ["lines.csv", "totals.csv"]
    assert "sql: |\n" in saved.recipe.read_text()
    goal = yaml.safe_load(saved.goal.read_text())
    assert goal["checks"][0] == {"unchanged": "${{ sheet }}"}
    assert {"table": "totals.csv", "columns": ["region", "total"], "rows": {"min": 0}} in goal[
        "checks"
    ]
    result = again()
    assert totals(result) == {"North": 7, "West": 3.5}
    assert result.answer == "Created lines.csv, totals.csv."


def test_a_hostile_name_reaches_a_script_as_data():
    code = (
        "# The sum of each region\nrows = read_table('sales.csv')\nprint(f'read sales.csv: {1}')\n"
        "write_table(rows.groupby('region').amount.sum(), 'totals.csv')"
    )
    save(solved(script(code)), "chore.yaml")
    kept = steps()[0]["args"]["code"]
    assert "sales.csv" not in kept and "# The sum" in kept
    assert totals(again(name="a'); open('x', 'w') #\"{0}.csv")) == {"North": 7, "West": 3.5}


def test_a_parameter_is_passed_as_data_and_the_answer_is_computed_anew():
    sql = "SELECT sum(amount) FROM \"sales.csv\" WHERE region = 'North' AND amount > 5"
    keys = {"goal": "Total ${{ area }} over ${{ least }}.", "params": {"area": "North", "least": 5}}
    save(solved(query(sql, None), answer="It comes to 12.50.", **keys), "chore.yaml")
    assert float(again(area="West", least="1.6").answer) == 2
    assert again(area="x' OR '1'='1").status == "failed"


def test_a_parameter_that_the_steps_only_repeat_cannot_be_varied():
    Path("sales.csv").write_text("day,amount\n2026-03-01,5\n2026-03-09,7\n2026-04-02,11\n")
    sql = "SELECT 'March' AS month, sum(amount) AS total FROM sales WHERE month(day) = 3"
    keys = {"goal": "Total ${{ month }}, into totals.csv.", "params": {"month": "March"}}
    save(solved(query(sql), **keys), "chore.yaml")
    assert totals(run("chore.yaml", no_model=True)) == {"March": 12}
    assert "only where month" in run("chore.yaml", params={"month": "April"}, no_model=True).reason


def test_a_month_whose_end_is_written_into_the_query_cannot_be_varied():
    Path("sales.csv").write_text("day,amount\n2026-03-01,5\n2026-03-09,7\n2026-04-02,11\n")
    sql = "FROM sales WHERE day >= DATE '2026-03-01' AND day < '2026-04-01'"
    keys = {"goal": "Keep ${{ month }}, in totals.csv.", "params": {"month": "2026-03"}}
    assert "only where month" in save(solved(query(sql), **keys), "chore.yaml").notes[0]


def test_a_goal_file_keeps_its_parameters_and_a_glob_fits_other_files():
    goal = write_goal(
        goal="List the top ${{ n }} of all sheets, into totals.csv.",
        params={"n": 2},
        inputs=["*.csv"],
        checks=[{"table": "totals.csv", "rows": "${{ n }}"}],
    )
    sql = 'SELECT item, amount FROM "*.csv" ORDER BY 2 DESC LIMIT 2'
    with ScriptedServer([query(sql), DONE]) as server:
        save(run(goal, model="scripted", base_url=server.url), "chore.yaml")
    Path("sales.csv").unlink()
    Path("may.csv").write_text(MAY)
    assert totals(run("chore.yaml", params={"n": 1}, no_model=True)) == {"tea": 7}


def test_a_folder_is_a_parameter_and_its_files_are_kept():
    for name in ("inbox/a.txt", "inbox/b.pdf", "later/c.png"):
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(name)
    code = "for p in find_files('inbox'):\n    p.rename(f'inbox/{p.suffix[1:]}/{p.name}')"
    save(solved(script(code), goal="Sort the inbox folder.", inputs=["inbox"]), "jobs/chore.yaml")
    result = run("jobs/chore.yaml", params={"folder": "later"}, no_model=True)
    assert (result.status, result.changes.moved) == (
        "verified",
        [["later/c.png", "later/png/c.png"]],
    )


def test_saving_reuses_the_answers_that_the_model_gave():
    code = (
        "rows = read_table('sales.csv')\n"
        "rows['kind'] = ask_each([f'Is {i} food?' for i in rows['item']], ['yes', 'no'])\n"
        "write_table(rows, 'kinds.csv')"
    )
    assert save(solved(script(code), "no", "yes", "no"), "chore.yaml").steps == 1


@pytest.mark.parametrize(
    ("replies", "why"),
    [
        ([action("write_file", path="totals.csv", content=TYPED)], "typed the result in"),
        ([script(f"open('sales.csv').read()\nopen('totals.csv', 'w').write({TYPED!r})")], "typed"),
        ([query("SELECT 'North' AS best FROM sales LIMIT 1")], "does not depend on the inputs"),
        (
            [
                query("SELECT sum(amount) FROM sales", None),
                query("SELECT region, amount / 30.85 AS share FROM sales"),
            ],
            "30.85",
        ),
        (
            [
                query("SELECT region FROM sales ORDER BY amount DESC", None),
                query("FROM sales WHERE region = 'North'"),
            ],
            "an earlier step had found",
        ),
        (
            [
                script(
                    "n = len(read_table('sales.csv'))\n"
                    "open('r.txt', 'w').write(f'{n} rows\\nTotal 30.85')"
                )
            ],
            "the typed figure 30.85",
        ),
        ([query(f"SELECT *, DATE '{date.today()}' AS seen FROM sales")], "today's date"),
        (
            [query(), script("open('best.txt', 'w').write(chr(78) + 'orth')")],
            "best.txt does not depend",
        ),
    ],
)
def test_a_result_that_was_not_computed_from_the_inputs_is_refused(runner, replies, why):
    solved(*replies)
    done = runner("save", "-o", "chore.yaml")
    assert (done.code, why in done.err) == (2, True), done.err
    assert not list(Path().glob("chore*"))


def test_rows_that_the_model_picked_one_by_one_are_refused():
    Path("sales.csv").write_text("name,note\n" + "".join(f"guest{n},fine\n" for n in range(9)))
    first = solved(query("FROM sales WHERE name IN ('guest2', 'guest7')"))
    with pytest.raises(SetupError, match="picked 2 rows"):
        save(first, "chore.yaml")


def test_a_value_that_the_model_looked_up_for_its_filter_is_no_fault():
    look = query("SELECT DISTINCT item FROM sales", None)
    assert save(solved(look, query("FROM sales WHERE item = 'cake'")), "chore.yaml").steps == 1


def test_a_result_that_outvoted_the_first_is_saved_from_its_own_run():
    wrong = query(SQL.replace("sum", "max"))
    code = (
        "sums = read_table('sales.csv').groupby('region').amount.sum()\n"
        "write_table(sums.rename('total'), 'totals.csv')"
    )
    save(solved(wrong, DONE, script(code), DONE, query(), cross_check=True), "chore.yaml")
    assert totals(again())["West"] == 3.5


def test_files_that_the_model_picked_by_name_are_refused():
    Path("inbox").mkdir()
    for name in ("a.txt", "b.txt", "c.txt"):
        Path("inbox", name).write_text(name)
    first = solved(script("os.remove('inbox/b.txt')"), goal="Tidy up.", inputs=["inbox"])
    with pytest.raises(SetupError, match="picked files by name"):
        save(first, "chore.yaml")


@pytest.mark.parametrize(
    ("replies", "answer"),
    [
        ([action("read_files", paths=["sales.csv"])], "30.85"),
        ([query(SQL, None)], "North"),
        ([query("SELECT count(*) FROM sales", None)], "The total is 30.85 over 4 rows."),
    ],
)
def test_an_answer_that_no_program_gave_is_refused(replies, answer):
    with pytest.raises(SetupError, match="is not what its last query"):
        save(solved(*replies, answer=answer, goal="What of the sales?"), "chore.yaml")


def test_a_run_that_failed_is_refused():
    result, _ = play([action("give_up", reason="No.")])
    with pytest.raises(SetupError, match="ended as gave_up"):
        save(result, "chore.yaml")


def test_a_repair_is_stored_only_by_another_save_which_keeps_the_old_files():
    save(solved(query()), "chore.yaml")
    before = Path("chore.recipe.yaml").read_text()
    Path("sales.csv").write_text(MAY.replace("amount", "price"))
    with ScriptedServer([query(SQL.replace("amount", "price")), DONE]) as server:
        repaired = run("chore.yaml", model="scripted", base_url=server.url)
    with pytest.raises(SetupError, match="--force"):
        save(repaired, "chore.yaml")
    assert Path("chore.recipe.yaml").read_text() == before
    save(repaired, "chore.yaml", force=True)
    assert next(repaired.log.parent.rglob("chore.recipe.yaml")).read_text() == before
    rerun = again("region,price\nEast,2\nEast,3\n")
    assert totals(rerun) == {"East": 5}
    save(rerun, "copy.yaml")
    assert totals(run("copy.yaml", params={"sheet": "sales.csv"}, no_model=True))["West"] == 3.5


LETTERS = (
    "os.makedirs('out')\nfor row in read_table('sales.csv').itertuples():\n"
    "    open(f'out/{row.Index}.txt', 'w').write(f'Dear {row.name}')\n"
)


def test_one_typed_file_among_many_that_are_computed_is_refused():
    Path("sales.csv").write_text("name,note\n" + "".join(f"{n}-{n},fine\n" for n in range(14)))
    assert save(solved(script(LETTERS)), "chore.yaml").steps == 1
    typed = solved(script(LETTERS + "open('out/all.txt', 'w').write('Nobody is late.')"))
    with pytest.raises(SetupError, match=r"out/all\.txt does not depend"):
        save(typed, "other.yaml")


def test_one_file_picked_by_name_beside_a_rule_is_refused():
    Path("inbox").mkdir()
    for name in ("a.tmp", "b.tmp", "c.tmp", "draft.txt", "keep.txt"):
        Path("inbox", name).write_text(name)
    code = "for p in [*find_files('inbox', '*.tmp'), 'inbox/draft.txt']:\n    os.remove(p)"
    with pytest.raises(SetupError, match="picked files by name"):
        save(solved(script(code), goal="Tidy up.", inputs=["inbox"]), "chore.yaml")
