"""Charts, and Word, PowerPoint and PDF files, from scripts and templates."""

import io
from pathlib import Path

import docx
import pytest
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls
from PIL import Image
from reportlab.pdfgen.canvas import Canvas

from runner import ToolError, Workspace
from runner.files.tree import FileChanges
from runner.formats import read_text
from runner.formats.templates import filled_files
from runner.recipes.trials import Played, difference
from runner.views.report import report_page
from tests.support.recipes import DONE, script
from tests.support.running import last_told, play
from tests.support.scripted import action

NAMES = ["Zoë", "Łukasz Dvořák", "Ирина", "Γιώργος", "Nguyễn", "李雷", "さくら", "김민준"]
WRITERS = f"""
from pptx import Presentation
from reportlab.lib.styles import getSampleStyleSheet
from reportlab.platypus import Paragraph, SimpleDocTemplate, Table
names = {NAMES}
line = Paragraph("To <b>Łukasz</b> and Ann", getSampleStyleSheet()["Normal"])
SimpleDocTemplate("names.pdf").build([line, Table([[name, "paid"] for name in names])])
deck = Presentation()
deck.slides.add_slide(deck.slide_layouts[0]).shapes.title.text = names[1]
deck.save("deck.pptx")
"""


@pytest.mark.slow
def test_a_pdf_and_slides_keep_names_in_any_alphabet():
    result, server = play([script(WRITERS), DONE])
    assert sorted(result.changes.created) == ["deck.pptx", "names.pdf"], last_told(server)
    text = read_text(result.workspace / "names.pdf")
    assert [name for name in [*NAMES, "To Łukasz and Ann"] if name not in text] == []
    assert NAMES[1] in read_text(result.workspace / "deck.pptx")


@pytest.mark.slow
def test_a_letter_that_no_font_has_fails_the_script():
    chart = "import warnings\nwarnings.simplefilter('ignore')\nplt.title('𓀀', font='DejaVu Sans')"
    pdf = "from reportlab.pdfgen.canvas import Canvas\nCanvas('a.pdf').drawString(9, 9, 'שרה')"
    result, server = play([script(f"{chart}\nplt.savefig('a.png')"), script(pdf), DONE])
    assert "font has no 𓀀" in last_told(server, 1)
    assert "backwards" in last_told(server, 2)
    assert not result.changes


def test_the_model_knows_its_libraries_and_how_the_user_gets_another():
    _, server = play([script("import sklearn.cluster"), DONE])
    system = server.requests[0]["messages"][0]["content"]
    assert all(name in system for name in ("openpyxl", "matplotlib", "python-docx", "reportlab"))
    assert "--package scikit-learn" in last_told(server)


def test_the_report_shows_new_pictures_but_no_moved_or_damaged_one():
    code = (
        "from PIL import Image\nImage.new('RGB', (9, 9)).save('new.png')\n"
        "open('bad.png', 'w').write('x')\nos.rename('old.svg', 'moved.svg')"
    )
    result, _ = play([script(code), DONE], {"files": {"old.svg": "<svg/>"}})
    page = report_page(result.log.parent)
    assert page.count("<img ") == 1 and 'alt="new.png"' in page


def test_a_word_file_among_the_inputs_brings_the_tool_that_fills_it():
    template = docx.Document()
    template.add_paragraph("Dear {name}")
    template.save("letter.docx")
    fill = action("fill_template", template_file="letter.docx", table="a.csv", to="{name}.docx")
    result, _ = play([fill, DONE], {"inputs": ["letter.docx"], "files": {"a.csv": "name\nAda\n"}})
    assert read_text(result.workspace / "Ada.docx").strip() == "Dear Ada"


def letters(template):
    template.save("letter.docx")
    Path("people.csv").write_text('name,address\nA & <B>,"1 High St\nLeeds"\nŁucja,Kraków\n')
    made = filled_files(Workspace(Path.cwd()), "letter.docx", "people.csv", "out/{name}.docx")
    return [docx.Document(io.BytesIO(data)) for _, data in made]


def test_a_word_template_keeps_its_styles_though_a_field_is_split():
    template = docx.Document()
    line = template.add_paragraph("Dear ", style="Heading 1")
    line.add_run("{na").bold = True
    line.add_run("me}, of {address}.").italic = True
    template.add_table(1, 1).cell(0, 0).text = "{address}"
    template.sections[0].footer.paragraphs[0].text = "For {name}"
    first, second = letters(template)
    assert [(run.text, run.bold, run.italic) for run in first.paragraphs[0].runs] == [
        ("Dear ", None, None),
        ("A & <B>", True, None),
        (", of 1 High St\nLeeds.", None, True),
    ]
    assert second.paragraphs[0].style.name == "Heading 1"
    assert second.paragraphs[0].text == "Dear Łucja, of Kraków."
    assert second.tables[0].cell(0, 0).text == "Kraków"
    assert second.sections[0].footer.paragraphs[0].text == "For Łucja"


def test_a_merge_field_becomes_plain_text_and_an_unknown_field_is_refused():
    template = docx.Document()
    marks = [f'<w:fldChar w:fldCharType="{kind}"/>' for kind in ("begin", "separate", "end")]
    code = "<w:instrText> MERGEFIELD name </w:instrText>"
    line = template.add_paragraph()
    for inner in (marks[0], code, marks[1], "<w:t>«name»</w:t>", marks[2]):
        line._p.append(parse_xml(f"<w:r {nsdecls('w')}>{inner}</w:r>"))
    filled = letters(template)[1]
    assert filled.paragraphs[0].text == "Łucja" and "fldChar" not in filled.element.xml
    template.add_paragraph("{phone}")
    with pytest.raises(ToolError, match="no column for"):
        letters(template)


@pytest.mark.parametrize("name", ["a.docx", "a.pdf"])
def test_a_recipe_proof_tells_documents_apart_by_their_pictures_too(name):
    def played(folder, shade):
        Path(folder).mkdir()
        Image.new("L", (9, 9), shade).save("dot.png")
        if name == "a.pdf":
            (page := Canvas(f"{folder}/{name}")).drawString(9, 9, "Sales")
            page.drawImage("dot.png", 20, 20)
            page.save()
        else:
            (report := docx.Document()).add_picture("dot.png")
            report.save(f"{folder}/{name}")
        return Played(Path(folder).resolve(), FileChanges(created=[name]))

    first = played("first", 0)
    assert difference(first, played("again", 0)) is None
    assert "other pictures" in difference(first, played("other", 99))
