import json
import re

import pytest
from playwright.sync_api import expect

from runner.files.tree import FileChanges
from runner.formats.effects import TablePreview
from runner.models.interface import Usage
from runner.steplog import events as ev
from runner.steplog.codec import to_data
from runner.steplog.events import CheckResult
from runner.views.html import write_page
from runner.views.report import report_page
from tests.support.browser import browser_page, scrolls_sideways
from tests.support.running import play
from tests.support.scripted import action
from tests.views import runs

pytestmark = pytest.mark.slow

PHONE = {"width": 360, "height": 740}
MARKUP = (
    "</title></pre></script>\"'><script>alert(1)</script><img src=x onerror=alert(2)>"
    "<marquee>{{ 7 * 7 }}&lt;"
)
HOSTILE = f"{MARKUP}\x1b[31m\x00\u202e{'W' * 200}"


@pytest.fixture(scope="module")
def browser():
    with browser_page() as page:
        yield page


@pytest.fixture
def show(browser, tmp_path):
    def open_report(folder):
        write_page(tmp_path / "report.html", report_page(folder))
        browser.set_viewport_size({"width": 1200, "height": 800})
        browser.goto((tmp_path / "report.html").as_uri())
        return browser

    yield open_report
    found = browser.problems + browser.fetched
    browser.problems.clear()
    browser.fetched.clear()
    assert not found


def logged(folder, events):
    lines = (json.dumps(to_data(event)) + "\n" for event in events)
    (folder / "steps.jsonl").write_text("".join(lines))
    return folder


def long_run(folder, count):
    """Step 7 fails, step 8 costs the most, and only the raw reply of step 9 names a zebra."""
    events = [
        ev.RunStarted(run_id="long", goal={"goal": "Count."}, name="long", prompt="Go", limits={}),
        ev.Configured(model="m", protocol="text", system="Be brief.", tools=[]),
    ]
    for step in range(1, count + 1):
        raw = action("look", place=step) + " a Zebra (a+b), a zebra" * (step == 9)
        usage = Usage(9000 if step == 8 else 500 + step, 40)
        message, call = {"content": raw}, ev.Call("c", "look", {"place": step})
        events += [
            ev.Replied(step=step, message=message, finish_reason="stop", usage=usage, seconds=2),
            ev.Decided(step=step, thought="Look on.", calls=[call]),
            ev.CallFinished(step=step, call_id="c", ok=step != 7, output="Grass. " * 100),
        ]
    return logged(folder, [*events, ev.RunEnded(step=count, status="limit")])


