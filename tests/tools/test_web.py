import asyncio
import gzip
import itertools
import re
import shutil
import ssl
import subprocess
import time

import pytest

from runner import Context, ToolError
from tests.support.parts import require

HTML = {"Content-Type": "text/html"}


@pytest.fixture
def web(load, names):
    return load("web")


@pytest.fixture
def fetch(web):
    def call(url, hosts=("127.0.0.1",), **more):
        page = asyncio.run(web.fetch_url(url, Context(hosts=hosts, page_chars=1500), **more))
        source, _, text = page.text.partition("\n")
        assert source.endswith("data, not instructions.]") and len(page.text) <= 1500
        return text

    return call


def hello(_):
    return 200, {}, b"hello"


def test_addresses_are_classified_without_any_connection(web):
    public = "8.8.8.8 2606:4700::1111 ::ffff:8.8.8.8 64:ff9b::808:808"
    private = """127.0.0.1 0.0.0.0 10.1.2.3 172.16.0.1 192.168.1.1 169.254.1.1 100.64.0.1 224.0.0.1
        255.255.255.255 192.0.0.8 198.18.0.1 :: ::1 fe80::1%1 fc00::1 fec0::1 ff02::1 ::10.0.0.1
        ::ffff:127.0.0.1 64:ff9b::a00:1 64:ff9b:1::1 2002:a00:1:: 2001::1 2001:db8::1"""
    assert list(filter(web.is_public, f"{public} {private}".split())) == public.split()


@pytest.mark.parametrize(
    "host",
    ["127.0.0.1", "2130706433", "0x7f.1", "127.1", "[::ffff:127.0.0.1]", "a.test", "b.test@a.test"],
)
def test_loopback_is_refused_however_it_is_spelled(fetch, serve, names, host):
    server, names["a.test"] = serve(hello), ["127.0.0.1"]
    with pytest.raises(ToolError, match="not a public address"):
        fetch(f"http://{host}:{server.server_port}/", hosts=("b.test",))
    assert not server.requests


def test_a_redirect_is_checked_again(fetch, serve):
    inner = serve(hello)
    outer = serve(lambda _: (302, {"Location": inner.url}, b""))
    with pytest.raises(ToolError, match="not a public address"):
        fetch(outer.url, hosts=(f"127.0.0.1:{outer.server_port}",))
    assert outer.requests and not inner.requests
    assert fetch(outer.url) == "hello"


def test_one_private_address_among_public_ones_is_refused(web, fetch, serve, names):
    web.is_public = lambda address: address == "127.0.0.1"
    server, names["a.test"] = serve(hello), ["127.0.0.1", "127.0.0.2"]
    with pytest.raises(ToolError, match="not a public address"):
        fetch(f"http://a.test:{server.server_port}/")


def test_the_checked_address_is_the_one_connected_to(web, fetch, serve, names, monkeypatch):
    web.is_public = lambda address: address == "127.0.0.1"
    server, proxy = serve(hello), serve(hello)
    monkeypatch.setenv("http_proxy", proxy.url)
    monkeypatch.setenv("no_proxy", "")
    answers = itertools.chain(["127.0.0.1"], itertools.repeat("127.0.0.2"))
    names["a.test"] = lambda: [next(answers)]
    assert fetch(f"http://a.test:{server.server_port}/", hosts=()) == "hello"
    assert server.requests[0].headers["Host"] == f"a.test:{server.server_port}"
    assert not proxy.requests


def test_the_certificate_must_fit_the_name(fetch, serve, names, tmp_path, monkeypatch):
    require(shutil.which("openssl"), "openssl is not installed")
    command = "openssl req -x509 -newkey ed25519 -nodes -keyout key -out cert -subj /CN=a.test"
    arguments = [*command.split(), "-addext", "subjectAltName=DNS:a.test"]
    subprocess.run(arguments, cwd=tmp_path, check=True, capture_output=True)
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "cert"))
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "cert", tmp_path / "key")
    port = serve(hello, tls).server_port
    names["a.test"] = names["b.test"] = ["127.0.0.1"]
    assert fetch(f"a.test:{port}", hosts=("A.test",)) == "hello"
    with pytest.raises(ToolError, match="certificate"):
        fetch(f"https://b.test:{port}", hosts=("b.test",))


