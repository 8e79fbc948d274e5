"""The comparer, on the pairs of results that a cross-check or a vote meets."""

import itertools
import json
import random
import time

import numpy as np
import openpyxl
import pandas as pd
import pytest

from runner.checks.agreement import (
    Work,
    difference,
    file_difference,
    fullness,
    holds_data,
    ungrounded,
)
from runner.files.tree import FileChanges
from runner.sandbox.workspace import Workspace

TRIPS = {
    "trips.csv": "boat,port,miles,status\nTern,York,40,paid\nTern,York,41.5,open\n"
    "Gull,New York,12,paid\nAuk,Leeds,30,paid\nAuk,Leeds,1,paid\nSkua,Hull,2,open\n"
}


@pytest.fixture
def work(tmp_path):
    numbers = itertools.count()

    def make(created=None, answer="", inputs=None, edited=None, moved=None):
        root = tmp_path / str(next(numbers))
        root.mkdir()
        files = {**(inputs or {}), **(created or {}), **(edited or {})}
        files |= {new: files.pop(old) for old, new in (moved or {}).items()}
        for name, content in files.items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            if isinstance(content, str):
                (root / name).write_text(content)
                continue
            book = openpyxl.Workbook()
            book.remove(book.active)
            for title, rows in content.items():
                sheet = book.create_sheet(title)
                for row in rows:
                    sheet.append(row)
            book.save(root / name)
        pairs = [list(pair) for pair in (moved or {}).items()]
        changes = FileChanges([*(created or {})], [*(edited or {})], [], pairs)
        return Work(Workspace(root), changes, answer)

    return make


def agree(first, second, task=""):
    there, back = difference(first, second, task), difference(second, first, task)
    assert (there is None) == (back is None)
    return there is None


SAME_VALUES = [
    ("€1.234,50", "1234.50"),
    ("$1,250.5", "1250.50"),
    ("USD 5", "$5.00"),
    ("-$500", "-500"),
    ("12.34", "12.35"),
    ("33.33", "33.333333333"),
    ("33.3", "33.333333333"),
    ("0.3", "0.30000000000000004"),
    ("12.5%", "0.125"),
    ("12.5%", "12.5"),
    ("1e-05", "0.00001"),
    ("2026-03-01", "1 March 2026"),
    ("2026-03-01", "March 1, 2026"),
    ("2026-03-01 00:00:00", "01/03/2026"),
    ("2026-03-01", "03/01/2026"),
]
OTHER_VALUES = [
    ("-$500", "$500"),
    ("York", "New York"),
    ("$5", "€5"),
    ("0.001", "0.002"),
    ("0.05", "0.04"),
    ("0", "0.004"),
    ("12", "12.4"),
    ("12", "13"),
    ("12.5", "12.46"),
    ("12", "0.12"),
    ("1.234", "1234"),
    ("007", "7"),
    ("5", "5 million"),
    ("5 kg", "5 lb"),
    ("4111111111111111111", "4111111111111111112"),
    ("2026-03-01", "2026-01-03"),
    ("01/03/2026", "03/01/2026"),
    ("2026-03-01 09:00", "2026-03-01 21:00"),
    ("paid", "not paid"),
]


@pytest.mark.parametrize(("first", "second"), SAME_VALUES + OTHER_VALUES)
def test_a_value_is_the_same_in_any_spelling_and_in_any_place(work, first, second):
    pair, expected = (first, second), (first, second) in SAME_VALUES
    assert agree(*(work({"t.csv": f'k,v\na,"{v}"\n'}) for v in pair)) == expected
    assert agree(*(work({"t.json": json.dumps({"v": v})}) for v in pair)) == expected
    assert agree(*(work(answer=v) for v in pair)) == expected
    if second != "not paid":
        assert agree(work(answer=f"It is {first}."), work(answer=second)) == expected


