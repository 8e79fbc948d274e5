"""Word, Excel and PowerPoint files."""

import io
import random
import zipfile
from pathlib import Path

import pytest

from runner import ToolError
from runner.formats import is_document, read_text
from runner.formats.office import numeral

CASES = Path(__file__).parent / "cases"
USUAL = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
STRICT = "http://purl.oclc.org/ooxml/officeDocument/relationships"


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("superscript.docx", "The limit is 10⁴ cells"),
        ("footnote-mark.docx", "is 250¹ and"),
        (
            "clauses.docx",
            "2. Payment\n2.1 Invoices are sent monthly.\n2.2 Late sums bear interest.",
        ),
        ("strict.docx", "The gate code changes to 5830"),
        ("null-target.docx", "The shed budget is 1460 euros."),
        ("strict.xlsx", "hinges,4817\nlatches,2093"),
        ("rounded.xlsx", "Alder Joinery,7628.43\nBrook Dairy,1204.5\n"),
        ("empty-fill.xlsx", "boiler,6403\nkiln,1958"),
        ("show-zeroes.xlsx", "candles,3271\nwicks,8546"),
        ("empty-style.xlsx", "harbour,9034\nmarket,2765"),
        ("slides.pptx", "[slide 1]\nSpring review\nMembers rose to 3482\n[slide 2]\nNext steps"),
    ],
)
def test_a_document_says_what_its_program_shows(name, expected):
    assert is_document(name) and expected in read_text(CASES / name)


def links(*targets, space=USUAL):
    entries = (
        f'<Relationship Id="{to}" Type="{space}/{kind}" Target="{to}"/>' for kind, to in targets
    )
    return f"<Relationships>{''.join(entries)}</Relationships>"


def save(path, parts):
    with zipfile.ZipFile(path, "w") as archive:
        for name, xml in parts.items():
            archive.writestr(name, xml)
    return path


@pytest.fixture
def word(tmp_path):
    def read(body, **more):
        parts = {f"word/{kind}.xml": f"<{kind}>{xml}</{kind}>" for kind, xml in more.items()}
        parts["_rels/.rels"] = links(("officeDocument", "/word/main.xml"))
        parts["word/_rels/main.xml.rels"] = links(*((kind, f"{kind}.xml") for kind in more))
        parts["word/main.xml"] = f"<document><body>{body}</body></document>"
        return read_text(save(tmp_path / "a.docx", parts)).splitlines()

    return read


def run(text, look=""):
    return f"<r><rPr>{look}</rPr><t>{text}</t></r>"


def in_list(number, depth=0):
    return f'<pPr><numPr><ilvl val="{depth}"/><numId val="{number}"/></numPr></pPr>'


def level(depth, form, text, more=""):
    look = f'<start val="1"/><numFmt val="{form}"/><lvlText val="{text}"/>{more}'
    return f'<lvl ilvl="{depth}">{look}</lvl>'


def scheme(*levels):
    again = '<lvlOverride ilvl="0"><startOverride val="1"/></lvlOverride>'
    lists = (
        f'<num numId="{number}"><abstractNumId val="0"/>{override}</num>'
        for number, override in enumerate(["", "", again], 1)
    )
    return f'<abstractNum abstractNumId="0">{"".join(levels)}</abstractNum>{"".join(lists)}'


def test_lists_count_on_and_restart_as_in_word(word):
    numbering = scheme(
        level(0, "upperRoman", "Article %1"),
        level(1, "lowerLetter", "(%2)"),
        level(2, "lowerRoman", "%1.%2.%3", "<isLgl/>"),
        level(3, "bullet", "o"),
    )
    places = [(1, 0), (1, 1), (1, 1), (1, 2), (1, 3), (2, 0), (1, 1), (3, 0), (3, 0), (0, 0)]
    body = "".join(f"<p>{in_list(*place)}{run('x')}</p>" for place in places)
    labels = [
        "Article I",
        "(a)",
        "(b)",
        "1.2.1",
        "-",
        "Article II",
        "(a)",
        "Article I",
        "Article II",
    ]
    assert [line[:-1].strip() for line in word(body, numbering=numbering)] == [*labels, ""]


