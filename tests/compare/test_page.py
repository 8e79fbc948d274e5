import pytest

from tests.support.browser import browser_page, scrolls_sideways
from tests.support.running import say, write_goal
from tests.support.scripted import ScriptedServer, Status

pytestmark = pytest.mark.slow

MARKUP = '"></svg><img src=x onerror=alert(1)>' + "long" * 20


def reply(body):
    if "response_format" in body:
        return Status(400, {"error": {"message": "<b>response_format</b> is not supported"}})
    if "tools" in body:
        return say("native", "finish", answer="wrong")
    return say("text", "finish", answer="right")


def test_page_draws_the_findings_and_stands_alone(goals, compare):
    goals(6)
    write_goal("goals/open.yaml", name=MARKUP)
    with ScriptedServer(reply) as server:
        done = compare(server, "--protocols", "text,native,constrained", "--html", "out/page.html")
    with browser_page("out/page.html", viewport={"width": 360, "height": 740}) as page:
        assert "The winner is text:" in page.inner_text("#verdict")
        assert "<b>response_format</b>" in page.inner_text("#verdict")
        assert "unsupported" in page.inner_text("#rates")
        assert MARKUP in page.inner_text("#goals")
        band = page.locator("#rates .range").first
        drawn = [float(band.get_attribute(end).rstrip("%")) / 100 for end in ("x1", "x2")]
        assert drawn == pytest.approx(done.arms["text"]["verified"]["interval"], abs=1e-3)
        marks = ("#rates .point", "#differences .point", "#spending .bar", "#goals .bar", "img")
        assert [page.locator(mark).count() for mark in marks] == [2, 1, 6, 12, 0]
        page.click("summary")
        assert page.locator("#runs tbody tr").count() == len(done.json["runs"])
        assert not scrolls_sideways(page)
        background = "getComputedStyle(document.body).backgroundColor"
        light = page.evaluate(background)
        page.emulate_media(color_scheme="dark")
        assert page.evaluate(background) != light
        assert (page.problems, page.fetched) == ([], [])


def test_page_is_written_when_nothing_could_run(goals, compare, tmp_path):
    goals(1)
    with ScriptedServer([Status(401)]) as server:
        assert compare(server, "--html", "page.html").code == 4
    assert "no result" in (tmp_path / "page.html").read_text()