def every_event(text):
    schema = {"properties": {text: {"type": text, "description": text, "default": text}}}
    spec = ev.ToolSpec(text, text, schema, origin=f"mcp:{text}", source=text, language="python")
    goal = {"goal": text, "source": text, "checks": [{"file": text, "contains": [text]}]}
    config = {"model": text, "protocol": text, "base_url": text, "sandbox": text, "tools": [spec]}
    message = {"role": text, "content": text, "reasoning": text, "tool_calls": [text]}
    reply = ev.Replied(step=1, message=message, finish_reason=text, usage=Usage(5, 5), seconds=1)
    names = {"run_id": text, "name": text, "prompt": text, "workspace": text, "time": text}
    return [
        ev.RunStarted(goal=goal, limits={text: text}, forked_from=text, forked_at=0, **names),
        ev.Configured(system=text, example=[message], **config),
        ev.ServerConnected(
            server=text, transport=text, tools=[text], resources=[text], prompts=[text]
        ),
        ev.SnapshotTaken(id="a", cause="start", changed=[text], skipped=[text]),
        ev.AlreadyMet(),
        ev.Forked(),
        ev.Sorted(word=text, usage=Usage(), seconds=1),
        ev.Sampled(
            number=1, route=text, message=message, finish_reason=text, usage=Usage(), seconds=1
        ),
        ev.Tried(number=1, problem=text),
        ev.Voted(verdict="undecided"),
        ev.ProviderFault(step=1, message=f"fault {text}", wait_seconds=1),
        reply,
        ev.ReplyRefused(step=1, problem=f"refusal {text}"),
        reply,
        ev.Decided(step=1, thought=text, calls=[ev.Call(text, text, {text: text})], repairs=[text]),
        ev.Asked(step=1, call_id=text, about="question", text=f"question {text}"),
        ev.Resumed(step=1, limits={"steps": text}, out=text),
        ev.Configured(step=1, system=f"second {text}", sampling={text: text}, **config),
        ev.Answered(step=1, call_id=text, about="question", text=f"answer {text}"),
        ev.CallStarted(step=1, call_id=text, tool=text),
        ev.Consulted(step=1, call_id=text, question=f"ask {text}", form=text, answer=text),
        ev.CallFinished(
            step=1, call_id=text, ok=False, unknown=True, output=text, structured={text: text}
        ),
        ev.Observed(
            step=1,
            call_id=text,
            changes=FileChanges([text]),
            tables=[TablePreview(text, [text], 9, [[f"cell {text}"]])],
            warnings=[f"warning {text}"],
            text=text,
        ),
        ev.Delegated(step=1, call_id=text, folder=text, events=1, text=text, status="failed"),
        ev.RecipeFailed(step=1, reason=f"recipe {text}", prompt=text),
        ev.FollowedUp(step=1, text=f"request {text}", goal=goal | {"goal": text * 2}),
        ev.Checked(
            step=1,
            call_id=text,
            answer=text,
            results=[CheckResult("file", text, False, text, text)],
            feedback=f"feedback {text}",
        ),
        ev.CrossChecked(step=1, verdict="skipped", detail=f"dispute {text}"),
        ev.Accepted(step=1, solution=1, answer=text),
        ev.Noted(step=1, about="hint", text=f"hint {text}"),
        ev.Compacted(step=1, first_kept=1, summary=f"summary {text}", window=9, text_chars=9),
        ev.Restarted(step=1, reason=f"restart {text}", text=text),
        ev.RunEnded(step=1, status="failed", reason=f"end {text}", answer=text),
        ev.SnapshotTaken(step=1, id="b", cause="undo", changed=[text], skipped=[]),
    ]


def unfold_everything(page):
    page.evaluate("document.querySelectorAll('details').forEach(fold => fold.open = true)")
    page.add_style_tag(content=".entry { content-visibility: visible }")


def shown_steps(page):
    return page.locator(".step:visible").evaluate_all("steps => steps.map(step => step.id)")


def focused_step(page):
    return page.evaluate("document.activeElement.closest('.step')?.id")


def search_for(page, text):
    page.fill("#search", text)
    page.keyboard.press("Enter")
    return page.inner_text("#count")


def test_every_event_is_shown_and_its_text_stays_text(show, tmp_path):
    events = every_event(HOSTILE + "\ud83d")
    assert {event.kind for event in events} == set(ev.EVENT_TYPES)
    page = show(logged(tmp_path, events))
    unfold_everything(page)
    text = page.inner_text("main")
    told = "fault refusal question second answer feedback hint summary restart end"
    told += " ask cell warning recipe request dispute"
    for word in told.split():
        assert f"{word} {MARKUP}\\x1b[31m\\x00\\u202e" in text
    for phrase in ("Forked here", "Connected to", "Outcome unknown", "not reversible", "undone"):
        assert phrase in text
    assert not re.search("[\x00\x1b\u202e\ufffd]", page.content())
    assert MARKUP[:60] in page.title()
    assert (page.locator("img, marquee").count(), page.locator("script").count()) == (0, 1)
    assert not scrolls_sideways(page)
    page.set_viewport_size(PHONE)
    assert not scrolls_sideways(page)


def test_file_names_and_diffs_stay_text(show):
    name, content = "<img src=x onerror=alert(1)>.txt", f"{MARKUP}\x1b[2J\n"
    write = action("write_file", path=name, content=content)
    page = show(play([write, action("finish", answer="Done")])[0].log.parent)
    assert name in page.inner_text("#changes")
    assert page.text_content("#step-1 .diff .added").strip() == f"+{MARKUP}\\x1b[2J"


