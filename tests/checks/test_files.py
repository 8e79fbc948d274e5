import io
from pathlib import Path

import pytest

from runner import SetupError

PDF = (Path(__file__).parents[1] / "formats/cases/supplier.pdf").read_bytes()


def workbook(*rows):
    import openpyxl

    book, file = openpyxl.Workbook(), io.BytesIO()
    for row in rows:
        book.active.append(row)
    book.save(file)
    return file.getvalue()


def test_a_file_check_reads_a_document_as_its_text(begin):
    check = begin(
        [{"file": "a.xlsx", "contains": "North"}, {"file": "a.pdf", "contains": "555-0142"}]
    )
    assert all(r.passed for r in check({"a.xlsx": workbook(["region"], ["North"]), "a.pdf": PDF}))
    assert not check({"a.xlsx": workbook(["region"], ["South"])})[0].passed


@pytest.mark.parametrize("predicate", [{}, {"contains": "North"}])
@pytest.mark.parametrize("name", ["a.xlsx", "a.DOCX", "a.pdf", "a.pptx"])
@pytest.mark.parametrize("text", ["North", "PK North", "%PDF-1.4 North"])
def test_text_under_a_documents_name_fails(begin, name, text, predicate):
    for result in begin([{"file": name, **predicate}, {"each": "a.*", **predicate}])({name: text}):
        assert result.problem.startswith(f"{name} is not a real ")


def test_a_misnamed_starting_file_may_be_moved_but_a_table_may_not_be_renamed(begin):
    check = begin([{"file": "docs/a.pdf"}, {"file": "b.xlsx"}], {"a.pdf": "1", "b.csv": "2"})
    moved, renamed = check({"docs/a.pdf": "1", "a.pdf": None, "b.xlsx": "2"})
    assert moved.passed
    assert not renamed.passed


def test_existence_is_not_passed_off_as_content(begin):
    result = begin({"file": "totals.csv"})({"totals.csv": "x"})
    assert result.evidence == "existence"
    assert result.proven == "totals.csv exists. Its content was not checked."


@pytest.mark.parametrize("written", ["total.csv", "out/totals.csv", "totals.txt"])
def test_a_missing_file_names_a_like_named_one_that_is_no_input(begin, written):
    check = begin({"file": "totals.csv"}, {"totals0.csv": "x"})
    assert check().problem == "totals.csv does not exist."
    assert check({written: "x"}).problem == f"totals.csv does not exist. There is {written}."


def test_each_counts_files_and_reads_every_one(begin):
    check = begin({"each": "letters/*.txt", "count": 2, "lacks": "{name}"})
    assert check().problem == "No file matches letters/*.txt."
    few = check({"letters/a.txt": "Dear Ada", "letters/old.txt/c.txt": "x"})
    assert few.problem == "1 file matches letters/*.txt, which is too few."
    assert "should be 2" in few.detail
    assert (
        check({"letters/b.txt": "Dear {name}"}).problem
        == "The content of letters/b.txt is not right."
    )
    assert check({"letters/b.txt": "\n"}).problem == "letters/b.txt is empty."
    assert check({"letters/b.txt": "Dear Bo"}).evidence == "content"
    assert check().passed
    assert "too many" in check({"letters/c.txt": "Dear Cy"}).problem


def test_each_passes_on_nothing_only_when_told_to(begin):
    results = begin([{"each": "*.tmp", "count": count} for count in (0, {"min": 0}, {"max": 3})])()
    assert [result.passed for result in results] == [True, True, False]


def test_each_lets_a_file_be_empty_that_began_so(begin):
    check = begin({"each": "src", "lacks": "old"}, {"src/__init__.py": "", "src/a.py": "old"})
    assert check({"src/a.py": "new"}).passed
    assert check({"src/a.py": ""}).problem == "src/a.py is empty."


def test_each_can_count_the_files_that_a_folder_began_with(begin):
    check = begin({"each": "d/*/*", "count": {"same_as": "d"}}, {"d/a": "1", "d/b": "2"})
    assert not check({"d/x/a": "1", "d/a": None, "d/b": None}).passed
    assert check({"d/x/b": "2"}).passed


def test_kept_follows_content_and_needs_one_copy_of_each(begin, workspace):
    check = begin({"kept": "d"}, {"d/a": "1", "d/copy": "1", "d/b": "2"})
    result = check({"d/copy": None, "d/b": None, "elsewhere/c": "2"})
    assert (result.passed, result.evidence) == (True, "existence")
    assert (
        check({"d/a": "2"}).problem
        == "The content of d/a and 1 other file is lost. It must be kept."
    )


def test_a_link_to_a_file_outside_does_not_keep_it(begin, workspace, tmp_path):
    check = begin({"kept": "d"}, {"d/a": "1"})
    (workspace.root / "d/a").rename(tmp_path / "a")
    (workspace.root / "d/a").symlink_to(tmp_path / "a")
    assert not check().passed


def test_changed_wants_an_edit_and_not_a_loss(begin):
    check = begin({"changed": "notes.txt"}, {"notes.txt": "a"})
    assert check({"notes.txt": "a"}).problem == "notes.txt has not been changed."
    assert check({"notes.txt": "b"}).passed
    assert check({"notes.txt": ""}).problem == "notes.txt was emptied."
    assert "is gone" in check({"notes.txt": None}).problem


@pytest.mark.parametrize("kind", ["kept", "changed"])
def test_a_mistyped_starting_file_stops_the_run(begin, kind):
    with pytest.raises(SetupError, match=r'Did you mean "notes\.txt"'):
        begin({kind: "note.txt"}, {"notes.txt": "a"})