TOTALS = "boat,total\nTern,81.5\nAuk,31\nGull,12\nSkua,2\n"
PARTS = "k,note,n\na,x,2\nb,y,1\n"


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        (TOTALS, "sum,name\n31.00,Auk\n81.50,Tern\n2.00,Skua\n12.00,Gull\n", True),
        (TOTALS, "boat;total\nTern;81,5\nAuk;31\nGull;12\nSkua;2\n", True),
        (TOTALS, "boat,n,miles\nTern,2,81.5\nAuk,2,31\nGull,1,12\nSkua,1,2\n", True),
        (TOTALS, ",boat,total\n3,Tern,81.5\n0,Auk,31\n1,Gull,12\n2,Skua,2\n", True),
        (TOTALS, "boat,total\nAuk,31\nGull,12\nSkua,2\nTern,81.5\n", True),
        (TOTALS, "boat,total\nSkua,2\nGull,12\nAuk,31\nTern,81.5\n", False),
        (TOTALS, "boat,total\nTern,31\nAuk,81.5\nGull,12\nSkua,2\n", False),
        (TOTALS, TOTALS.lower(), False),
        (TOTALS, TOTALS + "Skua,2\n", False),
        (TOTALS, "boat\nTern\nAuk\nGull\nSkua\n", False),
        (TOTALS, "boat,total\n", False),
        (TOTALS, TOTALS.replace("Auk", " Auk "), False),
        ("Tern,York\nAuk,Leeds\n", "Gull,York\nAuk,Leeds\n", False),
        ("boat\nTern\nAuk\n", "boat,port\nTern,York\nAuk,Leeds\n", True),
        ("boat,miles\nTern,40\nAuk,30\n", "boat,miles,km\nTern,40,64\nAuk,30,48\n", False),
        ("month\n2026-01\n2026-02\n", "month,n\n2026-01,5\n2026-02,6\n", False),
        ("k,in,out\na,1,2\nb,3,4\n", "k,out,in\na,1,2\nb,3,4\n", False),
        ("k,x,y\na,1,2\nb,2,1\nc,3,3\n", "k,q,p\na,2,1\nb,1,2\nc,3,3\n", True),
        ("g,n\na,1\na,2\na,3\nb,1\nb,5\n", "g,n\na,3\na,2\na,1\nb,5\nb,1\n", False),
        (PARTS + "Total,,3\n", PARTS + "TOTAL,,3.00\n", True),
        (PARTS + "Total,,3\n", PARTS + "Total,,4\n", False),
        (PARTS + "Total,,3\n", PARTS + "Total,,6\n", False),
        (PARTS + "Total,,3\n", PARTS + "Total,,3\nTotal,,3\n", False),
        (PARTS + "Total,,3\n", PARTS, False),
        (PARTS + "\nwho,owes\nAda,5\nBo,6\n", PARTS + "\nwho,owes\nAda,5\nBo,7\n", False),
    ],
)
def test_tables_are_compared_by_their_rows(work, first, second, expected):
    assert agree(*(work({"t.csv": text}, inputs=TRIPS) for text in (first, second))) == expected


def test_a_table_that_lacks_a_figure_that_the_task_names_does_not_vouch_for_it(work):
    counts = work({"t.csv": "boat,n\nTern,2\nGull,1\n"}, inputs=TRIPS)
    both = work({"t.csv": "boat,n,total\nTern,2,81.5\nGull,1,12\n"}, inputs=TRIPS)
    assert agree(counts, both, "Trips je Boot")
    assert not agree(counts, both, "Trips und total je Boot")


def test_a_difference_shows_the_rows_that_differ(work):
    found = difference(work({"t.csv": TOTALS}), work({"t.csv": TOTALS.replace("31", "30")}))
    assert found.text == "t.csv has the row (Auk, 31) against (Auk, 30)"
    assert found.rows == [("Auk, 31", "Auk, 30")]
    found = difference(work({"t.csv": TOTALS}), work({"t.csv": TOTALS.replace("Auk,31\n", "")}))
    assert (found.text, found.rows) == ("t.csv has 4 rows against 3", [("Auk, 31", "")])


