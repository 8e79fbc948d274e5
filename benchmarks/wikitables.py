"""Scores the runner on a sample of WikiTableQuestions, which nobody in this project wrote.

    python -m benchmarks.wikitables FOLDER --first 20 -o results.jsonl

FOLDER holds `questions.jsonl`, whose lines have `id`, `question`, `table` and `answer` (a list),
and the tables as CSV files in `tables/`.
"""

import json
import re
import shutil
import string
import tempfile
import unicodedata
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from decimal import Decimal
from pathlib import Path

import cyclopts

from benchmarks.everyday import measuring
from benchmarks.everyday.measuring import Options, Record, RunnerOptions
from runner import SetupError

CREDIT = (
    'WikiTableQuestions 1.0.2: Panupong Pasupat and Percy Liang, "Compositional Semantic Parsing '
    'on Semi-Structured Tables", ACL 2015 (github.com/ppasupat/WikiTableQuestions). Crowd workers '
    "wrote the questions and answers; the tables are Wikipedia's. Licence: CC BY-SA 4.0."
)
REQUEST = "Answer with the value alone. If there are several, separate them with |."
PUNCTUATION = string.punctuation + " ‘’“”–—"


def normalised(item: str) -> str | Decimal:
    """Without case, accents and outer punctuation; a number by its value."""
    letters = unicodedata.normalize("NFKD", item.replace("−", "-"))
    text = " ".join("".join(c for c in letters if not unicodedata.combining(c)).casefold().split())
    # A sign or a decimal point at the start belongs to the number.
    figure = text.rstrip(PUNCTUATION).lstrip(re.sub(r"[-.]", "", PUNCTUATION))
    if re.fullmatch(r"-?((\d{1,3}(,\d{3})+|\d+)(\.\d+)?|\.\d+)", figure):
        return Decimal(figure.replace(",", ""))
    return text.strip(PUNCTUATION)


def is_right(answer: str, expected: Sequence[str]) -> bool:
    """Whether the answer has the same items, in any order."""
    readings = [[answer], *(answer.strip().split(mark) for mark in ("|", "\n", ";", ", "))]
    with suppress(ValueError):
        if isinstance(listed := json.loads(answer), list):
            readings.append([str(item) for item in listed])
    wanted = Counter(map(normalised, expected))
    return any(Counter(map(normalised, items)) == wanted for items in readings)


def main(
    folder: Path,
    *,
    options: Options,
    runner: RunnerOptions = RunnerOptions(),  # noqa: B008 (it is frozen)
    first: int | None = None,
) -> None:
    """Ask each question in FOLDER that the results file lacks, or only the first few."""
    source = folder / "questions.jsonl"
    try:
        lines = source.read_text("utf-8").splitlines()[:first]
        questions = {question["id"]: question for question in map(json.loads, lines)}
    except (OSError, ValueError, KeyError) as error:
        raise SetupError(f"{source} cannot be read ({error}). Give the sample's folder.") from None

    async def graded(name: str, ready: Options) -> Record:
        question = questions[name]
        with tempfile.TemporaryDirectory() as scratch:
            shutil.copyfile(folder / "tables" / question["table"], Path(scratch, "table.csv"))
            goal = Path(scratch, f"{re.sub(r'[^a-zA-Z0-9-]', '-', name)}.yaml")
            keys = {"goal": f"{question['question']}\n{REQUEST}", "inputs": ["table.csv"]}
            goal.write_text(json.dumps(keys, ensure_ascii=False), "utf-8")
            record = await measuring.attempt(goal, ready, runner)
        right = is_right(record["answer"] or "", question["answer"])
        return {"right": right} | record | {"expected": question["answer"]}

    print(CREDIT, flush=True)
    setup = {"agent": measuring.contender("runner", options, runner)}
    records = measuring.measure(list(questions), graded, options, setup)
    if records:
        measuring.print_rates(records)
    measuring.finish(records, list(questions))


if __name__ == "__main__":
    measuring.run_command(lambda: cyclopts.run(main))