def test_headings_take_their_numbers_from_their_styles(word):
    numbering = scheme(
        level(0, "decimal", "%1"), level(1, "decimal", "%1.%2", '<pStyle val="H2"/>')
    )
    styles = f'<style styleId="H1">{in_list(1)}</style>'
    styles += '<style styleId="H2"><basedOn val="H1"/></style>'
    styles += '<style styleId="Mine"><basedOn val="H2"/></style>'
    body = "".join(
        f'<p><pPr><pStyle val="{name}"/></pPr>{run(name)}</p>' for name in ("H1", "H2", "Mine")
    )
    assert word(body, numbering=numbering, styles=styles) == ["1 H1", "1.1 H2", "1.2 Mine"]


def test_numerals():
    assert [numeral(n, "upperRoman") for n in (4, 9, 49, 1994)] == ["IV", "IX", "XLIX", "MCMXCIV"]
    assert [numeral(n, "lowerLetter") for n in (26, 28)] == ["z", "bb"]
    assert [numeral(n, "ordinal") for n in (2, 12, 23)] == ["2nd", "12th", "23rd"]


def test_raised_and_lowered_text_and_notes_are_set_apart(word):
    up, down = '<vertAlign val="superscript"/>', '<vertAlign val="subscript"/>'
    runs = [run("H"), run("2", down), run("O 10"), run("-", up), run("3", '<rStyle val="Up"/>')]
    runs += [run(" 2"), run("n", up), run("+1", up), run(" 1"), run("st", up), run(" 250")]
    lines = word(
        f'<p>{"".join(runs)}<r><rPr>{up}</rPr><footnoteReference id="7"/></r></p>',
        styles=f'<style styleId="Up"><rPr>{up}</rPr></style>',
        footnotes=f'<footnote id="0"/><footnote id="7"><p>{run("Net.")}</p></footnote>',
    )
    assert lines == ["H₂O 10⁻³ 2^(n+1) 1st 250[^1]", "[^1]: Net."]


def test_tracked_changes_count_as_accepted_and_cells_keep_their_columns(word):
    cell = f"<tc><p><del>{run('old')}</del><ins>{run('new')}</ins></p></tc>"
    rows = f'<tr><trPr><gridBefore val="1"/></trPr>{cell}</tr><tr><trPr><del/></trPr>{cell}</tr>'
    assert word(f"<tbl>{rows}</tbl>") == [",new"]


@pytest.mark.parametrize("space", [USUAL, STRICT])
def test_slides_come_in_the_order_shown_with_groups_tables_and_notes(tmp_path, space):
    def shape(text, role="body", look=""):
        body = f"<txBody><p><pPr>{look}</pPr>{run(text)}</p></txBody>"
        return f'<sp><nvSpPr><nvPr><ph type="{role}"/></nvPr></nvSpPr>{body}</sp>'

    numbered = shape("Grouped", look='<buAutoNum type="alphaLcParenR" startAt="2"/>')
    table = f"<tbl><tr><tc/><tc><p>{run('5')}</p></tc></tr></tbl>"
    order = '<sldId id="1" r:id="b.xml"/><sldId id="2" r:id="a.xml"/>'
    parts = {
        "_rels/.rels": links(("officeDocument", "p.xml"), space=space),
        "p.xml": f'<presentation xmlns:r="{space}"><sldIdLst>{order}</sldIdLst></presentation>',
        "_rels/p.xml.rels": links(("slide", "a.xml"), ("slide", "b.xml"), space=space),
        "a.xml": '<sld show="0"/>',
        "b.xml": f"<sld><grpSp>{numbered}</grpSp>{table}{shape('Title', 'title')}</sld>",
        "_rels/b.xml.rels": links(("notesSlide", "n.xml"), space=space),
        "n.xml": f"<notes>{shape('Say this')}{shape('1', 'sldNum')}</notes>",
    }
    assert read_text(save(tmp_path / "a.pptx", parts)) == (
        "[slide 1]\nTitle\nb) Grouped\n,5\n[notes] Say this\n"
        "[slide 2, hidden]\n(no text on this slide)\n"
    )


@pytest.mark.parametrize("name", ["clauses.docx", "rounded.xlsx", "slides.pptx"])
def test_damage_inside_a_document_gives_text_or_a_message(tmp_path, name):
    chance = random.Random(name)
    with zipfile.ZipFile(io.BytesIO((CASES / name).read_bytes())) as archive:
        parts = {part: archive.read(part) for part in archive.namelist()}
    for _ in range(40):
        part = chance.choice(list(parts))
        cut = chance.randrange(len(parts[part]))
        damaged = {**parts, part: parts[part][:cut] + parts[part][cut + chance.randint(1, 9) :]}
        try:
            assert read_text(save(tmp_path / name, damaged))
        except ToolError as error:
            assert name in str(error)
