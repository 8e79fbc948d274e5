import json
from pathlib import Path

import pytest

from runner.batch.records import Outcome
from runner.batch.results import ResultsFile
from runner.batch.sheet import read_sheet
from tests.batch.helpers import results


def written(rows, answer, name="results.csv"):
    Path("rows").write_text(rows, encoding="utf-8")
    sheet = read_sheet(Path("rows"))
    sheet.set_outcome(1, Outcome("finished", answer=answer))
    ResultsFile(Path(name), "batch", Path()).write(sheet)
    return Path(name).read_text(encoding="utf-8")


@pytest.mark.parametrize("text", ["=1+1", "+A1", "-1+A1", "@SUM(A1)", " =A1", "\tA1"])
def test_a_formula_stays_text_in_a_header_a_cell_and_an_answer(text):
    written(f'id,"=head"\n1,"{text}"\n', text)
    [row] = results()
    assert row["'=head"] == row["answer"] == f"'{text}"


@pytest.mark.parametrize("text", ["-5", "+1.5", "007", "a=b"])
def test_other_values_stay_as_typed(text):
    written("id\n1\n", text)
    assert results()[0]["answer"] == text


def test_a_column_of_the_input_keeps_its_name_and_value():
    written("id,Status\n1,open\n", "yes")
    assert (results()[0]["Status"], results()[0]["result_status"]) == ("open", "finished")


def test_only_text_beyond_ascii_gets_the_mark_that_excel_needs():
    assert written("id\n1\n", "Zoë").startswith("\ufeffid,")
    assert written("id\n1\n", "Zoe", "results.tsv").startswith("id\tstatus\t")


def test_json_lines_keep_their_types_and_spelling():
    line = written('{"id": 1.50, "tags": ["a"], "code": "007"}', "=1", "results.jsonl")
    assert line.startswith('{"id": 1.50, "tags": ["a"], "code": "007", "status": "finished"')
    assert json.loads(line)["answer"] == "=1"