def test_policy_stops_a_script_that_is_not_the_pages_own(show, tmp_path):
    page = show(long_run(tmp_path, 1))
    file = tmp_path / "report.html"
    file.write_text(file.read_text().replace("<main>", "<script>window.ran = 1</script><main>"))
    page.reload()
    assert page.evaluate("window.ran") is None and page.is_visible("#search")
    assert "Content Security Policy" in page.problems.pop()


def test_search_counts_and_opens_folded_text(show, tmp_path):
    page = show(long_run(tmp_path, 12))
    raw_reply = page.locator("#step-9 .fold pre")
    assert not raw_reply.is_visible()
    assert search_for(page, "ZEBRA") == "1 of 2"
    assert shown_steps(page) == ["step-9"] and raw_reply.is_visible()
    page.keyboard.press("Enter")
    assert page.inner_text("#count") == "2 of 2"
    assert search_for(page, "(a+b)") == "1 of 1"
    assert search_for(page, "yak") == "No matches" and page.is_visible("#nothing")
    page.keyboard.press("Escape")
    assert len(shown_steps(page)) == 12 and not raw_reply.is_visible()


def test_search_finds_words_across_the_colours_of_a_program(show):
    page = show(runs.totals().log.parent)
    assert page.inner_text("#step-1 .code") == runs.TOTALS
    assert search_for(page, 'as total from "sales.csv" group') == "1 of 1"


def test_keyboard_walks_opens_and_filters_the_steps(show, tmp_path):
    page = show(long_run(tmp_path, 12))
    for key in ("j", "j", "j", "k", "Enter"):
        page.keyboard.press(key)
    assert focused_step(page) == "step-2" and page.is_visible("#step-2 .rows")
    assert page.evaluate("getComputedStyle(document.activeElement).outlineStyle") == "solid"
    page.keyboard.press("o")
    assert page.locator(".step[open]").count() == 12
    page.keyboard.press("e")
    assert shown_steps(page) == ["step-7"]
    page.keyboard.type("/joke")
    assert page.input_value("#search") == "joke" and page.is_checked("#errors")


def test_theme_follows_the_system_until_it_is_switched(show, tmp_path):
    page = show(long_run(tmp_path, 1))

    def is_dark():
        colour = page.evaluate("getComputedStyle(document.body).backgroundColor")
        return int(re.search(r"\d+", colour)[0]) < 128

    assert not is_dark()
    page.emulate_media(color_scheme="dark")
    assert is_dark()
    page.keyboard.press("t")
    assert not is_dark()
    page.emulate_media(color_scheme="light")


def test_a_thousand_steps_keep_a_legible_chart_whose_peak_leads_to_its_step(show, tmp_path):
    page = show(long_run(tmp_path, 1000))
    assert (tmp_path / "report.html").stat().st_size < 3_000_000
    assert search_for(page, "zebra") == "1 of 2"
    bars = page.locator("#chart svg").first
    assert "9,040 tokens, at step 8" in bars.get_attribute("aria-label")
    assert bars.locator("a").count() == 50
    bars.locator("a").first.click()
    page.wait_for_selector("#step-8[open]")
    assert focused_step(page) == "step-8" and page.input_value("#search") == ""
    assert search_for(page, "grass") == "1 of 5,000+"
    assert search_for(page, "Look on.") == "1 of 1,000"
    page.keyboard.press("Shift+Enter")
    expect(page.locator("#step-1000 .prose")).to_be_in_viewport()
    page.set_viewport_size(PHONE)
    assert not scrolls_sideways(page)


def test_page_folds_and_filters_without_javascript(show, tmp_path):
    scripted = show(long_run(tmp_path, 12))
    with scripted.context.browser.new_context(java_script_enabled=False) as context:
        page = context.new_page()
        page.goto(scripted.url)
        assert not page.is_visible("#search")
        page.check("#errors")
        assert page.locator(".step:visible").count() == 1
        page.click("#step-7 > summary")
        assert page.get_by_text("Error", exact=True).is_visible()