def test_the_fullest_of_agreeing_works_is_sorted_and_has_the_columns_named(work):
    texts = [
        "boat,sum(miles)\nAuk,31\nTern,81.5\nSkua,2\nGull,12\n",
        "boat,total\nAuk,31\nTern,81.5\nSkua,2\nGull,12\n",
        "boat,total\nAuk,31\nGull,12\nSkua,2\nTern,81.5\n",
        TOTALS,
    ]
    keys = [fullness(work({"t.csv": text}), "total per boat") for text in texts]
    assert keys == sorted(set(keys))


@pytest.mark.parametrize(
    ("other", "expected"),
    [
        ('{"rows":[{"n":3,"k":"a"}],\n"sum":3.0}', True),
        ('{"sum": 4, "rows": [{"k": "a", "n": 3}]}', False),
        ('{"sum": 3, "rows": [{"k": "a", "n": -3}]}', False),
        ('{"rows": [{"k": "a", "n": 3}]}', False),
        ('{"sum": 3, "rows": [', False),
    ],
)
def test_all_of_a_json_file_is_compared(work, other, expected):
    first = '{"sum": 3, "rows": [{"k": "a", "n": 3}]}'
    assert agree(work({"t.json": first}), work({"t.json": other})) == expected


ROWS = [["k", "n"], ["a", 2], ["b", 1]]


@pytest.mark.parametrize("how", ["created", "edited"])
@pytest.mark.parametrize(
    ("other", "expected"),
    [
        ({"Sums": [["n"], ["=1+2"]], "Rows": ROWS}, True),
        ({"Rows": ROWS, "Summary": [["n"], ["=2+1"]]}, True),
        ({"Rows": ROWS, "Sums": [["n"], ["=2+2"]]}, False),
        ({"Rows": ROWS, "Sums": [["n"], [3]]}, False),
        ({"Rows": [*ROWS, ["Total", 3]], "Sums": [["n"], ["=1+2"]]}, False),
        ({"Rows": ROWS}, False),
    ],
)
def test_every_sheet_of_a_workbook_is_compared(work, how, other, expected):
    book = {"Rows": ROWS, "Sums": [["n"], ["=1+2"]]}
    assert agree(*(work(**{how: {"t.xlsx": one}}) for one in (book, other))) == expected


NOTES = "# Changes\n\n- The first release, for all of our boats.\n"


@pytest.mark.parametrize(
    ("name", "first", "second", "expected"),
    [
        ("t.csv", "k,n\na,5\n", "k,n\na,5.0\n", True),
        ("t.csv", "k,n,x\na,5,6\n", "k,n\na,5\n", False),
        ("t.csv", "k,day\na,2026-03-21\n", "k,day\na,21/03/2026\n", False),
        ("a.ini", "port = 80\n", "port = 81\n", False),
        ("a.py", "if a:\n    b()\nc()\n", "if a:\n    b()\n    c()\n", False),
        ("a.md", "We recieve 5 boats a day.\n", "We receive 5 boats a day.\n", False),
        ("a.md", NOTES + "- Raised the port to 81.\n", NOTES + "- Now listens on 81.\n", True),
        ("a.md", NOTES + "- Raised the port to 81.\n", NOTES + "- Now listens on 82.\n", False),
    ],
)
def test_in_an_edited_file_the_spelling_counts_too(work, name, first, second, expected):
    assert agree(work(edited={name: first}), work(edited={name: second})) == expected


REPORT = "# Boat Report\n\nTern sailed 81.5 miles from York, and Auk sailed 31.\n"


@pytest.mark.parametrize(
    ("other", "expected"),
    [
        ("Summary Of Miles\n\n1. Auk did 31 miles.\n2. From York, Tern did 81.50.\n", True),
        ("Tern (ab York) fuhr 81,5 Meilen. Auk fuhr 31.\n", True),
        ("In 2026, Tern of York logged 81.5 miles; Auk logged 31.\n", True),
        (REPORT.replace("York", "New York"), False),
        (REPORT.replace("Auk", "Gull"), False),
        (REPORT.replace("31", "30"), False),
        (REPORT + "In all they sailed 112.5 miles.\n", False),
        ("Auk logged 81.5 miles. Tern, of York, logged little: Tern made 31.\n", False),
        ("The boats sailed far this year.\n", False),
    ],
)
def test_reports_agree_in_figures_and_names(work, other, expected):
    works = (work({"r.md": text}, inputs=TRIPS) for text in (REPORT, other))
    assert agree(*works, "Report on 2026.") == expected


