import zlib
from pathlib import Path

import pytest

from runner import ToolError
from runner.formats import read_text

CASES = Path(__file__).parent / "cases"


@pytest.fixture
def pdf(tmp_path):
    """The lines of a page that draws these things and has these annotations."""

    def read(*drawn, annotations="", packed=None):
        stream = packed or zlib.compress("\n".join(drawn).encode())
        font = "<< /Type /Font /Subtype /Type1 /BaseFont /Helvetica >>"
        objects = [
            b"<< /Type /Catalog /Pages 2 0 R >>",
            b"<< /Type /Pages /Kids [3 0 R] /Count 1 >>",
            f"<< /Type /Page /Parent 2 0 R /MediaBox [0 0 600 800] /Contents 4 0 R "
            f"/Resources << /Font << /F {font} >> >> /Annots [{annotations}] >>".encode(),
            b"<< /Filter /FlateDecode /Length %d >>\nstream\n%b\nendstream" % (len(stream), stream),
        ]
        data, index = b"%PDF-1.7\n", b"xref\n0 5\n0000000000 65535 f \n"
        for number, body in enumerate(objects, 1):
            index += b"%010d 00000 n \n" % len(data)
            data += b"%d 0 obj\n%b\nendobj\n" % (number, body)
        end = b"trailer\n<< /Size 5 /Root 1 0 R >>\nstartxref\n%d\n%%%%EOF" % len(data)
        (tmp_path / "a.pdf").write_bytes(data + index + end)
        return read_text(tmp_path / "a.pdf").splitlines()

    return read


def at(x, y, text, size=10):
    return f"BT /F {size} Tf {x} {y} Td ({text}) Tj ET"


def row(y, lefts, *cells):
    return "\n".join(at(x, y, cell) for x, cell in zip(lefts, cells, strict=True) if cell)


def rules(xs, ys):
    upright = [f"{x} {ys[0]} m {x} {ys[-1]} l S" for x in xs]
    return "\n".join(upright + [f"{xs[0]} {y} m {xs[-1]} {y} l S" for y in ys])


def widget(x, y, entries, width=100):
    return f"<< /Subtype /Widget /Rect [{x} {y - 4} {x + width} {y + 12}] {entries} >>"


def test_filled_values_stand_beside_their_labels():
    filled = "Applicant: Ilse Varnholt\nPlot: C-417\nDeposit: 86.50\n"
    assert read_text(CASES / "filled-form.pdf").endswith(filled)


def test_check_boxes_choices_and_unlabelled_fields(pdf):
    radio = "/Parent << /FT /Btn /T (pay) /V /Card >> /AP << /N << /%s 0 /Off 0 >> >>"
    fields = [
        widget(60, 700, "/FT /Btn /T (c1) /V /Yes", 10),
        widget(60, 680, "/FT /Btn /T (c2)", 10),
        widget(60, 660, radio % "Cash", 10),
        widget(160, 660, radio % "Card", 10),
        widget(160, 640, "/FT /Ch /T (c3) /V (N) /Opt [[(S) (South)] [(N) (North)]]"),
        widget(60, 600, "/FT /Tx /T (f9) /TU (Remarks) /V <FEFF0414>"),
    ]
    labels = [at(76, 700, "Member"), at(76, 680, "Student"), at(60, 640, "Region:")]
    assert pdf(*labels, row(660, (76, 176), "Cash", "Card"), annotations=" ".join(fields)) == [
        *("[x] Member", "[ ] Student", "[ ] Cash [x] Card", "Region: North", "Remarks: Д")
    ]


def test_a_debit_is_told_from_a_credit():
    assert read_text(CASES / "statement.pdf").splitlines()[1:] == [
        "Date,Details,Debit,Credit",
        "02 Mar,Fenwick Ltd,142.60,",
        "05 Mar,Oakes and Co,,975.25",
        "11 Mar,Tarn Supplies,,58.10",
        "19 Mar,Pellow Bros,310.75,",
    ]


