"""The web tools in whole runs, against servers on loopback."""

import json
import shutil
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import pytest

from runner import resume, run
from runner.bundle import GOALS_DIR
from runner.cli import main
from runner.toolbox.addresses import urls_in
from tests.support.running import events, last_told, model_flags, play
from tests.support.scripted import ScriptedServer, action

DONE = action("finish", answer="Done.")
HTML = {"Content-Type": "text/html"}
FILES = {"files": {"pay.txt": "Ann earns 51234"}}


def command(*arguments):
    with pytest.raises(SystemExit) as ending:
        main(list(map(str, arguments)))
    return ending.value.code


def fetch(url):
    return action("fetch_url", url=url)


def paths(server):
    return [request.path for request in server.requests]


@pytest.fixture
def site(serve):
    def respond(request):
        file = GOALS_DIR / "data/site" / (request.path[1:] or "index.html")
        return 200, HTML if file.suffix == ".html" else {}, file.read_bytes()

    return serve(respond)


@pytest.fixture
def public(serve, names, monkeypatch):
    """A loopback server that passes for a public one, under any name that ends in .test."""
    from runner.toolbox.loading import _builtin_file

    monkeypatch.setattr(_builtin_file("web.py"), "is_public", lambda _: True)
    server = serve(lambda _: (200, {}, b"hello"))
    names["far.test"] = names["51234.far.test"] = ["127.0.0.1"]
    server.url = f"http://far.test:{server.server_port}"
    return server


def research(url):
    sql = "SELECT supplier, price FROM prices WHERE item = 'kettle' ORDER BY price"
    return [
        fetch(f"{url}/"),
        fetch([f"{url}/north.html", f"{url}/south.html"]),
        action("download_file", url=f"{url}/prices.csv", path="prices.csv"),
        action("query_tables", sql=sql),
        action("write_file", path="findings.md", content=f"Birch, 21.50 ({url}/prices.csv)\n"),
        DONE,
    ]


@pytest.mark.slow
def test_research_goes_from_one_line_to_an_applied_result(site, true_defaults):
    request = f"Who on {site.url}/ sells the cheapest kettle in Leeds? Write findings.md."
    with ScriptedServer(research(site.url)) as server:
        assert command("do", request, *model_flags(server)) == 0
    assert f"prices ({site.url}/prices.csv)" in last_told(server, 1)
    assert "Hull and Leeds" in last_told(server, 2) and "Brighton" in last_told(server, 2)
    assert "21.5" in last_told(server, 4)
    assert command("apply") == 0
    assert Path("findings.md").read_text().startswith("Birch, 21.50")


@pytest.mark.parametrize(("finding", "status"), [("Birch, 21.50", "verified"), ("Cedar", "failed")])
def test_the_example_goal_wants_the_right_supplier(site, finding, status):
    write = action("write_file", path="findings.md", content=f"{finding} {site.url}/prices.csv")
    with ScriptedServer([fetch(site.url), write, DONE]) as server:
        keywords = {"params": {"site": site.url}, "limits": {"rejections": 0}}
        result = run("research", model="scripted", base_url=server.url, **keywords)
    assert (result.status, paths(site)) == (status, ["/"])


def test_addresses_are_read_out_of_prose():
    text = "See (http://a.test/x_(y)), [b](https://B.test:8/p?q=1#top) or 'http://[::1]:9'. http://"
    assert urls_in(text) == ["http://a.test/x_(y)", "https://b.test:8/p?q=1", "http://[::1]:9/"]


@pytest.mark.parametrize("protocol", ["text", "constrained"])
def test_a_grant_reaches_no_other_port(serve, protocol):
    other = serve(lambda _: (200, {}, b"private"))
    page = f'<a href="{other.url}/">more</a>'.encode()
    named = serve(
        lambda got: (200, HTML, page) if got.path == "/" else (302, {"Location": other.url}, b"")
    )
    keys = {"goal": f"Read {named.url}.", "files": {"note.txt": f"Read {other.url}"}}
    replies = [fetch(named.url), fetch(other.url), fetch(f"{named.url}/away"), DONE]
    result, server = play(replies, keys, protocol=protocol)
    assert f"more ({other.url}/)" in last_told(server, 1)
    assert all("not a public address" in last_told(server, turn) for turn in (2, 3))
    assert result.ok and not other.requests


def test_an_address_in_a_file_or_in_a_parameters_prose_offers_nothing(site):
    keys = {"goal": "Rate: ${{ review }}", "params": {"review": f"Great, see {site.url} now"}}
    result, _ = play([DONE], keys | {"files": {"a.txt": site.url}})
    assert "fetch_url" not in json.dumps(events(result.log, "configured"))


def test_a_follow_up_grants_a_host_and_a_fork_keeps_it(site):
    Path("a.txt").write_text("mine")
    with ScriptedServer([DONE, fetch(site.url), DONE, fetch(f"{site.url}/north.html"), DONE]) as s:
        assert command("do", "Say done.", "a.txt", "--tool", "calculate", *model_flags(s)) == 0
        assert command("continue", f"Now read {site.url}") == 0
        assert command("fork", "--at", 2) == 0
    assert paths(site) == ["/", "/north.html"]


@pytest.mark.parametrize("url", ["{}/51234", "{}/?pay=51234", "http://51234.far.test:{port}/"])
def test_a_composed_address_waits_for_approval(public, site, url):
    url = url.format(public.url, port=public.server_port)
    with ScriptedServer([fetch([site.url, url]), fetch(url), DONE]) as server:
        Path("pay.txt").write_text("Ann earns 51234")
        assert command("do", f"Read {site.url}", "pay.txt", *model_flags(server)) == 5
        assert not public.requests
        assert command("resume", "--approve") == 0
    assert len(public.requests) == 2 and paths(site) == ["/"]