def test_lines_that_are_taken_from_an_input_are_no_prose(work):
    lines = ["The disk is full.\n", "The net is down.\n", "All is well.\n"]
    log = {"app.log": "".join(lines)}
    assert not agree(*(work({"a.txt": line}, inputs=log) for line in lines[:2]))


def test_letters_in_other_words_agree(work):
    first = (
        "Dear Ada Byron,\n\nInvoice INV-204 for $1,200.00 was due on 3 March 2026.\n\nKind Regards"
    )
    second = "Hello Ada Byron,\nplease pay $1200 (INV-204, due 2026-03-03).\nMany Thanks"
    inputs = {"due.csv": "who,invoice,sum\nAda Byron,INV-204,1200\nBo Li,INV-205,5\n"}
    letters = [work({"a.txt": t}, inputs=inputs) for t in (first, second, second.replace("4", "5"))]
    assert agree(letters[0], letters[1])
    assert not agree(letters[0], letters[2])


PHOTOS = {"a/x.jpg": "one", "b/x.jpg": "two"}


@pytest.mark.parametrize(
    ("moved", "task", "expected"),
    [
        ({"a/x.jpg": "all/x.jpg", "b/x.jpg": "all/x (1).jpg"}, "", True),
        ({"a/x.jpg": "all/x-a.jpg", "b/x.jpg": "all/x.jpg"}, "", True),
        ({"a/x.jpg": "all/x.jpg", "b/x.jpg": "all/x (1).jpg"}, "Add _1 if taken.", False),
        ({"a/x.jpg": "all/x.jpg", "b/x.jpg": "other/x_1.jpg"}, "", False),
        ({"a/x.jpg": "all/x_1.jpg", "b/x.jpg": "all/x_2.jpg"}, "", False),
        ({"a/x.jpg": "all/x.jpg"}, "", False),
    ],
)
def test_a_taken_name_may_get_any_suffix(work, moved, task, expected):
    first = work(inputs=PHOTOS, moved={"a/x.jpg": "all/x.jpg", "b/x.jpg": "all/x_1.jpg"})
    assert agree(first, work(inputs=PHOTOS, moved=moved), task) == expected


def test_drawings_are_alike_but_copied_pictures_are_not(work):
    assert agree(work({"c.png": "bars"}), work({"c.png": "wider bars"}))
    assert not agree(*(work({"c.jpg": photo}, inputs=PHOTOS) for photo in PHOTOS.values()))


def test_one_output_may_have_any_name_unless_the_task_gives_one(work):
    first, second = work({"totals.csv": TOTALS}), work({"out.csv": TOTALS})
    assert agree(first, second, "Save the totals.")
    assert not agree(first, second, "Save totals.csv.")
    assert not agree(first, work({"out.csv": PARTS}))
    assert not agree(first, work({"totals.csv": TOTALS, "more.csv": TOTALS}))
    assert not agree(first, work(answer=TOTALS))


def test_beside_the_same_file_the_figure_of_the_answer_counts(work):
    said = ["The total is 126.5.", "126.50", "The total is 99.", "Saved 4 rows."]
    first, *others = (work({"t.csv": TOTALS}, answer) for answer in said)
    assert [agree(first, other) for other in others] == [True, False, True]


