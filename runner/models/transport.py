"""One HTTP exchange through the `openai` client: raw JSON out, raw JSON or events back."""

import asyncio
import math
import re
import ssl
import time
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing
from email.utils import mktime_tz, parsedate_tz
from typing import Any, Protocol

import httpx2
import openai

from runner.errors import SetupError
from runner.models.choice import OPENAI, Endpoint, public_url
from runner.models.failures import CHECK_URL, Refusal, TransientError, unreachable_remedy
from runner.models.interface import ModelError
from runner.models.json_values import Json, as_dict, parse_json

MAX_REPLY_BYTES = 64 * 2**20
MAX_STREAMED_CHARS = 600_000  # more than any model may write in one reply
MAX_REPEATED_CHARS = 20_000
_LONGEST_REPEAT = 2000
_CONNECT_SECONDS = 5
_REMOTE_SILENCE_SECONDS = 600  # a route can die without a word; a slow local server is only slow
_PROBE_SECONDS = 3
_DRAIN_SECONDS = 0.2  # reading past [DONE] to the body's end lets the connection be used again
_EVENT_STARTS = (b"data:", b"event:", b"id:", b"retry:", b"error:")
_KEEP_ALIVE = re.compile(rb"(?:\s++|\xef\xbb\xbf|:[^\n]*+\n)*+")


class Assembler(Protocol):
    """Builds from a stream's events the body that an unstreamed call would have given."""

    def add(self, event: Json) -> str:
        """Takes an event, and returns what the model wrote in it."""

    def result(self, *, ended: bool) -> Json | None:
        """None if the reply is incomplete. `ended` says that the stream closed with [DONE]."""


class _IsolatedClient(openai.AsyncOpenAI):
    """Sends none of the headers that the SDK takes from OPENAI_* variables."""

    @property
    def default_headers(self) -> dict[str, str | openai.Omit]:
        return {"Accept": "application/json", "User-Agent": "goal-runner"}


