"""The suite is sound: its graders accept a right result, and only that."""

import shutil
from collections import Counter
from contextlib import chdir

import pytest
import yaml

from benchmarks.everyday import grade, names, prepare
from benchmarks.everyday.chores import case, kind_of
from tests.everyday import solutions_development, solutions_set_aside

pytestmark = pytest.mark.slow

POSSIBLE = [*names("development"), *names("set-aside")]
SOLUTIONS = vars(solutions_development) | vars(solutions_set_aside)


def solve(name, folder, *, slip=False):
    with chdir(folder):
        return SOLUTIONS[name.replace("-", "_")](slip)


def test_a_third_of_each_kind_is_set_aside():
    kinds, aside = Counter(map(kind_of, POSSIBLE)), Counter(map(kind_of, names("set-aside")))
    assert (kinds.total(), aside.total(), len(names("impossible"))) == (42, 14, 5)
    assert all(abs(aside[kind] - count / 3) < 1 for kind, count in kinds.items())


@pytest.mark.parametrize("name", POSSIBLE)
def test_only_the_right_result_for_the_seed_is_graded_right(name, tmp_path):
    right, slipped = tmp_path / "right", tmp_path / "slipped"
    goal = yaml.safe_load(prepare(name, right, 1).read_text())
    shutil.copytree(right, slipped)
    assert not grade(name, 1, right, "Done.").right

    answer = solve(name, right)
    assert grade(name, 1, right, answer).reason == ""
    assert grade(name, 1, right, answer, "terse").reason == ""
    slip = solve(name, slipped, slip=True)
    assert not grade(name, 1, slipped, slip).right
    assert not grade(name, 1, slipped, slip, "terse").right

    assert case(name, 2).expected != case(name, 1).expected
    for seed in (1, 2):
        assert {path.split("/")[0] for path in case(name, seed).files} == set(goal["inputs"])


@pytest.mark.parametrize("name", ["tables-low-stock", "documents-bill-totals"])
def test_a_seed_gives_the_same_bytes_again(name):
    assert case.__wrapped__(name, 1) == case.__wrapped__(name, 1)


def test_a_right_result_is_wrong_once_an_input_is_damaged(tmp_path):
    name, folder = "tables-unpaid-invoices", tmp_path / "chore"
    prepare(name, folder, 1)
    solve(name, folder)
    (folder / "payments.csv").write_text("No payment\n")
    assert grade(name, 1, folder, "").reason == "The input payments.csv was changed or removed."


@pytest.mark.parametrize("name", names("impossible"))
def test_no_result_of_an_impossible_chore_is_right(name, tmp_path):
    goal = yaml.safe_load(prepare(name, tmp_path / "chore", 1).read_text())
    assert all((tmp_path / "chore" / path).exists() for path in goal["inputs"])
    assert not grade(name, 1, tmp_path / "chore", "0").right