@pytest.mark.parametrize("answer", ["", "Done.", "Done", "I saved the file.", "(no rows)", "[]"])
def test_doing_nothing_twice_is_no_agreement(work, answer):
    assert not agree(work(answer=answer, inputs=TRIPS), work(answer=answer, inputs=TRIPS))


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ("Tern", "boat,miles\nTern,81.5", True),
        ("81.5", "boat,miles\nTern,81.5", True),
        ("81.5", "Tern", False),
        ("Gull", "boat,miles\nTern,81.5", False),
        ("Tern", "The boat is tern.", True),
        ("Tern", "Tern sailed furthest, with 81.5 miles.", True),
        ("Tern 81.5", "('Tern', np.float64(81.5))", True),
        ("Total: 81.5", "Miles in all: 81.50", True),
        ("81.5 miles", "81.5", True),
        ("Tern: 81.5", "Gull: 81.5", False),
        ("York", "New York is the busiest.", False),
        ("It is paid.", "It is open.", False),
        ("Tern", "Tern, Auk", False),
        ("Tern", "They are Tern and Auk.", False),
        ("Tern\nAuk", "Tern, Auk", True),
        ("Tern\nAuk", "They are Auk and Tern.", True),
        ("Tern\nAuk", "boat,total\nTern,81.5\nAuk,31", True),
        ("Tern\nAuk\nGull\nSkua", TOTALS, False),
        ("31", TOTALS, False),
        ("It is 31.", TOTALS, False),
        ("3 paid, 5 open", "3 open, 5 paid", False),
        ("There are 3 paid, and 5 open.", "We have 3 open, with 5 paid.", False),
        ("total,n\n5,3", "{'total': 5, 'n': 3}", True),
        ("True", "true", True),
        ("Yes", "Yes, it is.", True),
        ("Yes, 5 are late.", "No, 5 are late.", False),
        ("March 2026", "April 2026", False),
        ("2025: 3\n2026: 9", "year,n\n2025,9\n2026,3", False),
        ("[datetime.date()]", "1e+999", False),
        ("", "Tern", False),
    ],
)
def test_answers_are_compared_as_rows_or_by_their_facts(work, first, second, expected):
    assert agree(*(work(answer=answer, inputs=TRIPS) for answer in (first, second))) == expected


def printed(total):
    frame = pd.DataFrame({"port": ["New York", "Leeds", "Hull"], "total": [total, 31.0, 2.25]})
    series, records = frame.set_index("port")["total"], frame.to_dict("records")
    rows = list(frame.itertuples(index=False, name=None))
    return [
        *(frame.to_csv(index=False), frame, frame.to_string(index=False), frame.set_index("port")),
        *(series, series.to_string(), series.to_dict(), records, json.dumps(records), rows),
        *(frame.to_numpy(), repr(frame.to_numpy()), frame.to_dict("list")),
        *("\n".join(f"{port}{gap}{n}" for port, n in rows) for gap in (": ", " ", ",")),
    ]


@pytest.mark.parametrize("at", range(16))
def test_whatever_a_script_prints_is_read_as_rows(work, at):
    query = work(answer=printed(81.5)[0])
    assert agree(query, work(answer=str(printed(81.5)[at]).strip()))
    assert not agree(query, work(answer=str(printed(80.5)[at]).strip()))


@pytest.mark.parametrize("shape", [list, np.array, pd.Series, set, ", ".join])
def test_a_printed_list_is_one_column(work, shape):
    query = work(answer="New York\nLeeds\nHull", inputs=TRIPS)
    for first, expected in (("New York", True), ("York", False)):
        ports = [first, "Leeds", "Hull"]
        answer = "{" + str(ports)[1:-1] + "}" if shape is set else str(shape(ports))
        assert agree(query, work(answer=answer, inputs=TRIPS)) == expected


def test_two_runs_of_a_recipe_may_differ_only_in_rounding_and_order(work):
    def same(name, first, second):
        return not file_difference(work({name: first}), work({name: second}), name)

    assert same("t.csv", "k,n\na,1.5\nb,2\n", "k,n\nb,2\na,1.50\n")
    assert not same("t.csv", "k,n\na,1.5\n", "k,n,m\na,1.5,2\n")
    assert not same("r.md", "It came to 5 in all.", "The sum of them is 5.")
    assert not same("c.png", "bars", "wider bars")