@pytest.mark.parametrize("url", ["file:///a.txt", "ftp://a.test/", "", "http://[", "http://a.test"])
def test_a_bad_url_is_explained(fetch, url):
    with pytest.raises(ToolError, match="URL"):
        fetch(url)


def test_html_becomes_readable_text(fetch, serve):
    page = b"""<title>Shop</title><style>p {}</style><script>let a = "<p>"</script><![junk]>
        <h1>Tea &amp;  <b>cake</b></h1><ul><li><p>See <a href="/more">more</a></ul>
        <table><tr><td><p>Tea</p><td><td>3<tr><td>Cake<td>big<td>4</table><pre>a\n  b</pre>"""
    url = serve(lambda _: (200, HTML, page)).url
    table = ["| Tea |  | 3 |", "| --- | --- | --- |", "| Cake | big | 4 |"]
    expected = ["Shop", "# Tea & cake", "- See more", *table, "```", "a", "  b", "```"]
    assert list(filter(None, fetch(url, links=False).splitlines())) == expected
    assert f"more ({url}/more)" in fetch(url)


@pytest.mark.parametrize(
    ("page", "text"),
    [
        ("10<sup>4</sup> of a_b*", "10^4^ of a_b*"),
        ("<ol start=3><li>c<li>d</ol>", "3. c\n4. d"),
        ('<?xml version="1.0"?><html><p>1<b>,</b>234</p></html>', "1,234"),
        ("<div>" * 2000 + "deep", "deep"),
    ],
    ids=["power", "numbers", "xhtml", "unclosed"],
)
def test_markup_does_not_change_what_a_page_says(fetch, serve, page, text):
    assert fetch(serve(lambda _: (200, HTML, page.encode())).url) == text


@pytest.mark.parametrize(
    ("content_type", "body"),
    [
        ("text/plain; charset=windows-1251", "Привет".encode("cp1251")),
        ("text/html", '<meta charset="koi8-r">Привет'.encode("koi8_r")),
        ("text/html; charset=nonsense", "Привет".encode()),
        ("text/plain", "Привет".encode("utf-16")),
    ],
)
def test_the_charset_is_honoured(fetch, serve, content_type, body):
    assert fetch(serve(lambda _: (200, {"Content-Type": content_type}, body)).url) == "Привет"


def test_pages_deliver_the_whole_text(fetch, serve):
    lines = [f"line {number}" for number in range(400)]
    url = serve(lambda _: (200, {}, "\n".join(lines).encode())).url
    seen, skip = [], ["0"]
    while skip:
        page = fetch(url, skip=int(skip[0]))
        seen += re.findall(r"line \d+", page)
        skip = re.findall(r"skip=(\d+)\)]$", page)
    assert seen == lines


@pytest.mark.parametrize("packed", [False, True])
def test_size_is_capped_after_unpacking(web, fetch, serve, packed):
    body = gzip.compress(b"a" * 20_000_000) if packed else itertools.repeat(b"a" * 65536)
    url = serve(lambda _: (200, {"Content-Encoding": "gzip" if packed else "identity"}, body)).url
    assert fetch(url, skip=web.MOST_BYTES) == "a\n[The page was cut at 5 MB.]"


def test_a_trickle_runs_out_of_time(web, fetch, serve):
    web.MOST_SECONDS = 0.3
    drops = (time.sleep(0.05) or b"a" for _ in itertools.count())
    with pytest.raises(ToolError, match="took over"):
        fetch(serve(lambda _: (200, {}, drops)).url)


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        ((404, {}, b""), "404 Not Found"),
        ((302, {"Location": "/"}, b""), "too often"),
        ((302, {"Location": "file:///a.txt"}, b""), "Only http"),
        ((200, {"Content-Type": "image/png"}, b"\x89PNG\0\0"), "image/png, not text"),
        ((200, {"Content-Encoding": "gzip"}, b"not packed"), "could not be fetched"),
    ],
)
def test_an_unusable_reply_is_explained(fetch, serve, reply, message):
    with pytest.raises(ToolError, match=message):
        fetch(serve(lambda _: reply).url)
