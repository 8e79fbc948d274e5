"""The examples in the README and in docs/ are true of the product."""

import re
import runpy
import shlex
import shutil
from dataclasses import dataclass, replace
from itertools import dropwhile, takewhile
from pathlib import Path
from urllib.parse import unquote

import pytest
from cyclopts import CycloptsError
from markdown_it import MarkdownIt

from runner.cli import build_app
from runner.engine import launch, resuming
from runner.goal.model import read_template
from tests.support.running import ROOT
from tests.support.scripted import ScriptedServer, action

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
SHELLS = ("sh", "bash", "shell", "console")


@dataclass(frozen=True)
class Example:
    page: Path
    line: int
    text: str

    def __str__(self):
        return f"{self.page.name}:{self.line}"


def tokens(page):
    return MarkdownIt("commonmark").enable("table").parse(page.read_text("utf-8"))


def blocks(*languages, pages=PAGES):
    return [
        Example(page, token.map[0] + 1, token.content)
        for page in pages
        for token in tokens(page)
        if token.type == "fence" and token.info.partition(" ")[0] in languages
    ]


def goals(pages=PAGES):
    found = blocks("yaml", "yml", pages=pages)
    return [block for block in found if re.search(r"(?m)^goal:", block.text)]


def runner_commands(script):
    """The arguments of each `runner` command, without its prompt, variables and redirections."""
    for line in script.replace("\\\n", " ").splitlines():
        for found in re.finditer(r"(?:^|[$&|;] )\s*((?:\w+=\S* +)*(?:\S*/)?runner .*?$)", line):
            lexer = shlex.shlex(re.sub(r" \d>", " >", found[1]), posix=True, punctuation_chars=True)
            lexer.whitespace_split = True
            _, *words = dropwhile(lambda word: "=" in word, lexer)
            yield list(takewhile(lambda word: word.strip("&|;<>") or not word, words))
            rest = found[1].partition("runner ")[2]
            yield from runner_commands(rest) if re.search(r"[&|;] ", rest) else ()


def parse(arguments):
    build_app().parse_args(arguments, exit_on_error=False, print_error=False)


def anchors(page):
    parsed = tokens(page)
    titles = [parsed[at + 1] for at, token in enumerate(parsed) if token.type == "heading_open"]
    texts = ("".join(part.content for part in title.children) for title in titles)
    return {re.sub(r"[^\w\- ]", "", text.lower()).replace(" ", "-") for text in texts}


def broken_links(page):
    parts = [part for token in tokens(page) for part in token.children or ()]
    links = [part.attrs.get("href") or part.attrs.get("src") for part in parts]
    for link in filter(None, links):
        if not re.match(r"\w+:", link):
            name, _, anchor = unquote(link).partition("#")
            target = page.parent / name if name else page
            if not target.exists() or (
                anchor and target.suffix == ".md" and anchor not in anchors(target)
            ):
                yield link


@pytest.mark.slow
def test_there_are_examples_of_each_kind():
    assert goals()
    assert blocks("python")
    assert any(list(runner_commands(block.text)) for block in blocks(*SHELLS))


@pytest.mark.parametrize("example", goals(), ids=str)
def test_goal_loads(example):
    shutil.copytree(ROOT / "goals" / "data", "data")
    Path("goal.yaml").write_text(example.text, "utf-8")
    assert read_template("goal.yaml").preview({}).goal


def test_the_readme_opens_with_the_goal_that_the_demo_runs():
    assert goals()[0].text in (ROOT / "goals" / "demo.yaml").read_text("utf-8")


@pytest.mark.parametrize("example", blocks("python"), ids=str)
def test_python_runs(example, monkeypatch):
    """It finds the bundled goals, and its page's first goal as goal.yaml. The model just ends."""
    shutil.copytree(ROOT / "goals", "goals")
    for goal in goals([example.page])[:1]:
        Path("goal.yaml").write_text(goal.text, "utf-8")
    Path("example.py").write_text(example.text, "utf-8")
    with ScriptedServer([action("finish", answer="Done.")]) as server:
        # Whatever model an example names, it gets the scripted one, and so can reach no other.
        model = {"model": "scripted", "base_url": server.url, "api_key_env": None}

        def scripted(enter):
            return lambda subject, options, *rest, **keywords: enter(
                subject, replace(options, **model), *rest, **keywords
            )

        monkeypatch.setattr(launch, "start", scripted(launch.start))
        monkeypatch.setattr(resuming, "resume", scripted(resuming.resume))
        runpy.run_path("example.py", run_name="__main__")


@pytest.mark.parametrize(
    "example", [block for block in blocks(*SHELLS) if list(runner_commands(block.text))], ids=str
)
def test_command_lines_parse(example):
    refused = []
    for arguments in runner_commands(example.text):
        try:
            parse(arguments)
        except CycloptsError as error:
            refused.append(f"runner {shlex.join(arguments)}: {error}")
    assert refused == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_links_resolve(page):
    assert list(broken_links(page)) == []


def test_a_wrong_command_or_link_would_be_noticed():
    script = "$ KEY=1 runner init && runner run 'a b' \\\n  --modle x > out  # note\nrunner.log\n"
    assert list(runner_commands(script)) == [["init"], ["run", "a b", "--modle", "x"]]
    with pytest.raises(CycloptsError):
        parse(["run", "a b", "--modle", "x"])
    Path("page.md").write_text("# A `b`\n[1](#a-b) [2](page.md#c) ![3](gone.png)")
    assert list(broken_links(Path("page.md"))) == ["page.md#c", "gone.png"]