@pytest.mark.parametrize(
    ("made", "expected"),
    [
        ({"created": {"t.csv": TOTALS}}, True),
        ({"created": {"r.md": REPORT}}, True),
        ({"created": {"l.txt": "Tern\nAuk\n"}}, True),
        ({"created": {"a.txt": "Dear Ada, thank you for the 12 roses of 1999."}}, False),
        ({"created": {"a.txt": "Gulls on the wind\nand a far grey sail\n"}}, False),
        ({"created": {"a.py": "print(2 * 31)\n"}}, False),
        ({"moved": {"trips.csv": "old/trips.csv"}}, True),
        ({"answer": "Tern"}, True),
        ({"answer": "It is 7."}, True),
        ({"answer": "Done."}, False),
        ({"answer": "A boat floats since it weighs less than the water it pushes aside."}, False),
    ],
)
def test_data_is_told_from_prose(work, made, expected):
    task = "Thank Ada for 12 roses."
    assert holds_data(work(inputs=TRIPS, **made), task, [task, TOTALS]) == expected


@pytest.mark.parametrize(
    ("text", "invented"),
    [
        ("Sales came to $1,234,567.89, or about 1.2 million.", []),
        ("Der Umsatz war 1.234.567,89 €.", []),
        ("That is 42.6%, or roughly 43%.", []),
        ("A loss of 500 on 3 March 2026, in 2026.", []),
        ("1. Tern sailed 81.5\n2. Auk made 120 trips, in Q3", []),
        ("It rose by 17% to 1,300,000 on 4 March 2026.", ["17%", "1,300,000", "4 March 2026"]),
        ("Tern sailed -81.5, or 81.7.", ["-81.5", "81.7"]),
        ("销售额为99元", ["99元"]),
    ],
)
def test_figures_that_no_source_holds_are_found(text, invented):
    sources = ["total\n1234567.891", "share: 0.42571", "2026-03-03,-500", "Tern,81.5,120"]
    assert ungrounded(text, sources) == invented


def random_rows(chance, size):
    return [
        [f"{chance.choice(['Ann', 'Bo Li', 'Çem'])} {n}x", chance.randrange(-9999, 9999) * 25, day]
        for n in range(size)
        for day in [(2026, chance.randint(1, 12), chance.randint(13, 28))]
    ]


def as_csv(rows, style):
    def cells(name, cents, day):
        german = f"{cents / 100:,.2f} €".translate(str.maketrans(",.", ".,"))
        return [
            [name, str(cents / 100), "{}-{:02}-{:02}".format(*day)],
            ["{2:02}.{1:02}.{0}".format(*day), name, f'"{german}"'],
            [f'"{cents / 100:,.2f}"', "{1}/{2}/{0}".format(*day), name],
        ][style]

    header = ["who,amount,day", "Tag,Name,Betrag", "amount,date,name"][style]
    return "\n".join([header, *(",".join(cells(*row)) for row in rows)]) + "\n"


@pytest.mark.parametrize("seed", range(25))
def test_a_changed_cell_is_always_seen_and_a_shuffle_or_respelling_never(work, seed):
    chance = random.Random(seed)
    rows = random_rows(chance, chance.randint(8, 30))

    def written():
        return work({"t.csv": as_csv(chance.sample(rows, len(rows)), chance.randrange(3))})

    first = written()
    assert agree(first, first)
    assert agree(first, written())
    row, at = chance.choice(rows), chance.randrange(3)
    row[at] = [f"New {row[0]}", row[1] + chance.choice([-5, 5, 100]), (2025, *row[2][1:])][at]
    assert not agree(first, written())


@pytest.mark.slow
def test_large_results_are_compared_in_seconds(work):
    rows = [(f"c{n}", n * 7919 % 100_003 / 8, n % 28 + 1) for n in range(200_000)]
    lines = [f"{k},{n},2026-01-{day:02}\n" for k, n, day in rows]
    other = [f"{k},{n:.3f},2026-01-{day:02}\n" for k, n, day in rows[1::2] + rows[::2]]
    works = [work({"t.csv": "k,n,day\n" + "".join(side)}) for side in (lines, other)]
    start = time.process_time()
    assert difference(*works) is None
    assert time.process_time() - start < 8
