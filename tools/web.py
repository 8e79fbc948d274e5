"""Web pages as readable text, from public addresses only."""

import asyncio
import codecs
import json
import re
import socket
import zlib
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from typing import TYPE_CHECKING, Annotated, NamedTuple
from urllib.parse import urljoin

from runner import Context, ToolError, tool
from runner.charset import BinaryData, decode

if TYPE_CHECKING:
    from httpx2 import URL, Response

MOST_BYTES = 5_000_000
MOST_SECONDS = 30
MOST_REDIRECTS = 8
NAT64 = ip_network("64:ff9b::/96")
GLOBAL_UNICAST = ip_network("2000::/3")
# Ranges that some Python versions count as global: tunnels, protocol assignments, a cloud's agent.
NOT_PUBLIC = "2001::/23 2002::/16 3fff::/20 192.0.0.0/24 192.88.99.0/24 168.63.129.16/32"
UNSEEN = ["script", "style", "template", "svg", "noscript", "iframe"]
BLOCKS = re.compile(
    "^(title|option|form|header|footer|nav|aside|main|figure|details|summary|address)$"
)


class _Download(NamedTuple):
    url: str
    body: bytes
    content_type: str


@tool(read_only=True, network="any public address")
async def fetch_url(
    url: str,
    context: Context,
    skip: Annotated[int, "advanced"] = 0,
    links: Annotated[bool, "advanced"] = False,
) -> str:
    """Read a web page as text.

    Args:
        skip: How many characters to leave out at the start.
        links: Show the address of each link.
    """
    import httpx2

    try:
        async with asyncio.timeout(MOST_SECONDS):
            download = await _download(url.strip(), context.hosts)
            text = await asyncio.to_thread(_readable, download, links)
    except TimeoutError:
        raise ToolError(f"The page took over {MOST_SECONDS} s. Try another URL.") from None
    except (httpx2.InvalidURL, ValueError):
        raise ToolError("That is not a valid URL. Write it as https://host/path.") from None
    except (httpx2.HTTPError, zlib.error) as error:
        reason = str(error)[:150] or type(error).__name__
        raise ToolError(f"The page could not be fetched ({reason}). Try another URL.") from None
    call = f"fetch_url(url={json.dumps(url, ensure_ascii=False)}{', links=true' * links}"
    start = max(skip, 0)
    end = start + max(200, context.page_chars - len(call) - 30)
    if end >= len(text):
        return text[start:] or ("No more text." if text else "The page has no text.")
    end = text.rfind("\n", (start + end) // 2, end) + 1 or end
    return text[start:end].removesuffix("\n") + f"\n[More: {call}, skip={end})]"


def is_public(address: str) -> bool:
    """Whether an IP address lies on the open internet, looking through IPv6 wrappings of IPv4."""
    ip = ip_address(address)
    if isinstance(ip, IPv6Address):
        if ip.ipv4_mapped or ip in NAT64:
            ip = IPv4Address(int(ip) & 0xFFFFFFFF)
        elif ip not in GLOBAL_UNICAST:
            return False
    special = any(ip in ip_network(network) for network in NOT_PUBLIC.split())
    return ip.is_global and not ip.is_multicast and not special


async def _allowed_addresses(url: "URL", hosts: tuple[str, ...]) -> list[str]:
    if url.scheme not in ("http", "https") or not url.host or not 0 < (url.port or 1) < 65536:
        raise ToolError("Only http and https URLs can be fetched. Write it as https://host/path.")
    host, port = url.raw_host.decode(), url.port or (443 if url.scheme == "https" else 80)
    try:  # the resolver also turns odd spellings, such as 0x7f.1, into the address that they mean
        found = await asyncio.get_running_loop().getaddrinfo(host, port, type=socket.SOCK_STREAM)
    except OSError:
        raise ToolError(f"The host {url.host} was not found. Check the URL.") from None
    addresses = list(dict.fromkeys(str(entry[4][0]) for entry in found))
    names = {host.rstrip("."), url.host.rstrip("."), f"[{host}]"}
    names |= {f"{name}:{port}" for name in names if ":" not in name or name.startswith("[")}
    if not (names & {listed.lower() for listed in hosts} or all(map(is_public, addresses))):
        raise ToolError(
            f"{url.host} is not a public address, and the goal does not list it. Use a public URL."
        )
    return addresses


async def _download(address: str, hosts: tuple[str, ...]) -> _Download:
    import httpx2

    has_scheme = re.match(r"[A-Za-z][\w+.-]*:(?!\d)", address)
    url = httpx2.URL(address if has_scheme else f"https://{address.removeprefix('//')}")
    for _ in range(MOST_REDIRECTS + 1):
        response, body = await _get(url, await _allowed_addresses(url, hosts))
        if response.is_success:
            return _Download(str(url), body, response.headers.get("content-type", "").lower())
        if not response.has_redirect_location:
            status = f"{response.status_code} {response.reason_phrase[:50]}".strip()
            raise ToolError(f"The server answered {status}. Try another URL.")
        url = url.join(response.headers["location"])
    raise ToolError("The page redirects too often. Try another URL.")


async def _get(url: "URL", addresses: list[str]) -> tuple["Response", bytes]:
    """Connects to the checked addresses themselves: a second lookup could give other ones."""
    import httpx2

    headers = {"Host": url.netloc.decode(), "Accept-Encoding": "gzip", "User-Agent": "goal-runner"}
    async with httpx2.AsyncClient(
        trust_env=False,  # a proxy would connect wherever it liked
        verify=httpx2.create_ssl_context(),  # SSL_CERT_FILE still counts
        timeout=httpx2.Timeout(None, connect=8),
        headers=headers,
    ) as client:
        name = {"sni_hostname": url.raw_host.decode()}  # the certificate is checked against it
        try:
            async with client.stream("GET", url.copy_with(host=addresses[0]), extensions=name) as r:
                return r, await _body(r) if r.is_success else b""
        except (httpx2.ConnectError, httpx2.ConnectTimeout):
            if len(addresses) == 1:
                raise
    return await _get(url, addresses[1:])


async def _body(response: "Response") -> bytes:
    """At most one byte over the cap, however well the page compresses."""
    packing = response.headers.get("content-encoding", "").lower()
    unpacker = zlib.decompressobj(47) if packing in ("gzip", "x-gzip", "deflate") else None
    body, received = bytearray(), 0
    async for chunk in response.aiter_raw():
        room = MOST_BYTES + 1 - len(body)
        body += unpacker.decompress(chunk, room) if unpacker else chunk[:room]
        received += len(chunk)
        if len(body) > MOST_BYTES or received > 2 * MOST_BYTES:
            break
    return bytes(body)


def _readable(download: _Download, links: bool) -> str:
    try:
        text = _decoded(download.body, download.content_type)
    except BinaryData:
        kind = download.content_type.partition(";")[0][:50] or "binary data"
        raise ToolError(f"The URL holds {kind}, not text. Try another URL.") from None
    unlabelled_html = not download.content_type and text.lstrip().startswith("<")
    if "html" in download.content_type or unlabelled_html:
        text = _page_text(text, download.url if links else None)
    cut = f"\n[The page was cut at {MOST_BYTES // 10**6} MB.]" * (len(download.body) > MOST_BYTES)
    return text.replace("\r\n", "\n") + cut


def _decoded(body: bytes, content_type: str) -> str:
    """In the encoding that the page declares, unless a byte order mark says otherwise."""
    detected = decode(body)
    declarations = re.findall(r"<(?:meta|\?xml)[^>]*", body[:4096].decode("latin-1").lower())
    supersets = {"iso8859-1": "cp1252", "ascii": "cp1252", "gb2312": "gb18030", "gbk": "gb18030"}
    for place in () if detected.bom else (content_type, *declarations):
        if label := re.search(r"""(?:charset|encoding)\s*=\s*["']?([\w-]+)""", place):
            with suppress(LookupError, UnicodeError):
                name = codecs.lookup(label[1]).name
                if name != "punycode" and "escape" not in name:  # Python's, and no page's
                    return body.decode(supersets.get(name, name), "replace")
    return detected.text


def _page_text(html: str, link_base: str | None) -> str:
    """The page as Markdown, without the marks that only set its look."""
    from bs4 import BeautifulSoup
    from markdownify import MarkdownConverter

    page = BeautifulSoup(f"<!doctype html>{html}", "lxml")  # also when it calls itself XML
    for element in page.find_all(UNSEEN):
        element.extract()
    for element in page.find_all(BLOCKS):
        element.name = "div"
    for link in page.find_all("a", href=True) if link_base else ():
        with suppress(ValueError):
            link.append(f" ({urljoin(link_base or '', str(link['href']))})")
    converter = MarkdownConverter(
        strip=["a", "img", "video", "b", "strong", "i", "em"],
        heading_style="atx",
        bullets="-",
        sup_symbol="^",
        escape_asterisks=False,
        escape_underscores=False,
        table_infer_header=True,
    )
    try:
        return converter.convert_soup(page).strip()
    except RecursionError:  # hundreds of tags that were never closed
        return page.get_text("\n", strip=True)
