"""Tables in a script: doubts, pandas' arguments, and writing onto an input."""

import json
import os
import sys
from importlib import import_module
from types import SimpleNamespace

import pytest
from openpyxl import Workbook, load_workbook

from runner.programs import script
from runner.sandbox.warm import cool_down
from tests.programs.test_scripts import told
from tests.support.workbooks import made, values

DOUBTFUL = "id,who,amount,day\n1,Ann,10,03/04/2026\n2,Bob,pending,05/06/2026\n3,Cy,5,01/02/2026\n"
SALES = "Sales\r\n\r\nid;who;price\r\n007;Zoë;1.250,50\r\n008;Bob;19,90\r\nTotal;;1.270,40\r\n"


@pytest.fixture
def ran(tmp_path, capfd):
    """Runs a script in a fork, which is quick since pandas is loaded, and as final as a sandbox."""
    for module in ("duckdb", "runner.programs.frames"):
        import_module(module)

    def run(code, text, name="t.csv"):
        if text is not None:
            (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        reading, writing = os.pipe()
        if not (child := os.fork()):
            status = 1
            try:
                os.chdir(tmp_path)
                sys.stdout = sys.stderr = os.fdopen(1, "w", buffering=1)
                send = lambda _, reply: os.write(writing, json.dumps(reply).encode())  # noqa: E731
                request = {"code": code, "parameters": {}, "tables": {}}
                script.main(request, SimpleNamespace(memory_mb=1024, send=send))
                status = 0
            finally:
                os._exit(status)
        os.close(writing)
        with os.fdopen(reading) as pipe:
            doubts = json.loads(pipe.read() or "{}").get("doubts", [])
        failed = bool(os.waitpid(child, 0)[1])
        said = capfd.readouterr().out.strip()
        return SimpleNamespace(failed=failed, said=said, doubted={d["column"] for d in doubts})

    return run


@pytest.mark.slow
@pytest.mark.parametrize(
    "use",
    [
        "t['amount'].sum()",
        "pd.to_numeric(t.amount, errors='coerce')",
        "t[['amount']].apply(pd.to_numeric, errors='coerce')",
        "t.iloc[:, 2].count()",
        "t.sum(numeric_only=True)",
        "t.groupby('who').amount.sum()",
        "t.query('amount > 5')",
        "t.sort_values('amount')",
        "t.merge(t, on='amount')",
        "t.amount.str.replace('$', '')",
        "t.amount.astype(str)",
        "t.amount.fillna(0)",
        "[row['amount'][:1] for _, row in t.iterrows()]",
        "t.amount.map(len)",
        "t.pivot_table(index='who', values='amount')",
        "[Decimal(row['amount']) for row in t.to_dict('records')]",
        "[isinstance(row.amount, int) for row in t.itertuples()]",
        "[f'{row.amount}' for _, row in t.iterrows()]",
        "t.apply(lambda row: row['amount'] * 2, axis=1)",
        "pd.to_numeric(pd.DataFrame(t.to_dict('records')).amount, errors='coerce')",
        "pd.concat([t, pd.DataFrame({'amount': [1]})]).amount.max()",
    ],
)
def test_to_use_a_column_in_doubt_stops_a_script_that_catches_everything(ran, use):
    result = ran(
        f"t = read_table('t.csv')\ntry:\n    {use}\nexcept BaseException:\n    pass", DOUBTFUL
    )
    assert (result.failed, "amount" in result.doubted) == (True, True), result.said


@pytest.mark.parametrize(
    "carry",
    [
        "print(t, t.head().to_string(), t.dtypes, t.groupby('who').id.sum()); t.info()",
        "t = t[t.id > 0].sort_values('who').reset_index(drop=True).copy().drop_duplicates('id')",
        "t = t.merge(t[['id']], on='id', how='left')",
        "t = pd.concat([t[:1], t[1:]])",
        "t = [row for row in t.to_dict('records') if row['id']]",
        "t = [row for _, row in t.iterrows() if row['id']]",
        "t = t[t.apply(lambda row: row['id'] > 0, axis=1)]",
        "[row[['id']].sum() for _, row in t.iterrows()]; t.id.to_dict()",
        "t = t.rename(columns=str).assign(n=1).set_index('id').reset_index().iloc[:, :4]",
        "t = pd.concat(rows for _, rows in t.groupby('who')).query('id > 0').dropna(subset='id')",
        "t = pd.DataFrame({name: t[name] for name in t})",
        "t['x'] = t['amount']; t.loc[t.id == 1, 'who'] = 'Ann'; t = t.drop(columns='x')",
    ],
)
def test_to_carry_a_column_in_doubt_along_does_not(ran, tmp_path, carry):
    code = f"t = read_table('t.csv')\n{carry}\nwrite_table(t, 'a.csv')\n"
    result = ran(code + "pd.DataFrame(t).to_csv('b.csv', index=False)", DOUBTFUL)
    assert not result.failed, result
    assert (tmp_path / "a.csv").read_text() == (tmp_path / "b.csv").read_text() == DOUBTFUL


@pytest.mark.parametrize(
    ("code", "said"),
    [
        ("read_table('t.csv', blank=['pending']).amount.sum()", "15"),
        ("read_table('t.csv', columns={'amount': 'text'}).amount.max()", "pending"),
        ("read_table('t.csv', dates='dmy').day.max().month", "6"),
        ("pd.to_datetime(read_table('t.csv').day, format='%m/%d/%Y').max().month", "5"),
        ("pd.read_csv('t.csv', dtype=str).amount.max()", "pending"),
    ],
)
def test_a_script_can_say_what_it_means(ran, code, said):
    assert ran(f"print({code})", DOUBTFUL).said == said


def test_a_doubt_saves_nothing_and_the_model_is_told_how_to_settle_it():
    code = "write_file('a.txt', 'x')\nprint(read_table('t.csv').amount.sum())"
    result, said = told(code, {"files": {"t.csv": DOUBTFUL}})
    assert "read_table(path, blank=['pending'])" in said
    assert not result.changes


def test_a_doubt_about_rows_stops_whatever_is_used(ran):
    code = "try:\n    read_table('t.csv')\nexcept BaseException:\n    pass"
    assert ran(code, "a,b\nx,10\ny,1,200\nz,35\n").doubted == {None}


@pytest.mark.parametrize(
    ("text", "code", "said"),
    [
        ("zip;town\n01234;Upton\n", "pd.read_csv('t.csv', sep=';').zip[0]", "01234"),
        (
            "zip;town\n01234;Upton\n",
            "pd.read_csv('t.csv', header=None, sep=';', skiprows=1)[0][0]",
            "01234",
        ),
        ("zip,town\n01234,Upton\n", "pd.read_csv(open('t.csv')).zip[0]", "01234"),
        ("zip,town\n01234,Upton\n", "pd.read_csv('t.csv', dtype={'zip': int}).zip[0]", "1234"),
        (
            "c,n,x\nNA,5,\nNE,7,\nNA,1,\n",
            "pd.read_csv('t.csv', usecols=['c', 'n']).groupby('c').sum().to_dict()",
            "{'n': {'NA': 6, 'NE': 7}}",
        ),
        ("c,n\nNA,5\nNE,NA\n", "pd.read_csv('t.csv', usecols=[0, 1]).count().tolist()", "[2, 1]"),
        ("c,n\nNA,5\nNE,6\n", "pd.read_csv('t.csv', na_values=['NE']).c.count()", "1"),
        ("c,n\nNA,5\nNE,6\n", "next(pd.read_csv('t.csv', chunksize=1)).c[0]", "NA"),
        (
            "who,n\nAgnès,1\n".encode("cp1252"),
            "pd.read_csv('t.csv', encoding='cp1252').who[0]",
            "Agnès",
        ),
        (
            "who,n\nAgnès,1\n".encode("cp1252"),
            "pd.read_csv('t.csv', encoding='cp1250').who[0]",
            "Agnčs",
        ),
        (SALES, "pd.read_csv('t.csv', sep=';', skiprows=2, index_col='id').price.sum()", "1270.4"),
        (
            "who\nZoe\nÉmile\nde Vries\nBob\n",
            "*read_table('t.csv').sort_values('who').who",
            "Bob de Vries Émile Zoe",
        ),
    ],
)
def test_pandas_obeys_its_arguments_and_loses_no_value(ran, text, code, said):
    assert ran(f"print({code})", text).said == said


def test_pandas_is_not_left_to_count_a_total_as_a_row(ran):
    result = ran("pd.read_csv('t.csv', sep=';', header=1, usecols=[2])", SALES)
    assert "the total on line 6 of t.csv would count as a row" in result.said


@pytest.mark.parametrize(
    "write",
    ["write_table(t, 't.csv')", "t.to_csv('t.csv')", "t.to_csv('t.csv', sep=';', index=False)"],
)
def test_writing_onto_an_input_is_an_edit(ran, tmp_path, write):
    result = ran(f"t = pd.read_csv('t.csv')\nt.loc[1, 'price'] = 20\n{write}", SALES)
    expected = SALES.replace("19,90", "20,00").replace("270,40", "270,50")
    assert (tmp_path / "t.csv").read_bytes().decode() == expected, result.said


BY_HAND = """rows = list(csv.reader(open('t.csv'), delimiter=';'))
{change}
with open('t.csv', 'w', newline='') as file:
    csv.writer(file, delimiter='{mark}').writerows(rows)"""
QUOTED = '"id";"who"\n"1";"Zoë"\n"2";"Bob"\n'


@pytest.mark.parametrize(
    ("text", "code", "expected"),
    [
        (
            SALES,
            "with open('t.csv', 'a') as file: file.write('009;Cé;1,00\\n')",
            SALES.replace("Total;;1.270", "009;Cé;1,00\r\nTotal;;1.271"),
        ),
        ("a,b\r\n1,2", "with open('t.csv', 'a') as file: file.write('3,4')", "a,b\r\n1,2\r\n3,4"),
        (
            SALES,
            BY_HAND.format(change="rows[4][2] = '20,00'", mark=";"),
            SALES.replace("19,90", "20,00").replace("270,40", "270,50"),
        ),
        (QUOTED, BY_HAND.format(change="rows[2][1] = 'Al'", mark=";"), QUOTED.replace("Bob", "Al")),
        (QUOTED, BY_HAND.format(change="", mark=","), "id,who\r\n1,Zoë\r\n2,Bob\r\n"),
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_an_input_rewritten_by_hand_keeps_its_form(ran, tmp_path, text, code, expected, encoding):
    result = ran(code, text.encode(encoding))
    assert (tmp_path / "t.csv").read_bytes() == expected.encode(encoding), result.said


@pytest.mark.parametrize(
    ("change", "mark", "lost"),
    [("rows = rows[2:4]", ";", "title, totals or foot"), ("rows[3][1] = 'Al'", ",", "delimiter")],
)
def test_a_script_that_changes_rows_and_loses_the_form_fails(ran, change, mark, lost):
    result = ran(BY_HAND.format(change=change, mark=mark), SALES)
    assert result.failed and f"would not keep its {lost}" in result.said


def test_the_labels_of_an_unnamed_index_are_written(ran, tmp_path):
    ran("write_table(read_table('t.csv').agg(['min', 'max']), 'n.csv')", "a\n1\n2\n")
    assert (tmp_path / "n.csv").read_text() == "index,a\nmin,1\nmax,2\n"


def test_an_argument_that_would_cost_the_title_is_refused(ran):
    result = ran("read_table('t.csv').to_csv('t.csv', sep=',')", SALES)
    assert "With sep=, all else that t.csv holds would be lost" in result.said


@pytest.mark.parametrize("write", ["write_table(t, 'n.csv')", "t.to_csv('n.csv', index=False)"])
def test_a_copied_value_keeps_its_meaning(ran, tmp_path, write):
    text = "who,stamp,worked\nZoë,2026-03-31T23:30:00+02:00,86:45\n"
    text += "Al,2026-01-05T08:00:00+01:00,-1:30\n"
    result = ran(f"t = read_table('t.csv')\n{write}", text)
    assert (tmp_path / "n.csv").read_text() == f"\ufeff{text}", result.said


@pytest.mark.slow
@pytest.mark.parametrize(
    "change",
    [
        "write_table(t, 'b.xlsx')",
        "t.to_excel('b.xlsx', index=False)",
        "b = openpyxl.load_workbook('b.xlsx'); b.active['B2'] = 9; b.save('b.xlsx')",
    ],
)
def test_a_workbook_keeps_its_other_sheets_and_its_formulas_have_results(ran, tmp_path, change):
    book = Workbook()
    for row in [("who", "hours", "pay"), ("Ann", 8, "=B2*10"), ("Bob", 16, "=B3*10")]:
        book.active.append(row)
    book.create_sheet("Rates")["A1"] = "kept"
    book.save(tmp_path / "b.xlsx")
    result = ran(
        f"import openpyxl\nt = read_table('b.xlsx')\nt.loc[0, 'hours'] = 9\n{change}", None
    )
    after, results = (load_workbook(tmp_path / "b.xlsx", data_only=only) for only in (False, True))
    found = after["Rates"]["A1"].value, after.active["C2"].value, results.active["C2"].value
    assert found == ("kept", "=B2*10", 90), result.said


ROWS = [["who", "n"], ["a", 10.5], ["b", 20], ["c", 4]]
SUMMED, TYPED = [*ROWS, ["Total", "=SUM(B2:B4)"]], [["Paid in", 34.5], [], *ROWS]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("rows", "reader", "change", "said"),
    [
        (SUMMED, "=1", "s.append(['d', 1])", "34.5 in row 5 of book.xlsx#Data would no longer"),
        (SUMMED, "=1", "s.insert_rows(5); s['A5'], s['B5'] = 'd', 1", "Data!B6 was moved"),
        (SUMMED, "=1", "s.delete_rows(2)", "Data!B4 was moved"),
        (SUMMED, "=1", "s.insert_cols(1)", "Data!C5 was moved"),
        (SUMMED, "=1", "s.delete_rows(2); s['B4'] = '=SUM(B2:B3)'", ""),
        (SUMMED, "=Data!B5", "s['B2'] = 1", ""),
        (ROWS, "=SUM(Data!B2:B4)", "s.insert_cols(1)", "Sums!A1 reads Data!B2:B4"),
        (ROWS, "=Data!B4", "s.delete_rows(2)", "Sums!A1 reads Data!B4"),
        (ROWS, "=SUM(Data!B2:B4)", "s.delete_rows(2)", ""),
        (TYPED, "=1", "s['B4'] = 1", "34.5 in row 1"),
        (TYPED, "=1", "s['B4'], s['B1'] = 1, 25", ""),
    ],
)
def test_openpyxl_may_not_leave_a_total_or_a_reference_untrue(
    ran, tmp_path, rows, reader, change, said
):
    made(rows, name=tmp_path / "book.xlsx", Sums=[[reader]])
    code = f"import openpyxl\nb = openpyxl.load_workbook('book.xlsx')\ns = b.active\n{change}"
    result = ran(f"{code}\nb.save('book.xlsx')", None)
    assert result.failed == bool(said) and said in result.said, result.said


@pytest.mark.parametrize(
    ("write", "name"),
    [
        ("t.groupby('who').n.sum().to_excel('book.xlsx', sheet_name='S')", "book.xlsx"),
        ("with pd.ExcelWriter('book.xlsx', mode='a') as w: {to}'S')", "book.xlsx"),
        ("with pd.ExcelWriter('new.xlsx') as w: {to}'Data'); {to}'S')", "new.xlsx"),
    ],
)
def test_pandas_writes_a_second_sheet(ran, tmp_path, write, name):
    made(ROWS, name=tmp_path / "book.xlsx")
    write = write.format(to="t.to_excel(w, index=False, sheet_name=")
    result = ran(f"t = read_table('book.xlsx')\n{write}", None)
    assert not result.failed, result.said
    assert values(tmp_path / name, "Data") == values(tmp_path / name, "S") == ROWS, result.said


@pytest.mark.parametrize(
    ("change", "fails"),
    [
        ("t['a'].fillna(0, inplace=True)", True),
        ("t.a.dropna(inplace=True)", True),
        ("t['a'][0] = 5", True),
        ("t[t.b > 0]['a'] += 1", True),
        ("t[t.b > 0].a = 1", True),
        ("t.loc[0]['a'] = 5", True),
        ("t['a'].iloc[0] = 5", True),
        ("t.fillna(0, inplace=True); t.loc[0, 'a'] = 5; t.index.name = 'n'", False),
        ("d = {'t': t.copy()}; d['t']['a'] = 1; d['t'].loc[0, 'a'] = 2", False),
        ("d = {'k': {}}; d['k']['n'] = 1; d['k'].update(m=2)", False),
    ],
)
def test_a_change_to_a_copy_that_is_thrown_away_fails(ran, change, fails):
    code = (
        f"t = read_table('t.csv')\ntry:\n    {change}\nexcept BaseException:\n    print('caught')"
    )
    result = ran(code, "a,b\n1,2\n,3\n")
    assert (result.failed, "changes only a copy" in result.said) == (fails, fails)
    assert "caught" not in result.said


def test_a_script_that_needs_no_table_loads_no_table_library():
    cool_down()
    _, said = told("print({'numpy', 'duckdb', 'runner.formats.tables'} & set(sys.modules))")
    assert "set()" in said


def test_the_helpers_obey_the_arguments_of_pandas(ran, tmp_path):
    code = """
t = read_table('t.csv', sep=';', header=0, usecols=['id', 'n'], dtype={'id': str})
write_table(t, 'a.csv', index=False, sep='|')
write_table(t, 'a.csv', mode='a')
write_table(t, 'b.xlsx', sheet_name='S', columns=['n'])
print(list(read_table('b.xlsx', sheet_name='S')), len(read_table('t.csv', nrows=1).columns))
write_table(t.groupby('id').sum(), 'c.csv', index=False)
"""
    result = ran(code, "id;who;n\n1;Ann;2\n2;Bob;3\n")
    assert (tmp_path / "a.csv").read_text().split() == ["id|n", *["1|2", "2|3"] * 2]
    assert "['n'] 3" in result.said
    assert result.failed and "index=False would drop id" in result.said


def test_a_nested_value_has_a_flat_name_and_is_written_back_nested(ran, tmp_path):
    rows = [{"id": 1, "who": {"name": "Ann"}}, {"id": 2, "who": {"name": "Bob"}}]
    code = "t = read_table('t.json')\nwrite_table(t[t['who_name'] == 'Bob'], 't.json')"
    result = ran(code, json.dumps(rows), "t.json")
    assert json.loads((tmp_path / "t.json").read_text()) == rows[1:], result.said


@pytest.mark.parametrize(
    ("second", "code", "said"),
    [
        ("07-01T09:00+02:00", "t.sort_values('a').n.iloc[0], (t.b - t.a).max().seconds", "1 0"),
        ("07-01T09:00+02:00", "t.a.max() - t.a.min()", None),
        ("07-01T09:00+02:00", "t.a.diff()", None),
        ("01-01T08:00-05:00", "t.sort_values('n').groupby(t.a.dt.day).n.sum().iloc[0]", "3"),
        ("01-01T08:00-05:00", "t.sort_values(['a', 'n'])", None),
        ("01-01T08:00-05:00", "sorted(t.a)", None),
        ("01-01T08:00-05:00", "read_table('t.csv', times='utc').a.max().hour", "13"),
    ],
)
def test_a_script_stops_where_offsets_change_its_result(ran, second, code, said):
    first = "2026-01-01T09:00+01:00"
    text = f"n,a,b\n1,{first},{first}\n2,2026-{second},2026-{second}\n"
    load = "" if "read_table" in code else "t = read_table('t.csv')\n"
    result = ran(f"{load}print({code})", text)
    assert (result.said == said) if said else (result.failed and result.doubted), result.said
