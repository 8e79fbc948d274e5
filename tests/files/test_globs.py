import glob

import pytest
from hypothesis import given
from hypothesis import strategies as st

from runner.files.globs import covers, expand, matches


@pytest.mark.parametrize(
    ("pattern", "path", "is_matched", "is_covered"),
    [
        ("*.csv", "MAY.CSV", True, True),
        ("Data/*.CSV", "data/may.csv", True, True),
        ("café *", "CAFE\u0301\u202f1.txt", True, True),
        ("*.csv", "old/may.csv", False, False),
        ("**/*.csv", "may.csv", True, True),
        ("**.csv", "a/b/may.csv", True, True),
        ("a/**", "a/b/c", True, True),
        ("20*", "2026/may.csv", False, True),
        ("data", "data/may.csv", False, True),
        ("data", "database", False, False),
        ("a[1].csv", "a[1].csv", True, True),
        ("*a" * 40 + "*b", "a" * 250, False, False),
    ],
)
def test_a_glob_matches_a_path_or_covers_what_lies_in_it(pattern, path, is_matched, is_covered):
    assert (matches(pattern, path), covers(pattern, path)) == (is_matched, is_covered)


def test_a_check_on_names_can_tell_their_case():
    assert covers("*.JPG", "a.JPG", exact=True)
    assert not covers("*.JPG", "a.jpg", exact=True)


@given(st.lists(st.text("aB é*?[]!-", min_size=1, max_size=5), min_size=1, max_size=3))
def test_an_escaped_path_stands_for_itself_in_any_case(names):
    path = "/".join(names)
    assert matches(glob.escape(path), path.swapcase())
    assert not matches(glob.escape(path), path + "z")


def test_a_glob_on_disk_takes_any_case_but_no_hidden_name_and_enters_no_link(tmp_path):
    for name in ("d/a.csv", "d/B.CSV", "d/.c.csv", "d/s/e.csv", "d/.h/f.csv", "out/g.csv"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "d/link").symlink_to(tmp_path / "out")
    assert expand(tmp_path, "d/**/*.csv") == ["d/B.CSV", "d/a.csv", "d/s/e.csv"]
    assert expand(tmp_path, "d/**") == ["d/B.CSV", "d/a.csv", "d/link", "d/s"]
    assert expand(tmp_path, "d/.*.csv") == ["d/.c.csv"]
    assert expand(tmp_path / "d", f"{tmp_path}/*/g.csv") == [f"{tmp_path}/out/g.csv"]
