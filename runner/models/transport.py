"""One HTTP exchange through the `openai` client: raw JSON out, raw JSON or events back."""

import asyncio
import math
import re
import ssl
import time
from collections.abc import AsyncIterator
from email.utils import mktime_tz, parsedate_tz
from typing import Any, Protocol

import httpx2
import openai

from runner.errors import SetupError
from runner.models.bodies import BodyEncoder
from runner.models.choice import public_url
from runner.models.endpoint import Endpoint
from runner.models.failures import CHECK_URL, Passing, Refusal, unreachable_remedy
from runner.models.interface import ModelError
from runner.models.providers import OPENAI
from runner.models.shapes import Json, as_dict, parse_json

MAX_REPLY_BYTES = 64 * 2**20
_CONNECT_SECONDS = 5
_REMOTE_SILENCE_SECONDS = 600  # a route can die without a word; a slow local server is only slow
_PROBE_SECONDS = 3
_DRAIN_SECONDS = 0.2  # reading past [DONE] to the body's end lets the connection be used again
_EVENT_STARTS = (b"data:", b"event:", b"id:", b"retry:", b"error:")


class Assembler(Protocol):
    """Builds from a stream's events the body that an unstreamed call would have given."""

    def add(self, event: Json) -> None: ...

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
        self._bodies = BodyEncoder()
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
        self._headers: dict[str, str | openai.Omit] = {
            "Authorization": endpoint.authorization or openai.omit,
            "Content-Type": "application/json",
        }

    async def close(self) -> None:
        await self._client.close()

    async def post(self, path: str, body: Json, assembler: Assembler, stall: float) -> Json:
        """The reply's body, whether it came whole or streamed. Raises `Refusal` or `Passing`."""
        try:
            response = await self._client.post(
                self._endpoint.url + path,  # spares the SDK a join, which parses it twice
                cast_to=httpx2.Response,
                content=self._bodies.encode(body),
                options={"headers": self._headers},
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

    async def llama_cpp_properties(self) -> Json:
        """What llama.cpp's server says of itself; empty for any other server."""
        endpoint = self._endpoint
        headers = {"Authorization": endpoint.authorization} if endpoint.authorization else {}
        try:
            async with asyncio.timeout(_PROBE_SECONDS):
                url = endpoint.url.removesuffix("/v1") + "/props"
                response = await self._http.get(url, headers=headers)
        except (httpx2.HTTPError, OSError):
            return {}
        return as_dict(parse_json(response.content))

    async def _read(self, response: httpx2.Response, assembler: Assembler, stall: float) -> Json:
        url = self._endpoint.url
        plain: list[bytes] = []
        streamed = ended = False
        try:
            async with asyncio.timeout(None) as silence:
                # The content decides, since servers mislabel it and ignore `stream` either way.
                async for line in self._lines(response, silence, stall):
                    if line.startswith(_EVENT_STARTS):
                        streamed = True
                        ended = _take_event(line, assembler) or ended
                    elif line.strip() and not line.startswith(b":"):
                        plain.append(line)
                    if ended:
                        silence.reschedule(asyncio.get_running_loop().time() + _DRAIN_SECONDS)
        except TimeoutError:
            if not ended:
                remedy = "If the server is only slow, set RUNNER_MODEL_STALL to more seconds."
                message = f"The reply from {url} stalled for {stall:g} s."
                raise Passing(message, remedy, stalled=True) from None
        except httpx2.TransportError:
            if not ended:
                raise
        if not streamed:
            return self._plain_body(b"\n".join(plain))
        if body := assembler.result(ended=ended):
            return body
        raise Passing(f"The stream from {url} ended before the reply was complete.")

    async def _lines(
        self, response: httpx2.Response, silence: asyncio.Timeout, stall: float
    ) -> AsyncIterator[bytes]:
        pending = bytearray()
        size = 0
        async for chunk in response.aiter_bytes():
            silence.reschedule(asyncio.get_running_loop().time() + stall)
            size += len(chunk)
            if size > MAX_REPLY_BYTES:
                raise ModelError(
                    f"{self._endpoint.url} sent a reply of over {MAX_REPLY_BYTES >> 20} MB. "
                    "Set sampling.max_tokens in the goal, and check the base URL."
                )
            complete, newline, rest = chunk.rpartition(b"\n")
            if newline:
                for line in bytes(pending + complete).splitlines():
                    yield line
                pending.clear()
            pending += rest
        for line in bytes(pending).splitlines():
            yield line

    def _plain_body(self, data: bytes) -> Json:
        body = parse_json(data)
        if _is_error(body[0] if isinstance(body, list) and body else body):
            raise Refusal(200, body)
        if isinstance(body, dict):
            return body
        what = "something other than a JSON object" if data else "an empty body"
        if data.lstrip().startswith(b"<"):
            what = f'an HTML page ("{self._endpoint.safe(_page_text(data), 100)}")'
        raise Passing(f"{self._endpoint.url} answered with {what}.", CHECK_URL)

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
            return Passing(f"Cannot connect to {url}: {reason}.", remedy, unreachable=True)
        return Passing(f"The connection to {url} broke: {reason}.")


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


def _take_event(line: bytes, assembler: Assembler) -> bool:
    """Passes on one line of a stream; true if it is the closing [DONE]."""
    field, _, data = line.partition(b":")
    if field not in (b"data", b"error") or not data.strip():
        return False
    if data.strip() == b"[DONE]":
        return True
    event = parse_json(data)
    if field == b"error" or _is_error(event):
        raise Refusal(200, event)
    if not isinstance(event, dict):  # skipping it could drop words from the middle of a file
        raise Passing("The server's stream held an event that is not a JSON object.")
    assembler.add(event)
    return False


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