class Transport:
    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self._http = _http_client(endpoint)
        is_openai = endpoint.provider is OPENAI and endpoint.is_providers_own
        self._client = (openai.AsyncOpenAI if is_openai else _IsolatedClient)(
            api_key="unused",  # every request sets or omits Authorization itself
            admin_api_key="unused",
            base_url=endpoint.url,
            default_query=endpoint.query,
            max_retries=0,
            timeout=self._http.timeout,
            http_client=self._http,
        )
        key = {"Authorization": endpoint.authorization} if endpoint.authorization else {}
        own = {name.title(): value for name, value in endpoint.headers.items()}
        self._headers = {"Content-Type": "application/json"} | key | own

    async def close(self) -> None:
        await self._client.close()

    async def post(self, path: str, data: bytes, assembler: Assembler, stall: float) -> Json:
        """The reply's body, whole or from a stream. Raises `Refusal` or `TransientError`."""
        try:
            response = await self._client.post(
                self._endpoint.url + path,  # spares the SDK a join, which parses it twice
                cast_to=httpx2.Response,
                content=data,
                options={"headers": {"Authorization": openai.omit, **self._headers}},
                stream=True,  # leaves the body unread, so that a stall in it can be timed
                stream_cls=openai.AsyncStream[Any],
            )
            assert isinstance(response, httpx2.Response)
            try:
                return await self._read(response, assembler, stall)
            finally:
                await response.aclose()
        except openai.APIStatusError as error:
            raise self._refusal(error.response) from None
        except (openai.APIConnectionError, httpx2.HTTPError, ssl.SSLError) as error:
            raise self._broken(error) from None

    async def probe(
        self, path: str, body: Json | None = None, seconds: float = _PROBE_SECONDS
    ) -> Json:
        """What one of the server's own routes, beside /v1, answers. Empty if there is none."""
        url = self._endpoint.url.removesuffix("/v1") + path
        try:
            async with asyncio.timeout(seconds):
                method = "POST" if body else "GET"
                response = await self._http.request(method, url, json=body, headers=self._headers)
        except (httpx2.HTTPError, OSError):
            return {}
        return as_dict(parse_json(response.content)) if response.is_success else {}

    async def _read(self, response: httpx2.Response, assembler: Assembler, stall: float) -> Json:
        url = self._endpoint.url
        ended = False
        loop = asyncio.get_running_loop()

        async def chunks() -> AsyncGenerator[bytes]:
            size = 0
            async for chunk in response.aiter_bytes():
                if not ended:
                    silence.reschedule(loop.time() + stall)
                if (size := size + len(chunk)) > MAX_REPLY_BYTES:
                    raise _endless(url, f"a reply of over {MAX_REPLY_BYTES >> 20} MB")
                yield chunk

        try:
            async with asyncio.timeout(None) as silence, aclosing(chunks()) as body:
                # The content decides, since servers mislabel it and ignore `stream` either way.
                start = await _first_bytes(body)
                if not start.startswith(_EVENT_STARTS):
                    return self._plain_body(b"".join([start, *[chunk async for chunk in body]]))
                runaway = _RunawayWatch(url)
                async for event in _events(start, body):
                    # Some servers leave out the blank line between events.
                    is_several = "\n" in event.data and parse_json(event.data.encode()) is None
                    for data in event.data.split("\n") if is_several else [event.data]:
                        if data.strip() == "[DONE]":
                            ended = True
                            silence.reschedule(loop.time() + _DRAIN_SECONDS)
                        elif data.strip():
                            runaway.add(assembler.add(_event_body(event.event, data)))
        except TimeoutError:
            if not ended:
                remedy = "If the server is only slow, set RUNNER_MODEL_STALL to more seconds."
                message = f"The reply from {url} stalled for {stall:g} s."
                raise TransientError(message, remedy, stalled=True) from None
        except httpx2.TransportError:
            if not ended:
                raise
        if whole := assembler.result(ended=ended):
            return whole
        raise TransientError(f"The stream from {url} ended before the reply was complete.")

    def _plain_body(self, data: bytes) -> Json:
        body = parse_json(data)
        if _is_error(body[0] if isinstance(body, list) and body else body):
            raise Refusal(200, body)
        if isinstance(body, dict):
            return body
        what = "something other than a JSON object" if data else "an empty body"
        if data.lstrip().startswith(b"<"):
            what = f'an HTML page ("{self._endpoint.safe(_page_text(data), 100)}")'
        raise TransientError(f"{self._endpoint.url} answered with {what}.", CHECK_URL)

    def _refusal(self, response: httpx2.Response) -> Exception:
        if 300 <= response.status_code < 400:
            target = self._endpoint.safe(public_url(response.headers.get("location", "elsewhere")))
            return ModelError(
                f"{self._endpoint.url} redirects to {target}. Redirects are not followed, so that "
                "the key and the prompt stay with the server you named. Put the new address in "
                "--base-url if you trust it."
            )
        body = parse_json(response.content) or _page_text(response.content)
        return Refusal(response.status_code, body, _retry_after(response.headers))

    def _broken(self, error: BaseException) -> Exception:
        url = self._endpoint.url
        causes = [error]
        while cause := causes[-1].__cause__ or causes[-1].__context__:
            causes.append(cause)
        reason = next((str(cause) for cause in reversed(causes) if str(cause)), "")
        if any(isinstance(cause, ConnectionRefusedError) for cause in causes):
            reason = "connection refused"
        elif any(isinstance(cause, httpx2.TimeoutException) for cause in causes):
            reason = "timed out"
        reason = self._endpoint.safe(reason).rstrip(".")
        if any(isinstance(cause, ssl.SSLCertVerificationError) for cause in causes):
            remedy = "If it uses your own authority, name that certificate in SSL_CERT_FILE."
            return ModelError(f"The certificate of {url} is not trusted: {reason}. {remedy}")
        no_route = (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.ProxyError)
        if any(isinstance(cause, no_route) for cause in causes):
            remedy = unreachable_remedy(self._endpoint)
            return TransientError(f"Cannot connect to {url}: {reason}.", remedy, unreachable=True)
        return TransientError(f"The connection to {url} broke: {reason}.")