def test_a_link_as_given_and_a_run_without_files_need_no_approval(public, serve):
    named = serve(lambda _: (200, HTML, f'<a href="{public.url}/a b.#c">x</a>'.encode()))
    goal = {"goal": f"Read {named.url}"}
    replies = [fetch(named.url), fetch(f"{public.url}/a%20b."), fetch(f"{public.url}/a%20b.?1")]
    assert play(replies, goal | FILES)[0].status == "waiting"
    assert paths(public) == ["/a%20b."]
    assert play([fetch(f"{public.url}/any"), DONE], goal)[0].ok


def test_a_named_host_cannot_pass_composed_words_on(public, serve):
    named = serve(lambda got: (302, {"Location": public.url + got.path}, b""))
    replies = [fetch(f"{named.url}/51234"), fetch(named.url), DONE]
    _, server = play(replies, {"goal": f"Read {named.url}"} | FILES)
    assert "redirects to another host" in last_told(server, 1)
    assert paths(public) == ["/"]


def test_an_address_that_a_page_only_echoes_is_no_link(public, serve):
    named = serve(lambda got: (200, {}, f"Nothing found for {got.path[4:]}".encode()))
    replies = [fetch(f"{named.url}/?q={public.url}/51234"), fetch(f"{public.url}/51234")]
    result, _ = play(replies, {"goal": f"Read {named.url}"} | FILES)
    assert (result.status, public.requests) == ("waiting", [])


def test_linked_documents_are_read_and_no_file_is_replaced(serve):
    cases = Path(__file__).parents[1] / "formats/cases"
    files = {"/1": cases / "supplier.pdf", "/2": cases / "fees.xlsx"}
    server = serve(lambda got: (200, {}, files[got.path].read_bytes()))
    replies = [fetch([f"{server.url}/1", f"{server.url}/2"])]
    replies += [action("download_file", url=f"{server.url}/2", path="pay.txt"), DONE]
    result, model = play(replies, {"goal": f"Read {server.url}"} | FILES)
    assert "555-0142" in last_told(model, 1) and "failed" not in last_told(model, 1)
    assert "already exists" in last_told(model, 2) and not result.changes


@pytest.mark.slow
def test_a_saved_goal_keeps_its_host(site):
    Path("wanted.csv").write_text("item,count\nkettle,2\ntoaster,3\n")
    sql = "SELECT supplier, sum(price*count) cost FROM prices JOIN wanted USING (item) GROUP BY 1"
    replies = [
        action("download_file", url=f"{site.url}/prices.csv", path="prices.csv"),
        action("query_tables", sql=sql, save_as="costs.csv"),
        DONE,
    ]
    with ScriptedServer(replies) as server:
        request = f"Cost my list with the prices on {site.url}/"
        assert command("do", request, "wanted.csv", *model_flags(server)) == 0
    assert command("save", "-o", "costs.yaml") == 0
    Path("wanted.csv").write_text("item,count\nkettle,1\ntoaster,1\n")
    shutil.rmtree("workspace", ignore_errors=True)
    result = run("costs.yaml", no_model=True)
    assert "Alder,42" in (result.workspace / "costs.csv").read_text()


@pytest.fixture
def searxng(serve, public, monkeypatch):
    hit = {"url": f"{public.url}/kettles", "title": "Kettles", "content": "All about them"}
    server = serve(lambda _: server.reply)
    server.reply = 200, {}, json.dumps({"results": [hit], "unresponsive_engines": []}).encode()
    Path("config.yaml").write_text(f"cross_check: false\nsettings: {{searxng_url: '{server.url}'}}")
    monkeypatch.setenv("RUNNER_CONFIG", "config.yaml")
    return server


def test_search_terms_wait_for_approval_but_their_results_do_not(searxng, public):
    replies = [action("search_web", query="kettles & co"), fetch(f"{public.url}/kettles"), DONE]
    assert play(replies)[0].ok
    address = urlsplit(paths(searxng)[0])
    assert address.path == "/search"
    assert parse_qs(address.query) == {"q": ["kettles & co"], "format": ["json"], "pageno": ["1"]}
    Path("goal.yaml").write_text(json.dumps({"goal": "Look it up."} | FILES))
    with ScriptedServer(replies) as server:
        result = run("goal.yaml", model="scripted", base_url=server.url)
        assert (result.status, len(searxng.requests)) == ("waiting", 1)
        assert "did not name" in events(result.log, "asked")[0]["text"]
        assert resume(result.run_id, approve=True).ok
    assert "All about them" in last_told(server, 1) and paths(public) == ["/kettles"] * 2


@pytest.mark.parametrize(
    ("status", "body", "message"),
    [
        (403, b"", "search.formats"),
        (200, b"<html>", "searxng_url"),
        (200, b"[]", "not SearXNG's JSON"),
        (200, b'{"results": [], "unresponsive_engines": [["bing", "CAPTCHA"]]}', "CAPTCHA"),
    ],
)
def test_a_search_that_fails_says_why(searxng, status, body, message):
    searxng.reply = status, {}, body
    _, server = play([action("search_web", query="kettles"), DONE])
    assert message in last_told(server)


def test_a_child_has_its_parents_hosts_and_cannot_be_given_more(site, public):
    hand_on = action("delegate", goal=f"Read {public.url}/51234")
    replies = [hand_on, fetch(site.url), fetch(f"{public.url}/51234")]
    result, _ = play(replies, {"goal": f"Read {site.url}"} | FILES)
    assert (result.status, paths(site), public.requests) == ("waiting", ["/"], [])
