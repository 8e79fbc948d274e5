"""The description of the inputs in the first prompt."""

import re

from runner import Workspace
from runner.formats.profile import profile


def described(folder, files, task="Work.", room=3000):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return profile(Workspace(folder), task, room).text


def sheet(rows):
    return "code,region,amount\n" + "".join(
        f"{n:07},{'NSEW'[n % 4]},{n % 90}.50\n" for n in range(rows)
    )


def test_a_table_shows_its_types_and_typical_values_at_one_length(tmp_path):
    small = described(tmp_path, {"sales.csv": sheet(1000)})
    assert "1,000 rows" in small
    assert "code text" in small
    assert all(f"'{region}'" in small for region in "NSEW")
    assert "amount decimal, 0.50 to 89.50" in small
    large = described(tmp_path, {"sales.csv": sheet(60_000)})
    assert len(re.sub(r"\d", "", large)) == len(re.sub(r"\d", "", small))


def test_a_folder_shows_counts_by_type_and_its_subfolders(tmp_path):
    files = {f"in/{n}.jpg": "x" for n in range(20)} | {f"in/old/{n}.txt": "y" for n in range(5)}
    text = described(tmp_path, files)
    assert "in/ has 25 files (20 .jpg, 5 .txt), 5 of them in subfolders (old)" in text


def test_a_long_text_shows_its_rare_kind_of_line_too(tmp_path):
    lines = [f"10:{n % 60:02} {'ERROR' if n == 150 else 'INFO'} job {n}\n" for n in range(300)]
    text = described(tmp_path, {"app.txt": "".join(lines)})
    assert "ERROR job 150" in text
    assert text.count("INFO") == 1


def test_the_budget_holds_and_goes_first_to_what_the_task_names(tmp_path):
    files = {f"t{n:02}.csv": sheet(50) for n in range(30)}
    text = described(tmp_path, files, "Total t29.csv.", room=700)
    assert len(text) <= 700
    assert 'Table t29 ("t29.csv")' in text


def test_nothing_behind_a_link_or_ignored_is_described(tmp_path):
    (tmp_path / "secret.csv").write_text(sheet(50))
    (root := tmp_path / "root").mkdir()
    (root / "link.csv").symlink_to(tmp_path / "secret.csv")
    text = described(root, {".gitignore": "build\n", "build/big.csv": sheet(50)})
    assert "region" not in text
