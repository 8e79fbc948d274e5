from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from runner import ToolError
from runner.formats.renaming import Rule


@pytest.mark.parametrize(
    ("old", "new", "other", "becomes"),
    [
        ("V_20260314_10.mp4", "2026-03-14_10.mp4", "V_20251103_03.MP4", "2025-11-03_03.mp4"),
        ("Gas Bill.pdf", "gas-bill.pdf", "Tax Letter 2 (old).PDF", "tax-letter-2-(old).pdf"),
        ("07 Gull.ogg", "Gull (07).ogg", "12 Arctic Tern 2.ogg", "Arctic Tern 2 (12).ogg"),
        ("Copy of a b.txt", "a b.txt", "Copy of x.txt", "x.txt"),
        ("Copy of a b.txt", "a b.txt", "one two three.txt", None),
        ("plan_final.doc", "plan.doc", "a_b.doc", None),
        ("a.txt", "old_a.txt", "b c-1.txt", "old_b c-1.txt"),
        ("A_B_2026-09-08_9.md", "2026-09-08_A_B_9.md", "X_2025-01-02_77.md", "2025-01-02_X_77.md"),
        ("scan7.pdf", "scan007.pdf", "scan12.pdf", "scan012.pdf"),
        ("DSC4821.jpg", "holiday_001.jpg", "x.jpg", "holiday_002.jpg"),
        ("memo 14.03.2026.md", "2026-03-14 memo.md", "a b 01.02.2025.md", "2025-02-01 a b.md"),
        ("n_2026-03-14.md", "20260314_n.md", "a_b_2025-01-02.md", "20250102_a_b.md"),
        ("a.jpeg", "a.jpg", "b c.JPEG", "b c.jpg"),
        ("a.jpeg", "a.jpg", "c.png", None),
        ("intro.mp3", "01 intro.mp3", "outro.mp3", "02 outro.mp3"),
        ("a.txt", "a_2026_01.txt", "b.txt", "b_2026_01.txt"),
        ("a.txt", "a_v01.txt", "b.txt", "b_v01.txt"),
        ("a.txt", "a.txt.bak", "b.tar.gz", "b.tar.gz.bak"),
        ("a.csv.gz", "a.csv", "b.tar.gz", "b.tar"),
        ("a.txt", "a_old.txt", "Dr. Lee", "Dr. Lee_old"),
        ("Müller, Zoë.docx", "Zoë Müller.docx", "De Witt, Jo Ann.docx", "Jo Ann De Witt.docx"),
    ],
)  # fmt: skip
def test_one_example_renames_other_files_likewise(old, new, other, becomes):
    assert Rule(old, new).apply(other, 2) == becomes


@pytest.mark.parametrize("old", ["a.txt", "", "x" * 300])
def test_what_is_no_example_is_refused(old):
    with pytest.raises(ToolError, match="as it should be"):
        Rule(old, "a.txt")


def test_an_example_whose_day_is_its_month_cannot_show_their_order():
    with pytest.raises(ToolError, match="03"):
        Rule("03-03-2026.txt", "2026-03-03.txt")


NAMES = st.text("aAbé019 _-.(", min_size=1, max_size=14).filter(lambda name: name.strip("."))


@given(NAMES, NAMES, NAMES)
def test_a_rule_fits_its_example_and_never_leaves_the_folder(old, new, other):
    with suppress(ToolError):
        rule = Rule(old, new)
        assert rule.apply(old, 1) == new
        assert "/" not in (rule.apply(other, 2) or "")