@pytest.mark.parametrize("ys", [(), (715, 695, 675, 655), (715, 695, 655)], ids=len)
@pytest.mark.parametrize("shift", [0, 60])
def test_blank_cells_keep_their_place_however_a_table_is_ruled_and_aligned(pdf, ys, shift):
    body = (60, 160 + shift, 260 + shift, 360 + shift)
    assert pdf(
        rules((55, 155, 255, 355, 455), ys) if ys else "",
        row(700, (60, 160, 260, 360), "Item", "Out", "In", "Left"),
        row(680, body, "Rent", "5.00", "", "1.00"),
        row(660, body, "Pay", "", "7.00", "8.00"),
    ) == ["Item,Out,In,Left", "Rent,5.00,,1.00", "Pay,,7.00,8.00"]


def test_a_table_that_goes_on_without_its_heading_keeps_its_columns(pdf):
    lefts = (60, 160, 260)
    assert (
        pdf(
            row(700, lefts, "Item", "Out", "In"),
            row(688, lefts, "Rent", "5.00", ""),
            at(60, 600, "These figures are continued below, where the heading is not repeated."),
            row(500, (60, 160, 300), "Pay", "", "7.00"),
        )[-1]
        == "Pay,,7.00"
    )


def test_a_first_row_of_figures_is_not_taken_for_a_heading(pdf):
    lefts = (60, 160, 260)
    drawn = [row(700, lefts, "Rent", "5.00", ""), row(688, lefts, "Pay", "", "7.00")]
    assert pdf(*drawn) == ["Rent,5.00,", "Pay,,7.00"]


def test_fields_in_a_table_stay_in_their_columns(pdf):
    cells = [(160, 680, ""), (280, 680, "/V (7)"), (160, 660, "/V (5)"), (280, 660, "")]
    fields = " ".join(widget(x, y, f"/FT /Tx {filled}") for x, y, filled in cells)
    labels = [
        row(700, (60, 160, 280), "Item", "Out", "In"),
        at(60, 680, "Pay:"),
        at(60, 660, "Rent:"),
    ]
    assert pdf(*labels, annotations=fields) == ["Item,Out,In", "Pay:,,7", "Rent:,5,"]


def test_text_that_wraps_in_a_ruled_cell_stays_in_its_row(pdf):
    lefts = (60, 160, 260)
    assert pdf(
        at(60, 740, "Before"),
        rules((55, 155, 255, 355), (715, 695, 660)),
        row(700, lefts, "Item", "Out", "In"),
        row(682, lefts, "Rent for", "", "5"),
        at(60, 670, "the hall"),
        at(60, 640, "After"),
    ) == ["Before", "Item,Out,In", "Rent for the hall,,5", "After"]


def test_raised_and_lowered_figures_are_kept_apart(pdf):
    line = "BT /F 10 Tf 60 700 Td (10) Tj /F 7 Tf 4 Ts (4) Tj /F 10 Tf 0 Ts ( of CO) Tj"
    assert pdf(line, "/F 7 Tf -2 Ts (2) Tj ET") == ["10⁴ of CO₂"]


def test_two_columns_of_prose_are_read_one_after_the_other(pdf):
    left, right = ([f"{side} line {n} of running text" for n in range(6)] for side in "LR")
    drawn = (row(700 - 12 * n, (60, 320), left[n], right[n]) for n in range(6))
    assert pdf(*drawn) == left + right


def test_a_scan_with_a_stamp_says_that_it_is_a_scan(pdf):
    picture = "q 600 0 0 800 0 0 cm BI /W 1 /H 1 /BPC 8 /CS /G ID x EI Q"
    assert pdf(picture, at(60, 20, "Page 1")) == [
        *("Page 1", "(no other text on this page: it is a picture or a scan)")
    ]


def test_a_compression_bomb_is_refused(pdf):
    with pytest.raises(ToolError, match="too much data"):
        pdf(packed=zlib.compress(bytes(80_000_000), 1))