def _http_client(endpoint: Endpoint) -> httpx2.AsyncClient:
    local = endpoint.is_loopback
    # Plain HTTP needs no certificates, and loading them is slow.
    verify = endpoint.url.startswith("https:") or ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    limits = httpx2.Limits(max_connections=None, max_keepalive_connections=256)
    try:
        httpx2.URL(endpoint.url)
        return httpx2.AsyncClient(
            verify=verify,
            limits=limits,
            # With a transport of its own, the client ignores the proxy variables.
            transport=httpx2.AsyncHTTPTransport(verify=verify, limits=limits) if local else None,
            timeout=httpx2.Timeout(
                None if local else _REMOTE_SILENCE_SECONDS, connect=_CONNECT_SECONDS
            ),
            follow_redirects=False,
        )
    except (ImportError, OSError, ValueError, httpx2.InvalidURL) as error:
        reason = endpoint.safe(re.sub(r"//\S*@", "//", str(error)))
        raise SetupError(
            f"Cannot set up a connection to {endpoint.url}: {reason}. Check the URL, and the "
            "variables HTTP_PROXY, HTTPS_PROXY, ALL_PROXY and SSL_CERT_FILE."
        ) from None


class _RunawayWatch:
    """Stops a stream that will not end by itself."""

    def __init__(self, url: str) -> None:
        self._url = url
        self._size = 0
        self._tail = ""

    def add(self, text: str) -> None:
        self._size += len(text)
        if self._size > MAX_STREAMED_CHARS:
            raise _endless(self._url, f"over {MAX_STREAMED_CHARS:,} characters without an end")
        self._tail += text
        if len(self._tail) >= MAX_REPEATED_CHARS + _LONGEST_REPEAT:
            tail = self._tail = self._tail[-MAX_REPEATED_CHARS:]
            if tail.find(tail[:-_LONGEST_REPEAT], 1) > 0:
                raise _endless(self._url, f"the same text for {MAX_REPEATED_CHARS:,} characters")


def _endless(url: str, what: str) -> ModelError:
    return ModelError(
        f"{url} sent {what}, so the reply was stopped and not used. Set sampling.max_tokens in "
        "the goal, or choose another model."
    )


async def _first_bytes(body: AsyncIterator[bytes]) -> bytes:
    """Enough of a body to tell its kind, without what only kept the connection alive."""
    start = b""
    async for chunk in body:
        start = _KEEP_ALIVE.sub(b"", start + chunk, count=1)
        if start.startswith(b":"):
            start = b":"
        elif len(start) >= max(map(len, _EVENT_STARTS)):
            break
    return start


def _events(start: bytes, rest: AsyncIterator[bytes]) -> httpx2.EventSource:
    """`openai.AsyncStream` would not do: it cannot tell [DONE] from a stream that was cut."""

    async def mended() -> AsyncIterator[bytes]:
        chunk: bytes | None = start
        before = b"\n"
        while chunk is not None:
            # llama.cpp has sent errors in a field of its own, which a standard reader skips.
            yield (before + chunk).replace(b"\nerror:", b"\nevent: error\ndata:")[1:]
            before, chunk = chunk[-1:] or before, await anext(rest, None)
        yield b"\n\n"

    labelled = httpx2.Response(
        200,
        headers={"Content-Type": "text/event-stream"},
        content=mended(),
        request=httpx2.Request("POST", ""),
    )
    return httpx2.EventSource(labelled, max_event_size=None)


def _event_body(kind: str, data: str) -> Json:
    body = parse_json(data.encode())
    if kind == "error" or _is_error(body):
        raise Refusal(200, body or data)
    if not isinstance(body, dict):  # skipping it could drop words from the middle of a file
        raise TransientError("The server's stream held an event that is not a JSON object.")
    return body


def _is_error(body: Any) -> bool:
    fields = as_dict(body)
    return bool(fields.get("error")) or "error" in (fields.get("type"), fields.get("object"))


def _page_text(data: bytes) -> str:
    page = data[:20_000].decode(errors="replace")
    title = re.search(r"<title>([^<]*)", page, re.IGNORECASE)
    return title[1] if title else re.sub(r"<[^<>]*>", " ", page)


def _retry_after(headers: httpx2.Headers) -> float | None:
    text = headers.get("retry-after", "")
    try:
        if date := parsedate_tz(text):
            seconds = mktime_tz(date) - time.time()
        else:
            seconds = float(text) if text else float(headers.get("retry-after-ms", "")) / 1000
    except (ValueError, OverflowError):
        return None
    return seconds if 0 < seconds < math.inf else None
