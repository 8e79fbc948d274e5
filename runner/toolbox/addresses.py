"""The web addresses in a text, read just as they will be when they are fetched."""

import re
from collections.abc import Iterable
from contextlib import suppress
from typing import TYPE_CHECKING

from runner.goal.model import Goal

if TYPE_CHECKING:
    from httpx2 import URL

_URL = re.compile(r"(?i)\bhttps?://[^\s<>\"`“”«»，。、；（）]+")
_CLOSERS = {")": "(", "]": "["}


def parsed(address: str) -> "URL":
    """Without its fragment, which no server is sent. Raises `ValueError`."""
    import httpx2

    address = address.strip()
    has_scheme = re.match(r"[A-Za-z][\w+.-]*:(?!\d)", address)
    try:
        url = httpx2.URL(address if has_scheme else f"https://{address.removeprefix('//')}")
        return url.copy_with(fragment=None, raw_path=url.raw_path)
    except httpx2.InvalidURL as error:
        raise ValueError(str(error)) from None


def plain(addresses: Iterable[str]) -> list[str]:
    """Those that are valid, each in its one spelling."""
    found = []
    for address in addresses:
        with suppress(ValueError):
            if (url := parsed(address)).host:
                found.append(str(url))
    return list(dict.fromkeys(found))


def urls_in(text: str) -> list[str]:
    found = []
    for url in _URL.findall(text.replace("](", "] (")):
        url = url[:2048]
        while url[-1] in ".,;:!?'’*" or (
            url[-1] in _CLOSERS and url.count(url[-1]) > url.count(_CLOSERS[url[-1]])
        ):
            url = url[:-1]
        found.append(url)
    return plain(found)


def requested_urls(goal: Goal) -> list[str]:
    """Those that the user named. A text that a parameter brings in, as from a sheet, is data."""
    text = goal.goal
    for value in goal.params.values():
        if _URL.search(value) and not _URL.fullmatch(value.strip()):
            text = text.replace(value, " ")
    return urls_in(text)


def host_of(address: str) -> str:
    return parsed(address).raw_host.decode().rstrip(".")


def grants_of(address: str) -> list[str]:
    """As `sandbox.hosts` would list it. A site on the usual port may move its caller to https."""
    url, host = parsed(address), host_of(address)
    ports = [url.port] if url.port else [443] if url.scheme == "https" else [80, 443]
    return [f"[{host}]:{port}" if ":" in host else f"{host}:{port}" for port in ports]
