import sys
import zipfile
from datetime import date, datetime, time, timedelta

import docx
import openpyxl
import pytest
from pypdf import PdfWriter
from pypdf.generic import DecodedStreamObject, DictionaryObject, NameObject

from runner import TextFile, ToolError


def read(workspace, path):
    return "".join(TextFile(workspace, path).lines())


def dictionary(**entries):
    return DictionaryObject({NameObject(f"/{key}"): value for key, value in entries.items()})


def save_pdf(path, pages, password=None):
    writer = PdfWriter()
    font = dictionary(Subtype=NameObject("/Type1"), BaseFont=NameObject("/Helvetica"))
    for text in pages:
        page, stream = writer.add_blank_page(300, 300), DecodedStreamObject()
        stream.set_data(f"BT /F1 12 Tf 20 200 Td ({text}) Tj ET".encode())
        page[NameObject("/Resources")] = dictionary(Font=dictionary(F1=font))
        page.replace_contents(stream)
    if password is not None:
        writer.encrypt(password, "owner")
    writer.write(path)


def test_pdf_pages_come_in_order(workspace, tmp_path):
    save_pdf(tmp_path / "a.pdf", ["First", "", "Last"], password="")
    expected = "[page 1]\nFirst\n[page 2]\n(no text on this page)\n[page 3]\nLast\n"
    assert read(workspace, "a.pdf") == expected


def test_docx_tables_stay_between_their_paragraphs(workspace, tmp_path):
    document = docx.Document()
    document.add_paragraph("Before")
    cells = document.add_table(1, 2).rows[0].cells
    cells[0].text, cells[1].text = "Tea", "1,50"
    document.add_paragraph("After")
    document.sections[0].footer.paragraphs[0].text = "Draft"
    document.save(tmp_path / "a.docx")
    assert read(workspace, "a.docx") == 'Before\nTea,"1,50"\nAfter\n[footer] Draft\n'


def test_xlsx_cells_give_their_stored_values(workspace, tmp_path):
    cases = [
        (0.1 + 0.2, "General", "0.3"),
        (2.5, "0.00", "2.5"),
        (2.675, "0.00", "2.675"),
        (0.256, "0.0%", "25.6%"),
        (0.12345, "0%", "12.345%"),
        (12, '0"%"', "12"),
        ("#DIV/0!", "General", "#DIV/0!"),
        (42, "00000", "00042"),
        (1234.5, '"$"#,##0.00', "1234.5"),
        (-5, "0.00 [$€-407]", "-5"),
        (-5, "0_);(0)", "-5"),
        (-5, "0;[Red]0", "-5"),
        (date(2026, 3, 4), "mm-dd-yy", "2026-03-04"),
        (date(2026, 3, 4), "DD.MM.YYYY", "2026-03-04"),
        (datetime(2026, 3, 4, 15, 7), "d mmm yy h:mm AM/PM", "2026-03-04 15:07:00"),
        (time(9, 5), "hh:mm", "09:05:00"),
        (timedelta(hours=30), "[h]:mm:ss", "30:00:00"),
        (True, "General", "TRUE"),
        ("=A1+A2", "General", "2.8"),
    ]
    book = openpyxl.Workbook()
    for row, (value, code, _) in enumerate(cases, 1):
        book.active.cell(row, 1, value).number_format = code
    book.create_sheet("Цены").append(["a", None, "c"])
    book.save(tmp_path / "a.xlsx")
    shown = ["[sheet Sheet]", *(case[2] for case in cases), "[sheet Цены]", "a,,c"]
    assert read(workspace, "a.xlsx").splitlines() == shown


def test_a_cell_in_the_far_corner_is_read_like_any_other(workspace, tmp_path):
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["XFD1048576"] = 1
    book.save(tmp_path / "a.xlsx")
    assert read(workspace, "a.xlsx").splitlines() == ["[sheet Sheet]", "1", "," * 16_383 + "1"]


def test_unreadable_documents_say_why(workspace, tmp_path):
    save_pdf(tmp_path / "scan.pdf", [""])
    save_pdf(tmp_path / "password.pdf", ["Secret"], password="key")
    (tmp_path / "password.xlsx").write_bytes(b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(600))
    (tmp_path / "damaged.pdf").write_bytes(b"%PDF-1.7\nnothing more")
    (tmp_path / "damaged.docx").write_bytes(b"PK\x03\x04cut")
    with zipfile.ZipFile(tmp_path / "unpacks.docx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("word/document.xml", bytes(31_000_000))
    for path in tmp_path.iterdir():
        with pytest.raises(ToolError, match=f"{path.name} .*{path.stem}"):
            read(workspace, path.name)


def test_a_missing_extra_gives_the_install_line(workspace, tmp_path, monkeypatch):
    save_pdf(tmp_path / "a.pdf", ["Text"])
    monkeypatch.setitem(sys.modules, "pypdf", None)
    monkeypatch.delitem(sys.modules, "runner.formats.documents.pdf", raising=False)
    with pytest.raises(ToolError, match=r"pip install 'goal-runner\[documents]'"):
        read(workspace, "a.pdf")


def test_documents_are_searched_but_not_changed(load, workspace, context, tmp_path):
    save_pdf(tmp_path / "a.pdf", ["Total 12"])
    save_pdf(tmp_path / "scan.pdf", [""])
    found = load("folders").search_files("total", workspace, context)
    assert found == "[Could not read scan.pdf]\na.pdf:1: Total 12"
    with pytest.raises(ToolError, match="cannot be changed as text"):
        load("files").edit_file("a.pdf", "12", "13", workspace)
    with pytest.raises(ToolError, match="cannot be changed as text"):
        load("files").write_file("a.pdf", "13", workspace)


def test_text_under_a_document_name_is_read_as_text(workspace):
    workspace.write_text("export.xlsx", "a,b\n")
    assert read(workspace, "export.xlsx") == "a,b\n"
