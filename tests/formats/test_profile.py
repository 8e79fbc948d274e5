"""The description of the inputs in the first prompt."""

import re
from datetime import date

import pytest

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


@pytest.mark.slow
def test_a_table_shows_its_types_and_typical_values_at_one_length(tmp_path):
    small = described(tmp_path, {"sales.csv": sheet(1000)})
    assert "1,000 rows" in small
    assert "code TEXT" in small
    assert all(f"'{region}'" in small for region in "NSEW")
    assert "amount DECIMAL -- 0.50 to 89.50" in small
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


@pytest.mark.slow
def test_the_budget_holds_and_goes_first_to_what_the_task_names(tmp_path):
    files = {f"t{n:02}.csv": sheet(50) for n in range(16, 30)}
    text = described(tmp_path, files, "Total t29.csv.", room=700)
    assert len(text) <= 700
    assert 'CREATE TABLE t29 ( -- "t29.csv"' in text


def test_nothing_behind_a_link_or_ignored_is_described(tmp_path):
    (tmp_path / "secret.csv").write_text(sheet(50))
    (root := tmp_path / "root").mkdir()
    (root / "link.csv").symlink_to(tmp_path / "secret.csv")
    text = described(root, {".gitignore": "build\n", "build/big.csv": sheet(50)})
    assert "region" not in text


SHOP = {
    "customers.csv": "id,name,town\n"
    + "".join(f"{n},Person {n:02}x,Town {n:02}x\n" for n in range(1, 40))
    + "40,Zoë Adler,São Paulo\n",
    "products.csv": "id,title\n" + "".join(f"{n},Thing {n}x\n" for n in range(1, 41)),
    "orders.csv": "id,customer_id,quantity,Sent on\n"
    + "".join(f"{n},{n % 9 + 1},{n % 5 + 1},2026-01-{n:02}\n" for n in range(1, 31)),
}


def test_a_key_is_found_by_its_values_and_a_small_count_is_no_key(tmp_path):
    text = described(tmp_path, SHOP)
    assert re.findall(".*REFERENCES.*", text) == ["customer_id INTEGER REFERENCES customers(id),"]
    assert '"Sent on" DATE -- 2026-01-01 to 2026-01-30' in text
    assert text.endswith(f"current_date is {date.today()}.")


def test_a_value_that_the_request_spells_loosely_is_shown_first(tmp_path):
    text = described(tmp_path, {"c.csv": SHOP["customers.csv"]}, "wohnt adler in SAO PAULO?")
    assert "town TEXT -- like 'São Paulo', " in text
    assert "name TEXT, -- like 'Zoë Adler', " in text
    assert "current_date" not in text


@pytest.mark.slow
def test_with_many_tables_the_needed_ones_have_every_column(tmp_path):
    wide = ",".join(f"measure_{n}" for n in range(12)) + "\n" + ("1," * 11 + "1\n") * 9
    files = {f"a{n}.csv": wide for n in range(6)} | SHOP
    text = described(tmp_path, files, "What quantity went to Sao Paulo?", room=700)
    assert len(text) <= 700
    assert all(part in text for part in ("quantity INTEGER", "customers(id)", "'São Paulo'"))


def test_a_tiny_table_is_shown_as_a_table_and_as_it_is_saved(tmp_path):
    text = described(tmp_path, {"pets.csv": "name;age\nRex;3\n", "app.json": '{"port": 80}'})
    assert 'CREATE TABLE pets ( -- "pets.csv", 1 row\nname TEXT,\nage INTEGER\n);' in text
    assert "pets.csv holds:\nname;age\nRex;3" in text
    assert "TABLE app" not in text
