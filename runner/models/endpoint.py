"""From what the user typed to where calls go, and with which key."""

import ipaddress
import os
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from urllib.parse import SplitResult, parse_qsl, urlsplit

from runner.errors import SetupError, did_you_mean
from runner.models.choice import (
    AZURE,
    EMBEDDED,
    GENERIC,
    OLLAMA,
    PRESETS,
    ModelChoice,
    Provider,
    basic_credentials,
    checked_headers,
    public_url,
    read_key,
    secret_values,
)
from runner.models.interface import Request

_FORMS = (
    f"Use local, PROVIDER:NAME (one of {', '.join(PRESETS)}), or a bare name with --base-url URL."
)
_OLLAMA_PORT = 11434
_AZURE_HOST = re.compile(r"\.(?:openai|cognitiveservices|services\.ai)\.azure\.(?:com|us|cn)$")


@dataclass(frozen=True)
class Endpoint:
    name: str
    """As the user would type it."""
    model: str
    """As the server knows it."""
    provider: Provider
    url: str
    """Holds no credentials, so it may be shown."""
    key_env: str | None = None
    authorization: str | None = field(default=None, repr=False)
    query: dict[str, str] = field(default_factory=dict, repr=False)
    secrets: tuple[str, ...] = field(default=(), repr=False)
    headers: dict[str, str] = field(default_factory=dict, repr=False)
    prepare: Callable[[Request], None] | None = None
    """Blocking work that must come before each request."""

    @property
    def is_ollama(self) -> bool:
        return self.provider is OLLAMA or urlsplit(self.url).port == _OLLAMA_PORT

    @property
    def is_loopback(self) -> bool:
        return _is_loopback(self.url)

    @property
    def is_providers_own(self) -> bool:
        return _same_origin(self.url, self.provider.base_url)

    def safe(self, text: str, limit: int = 400) -> str:
        """A server's or library's words as one short line, with no secret or control character."""
        for secret in self.secrets:
            text = text.replace(secret, "***")
        line = " ".join("".join(c if c.isprintable() else " " for c in text[: limit * 8]).split())
        return line if len(line) <= limit else line[:limit] + "…"


def embedded_spec(choice: ModelChoice) -> str | None:
    """What follows `local:`, or None if the choice is not the embedded model."""
    if not choice.model:
        return None if choice.base_url else ""
    prefix, _, spec = choice.model.strip().partition(":")
    if prefix != EMBEDDED.name:
        return None
    if choice.base_url:
        raise SetupError(
            f'--model: "{choice.model}" is the embedded model, but a base URL is set too '
            f"({public_url(choice.base_url)}). Name a model of that server with --model, or "
            "remove --base-url and RUNNER_BASE_URL."
        )
    return spec


def resolve(choice: ModelChoice) -> Endpoint:
    """The outside server that a choice names. Makes no call."""
    name = (choice.model or "").strip()
    provider, model = _split_name(name, has_url=bool(choice.base_url))
    ollama_host = os.environ.get("OLLAMA_HOST", "").strip().strip("\"'")
    if provider is OLLAMA and ollama_host and not choice.base_url:
        parts = _parse_url(_ollama_url(ollama_host), "OLLAMA_HOST")
    else:
        parts = _parse_url((choice.base_url or provider.base_url).strip(), "--base-url")
    if provider is GENERIC and _AZURE_HOST.search(parts.hostname or ""):
        provider = AZURE
    headers = checked_headers(choice.headers)
    userinfo, _, host = parts.netloc.rpartition("@")
    url = f"{parts.scheme}://{host}{parts.path.rstrip('/').removesuffix('/chat/completions')}"
    has_own_key = "authorization" in map(str.lower, headers)
    key_env, key = (None, "") if has_own_key else _choose_key(choice, provider, url)
    authorization = f"Bearer {key}" if key else None
    if userinfo and not has_own_key:
        authorization = f"Basic {basic_credentials(userinfo)}"
    query = dict(parse_qsl(parts.query))
    secrets = (*secret_values(choice), *(s for s in (key, *headers.values()) if len(s) > 3))
    return Endpoint(name, model, provider, url, key_env, authorization, query, secrets, headers)


def _ollama_url(setting: str) -> str:
    """OLLAMA_HOST as Ollama reads it: the scheme, the host and the port may each be missing."""
    scheme, has_scheme, rest = setting.rpartition("://")
    host, _, path = rest.partition("/")
    if host.count(":") > 1 and not re.search(r"[\[@]", host):
        host = f"[{host}]"
    if not has_scheme and not re.search(r":\w*$", host):
        host += f":{_OLLAMA_PORT}"
    # The server is told to listen on every address, and this machine is one of them.
    host = re.sub(r"^(?:0\.0\.0\.0|\[::\])?(?=:|$)", "127.0.0.1", host)
    return f"{scheme or 'http'}://{host}/{path}".rstrip("/").removesuffix("/v1") + "/v1"


def _split_name(name: str, *, has_url: bool) -> tuple[Provider, str]:
    if not name:
        raise SetupError("--base-url needs the name of a model on that server: add --model NAME.")
    prefix, colon, model = name.partition(":")
    provider = PRESETS.get(prefix.lower())
    if provider and model.strip():
        return provider, model.strip()
    if provider and (colon or not has_url):
        raise SetupError(f'--model: "{name}" names no model. Write {provider.name}:NAME.')
    if has_url:
        return GENERIC, name  # the colon of llama3:8b is part of the name
    suggestion = did_you_mean(prefix, [*PRESETS, EMBEDDED.name])
    if colon:
        raise SetupError(f'--model: unknown provider "{prefix}".{suggestion} {_FORMS}')
    if name.lower().endswith(".gguf"):
        suggestion = f' Did you mean "local:{name}"?'
    raise SetupError(f'--model: "{name}" does not say where the model is.{suggestion} {_FORMS}')


def _parse_url(url: str, source: str) -> SplitResult:
    try:
        parts = urlsplit(url)
        (parts.hostname or "").encode("idna")
        well_formed = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        # An "@" past the host is a password with a "/" in it, which would be shown as the path.
        if well_formed and url.isprintable() and " " not in url and not _split_password(parts):
            return parts
    except ValueError:
        pass
    raise SetupError(
        f"{source}: {public_url(url)!r} is not a usable URL. Write it like "
        "http://127.0.0.1:8080/v1, with any password percent-encoded."
    )


def _split_password(parts: SplitResult) -> bool:
    return bool(re.search("[^/]@", parts.path + parts.fragment))


def _choose_key(choice: ModelChoice, provider: Provider, url: str) -> tuple[str | None, str]:
    """The variable that may supply this server's key, and its value."""
    if variable := choice.api_key_env:
        if not read_key(variable) and not re.fullmatch("[A-Z_][A-Z0-9_]*", variable):
            raise SetupError(  # probably the key itself, so it is not repeated
                "--api-key-env: no such environment variable. Give the name of the variable "
                "that holds the key, such as MY_API_KEY, not the key itself."
            )
        required = True
    else:
        required = _same_origin(url, provider.base_url)
        variable = provider.key_env if required or _is_loopback(url) else None
    key = read_key(variable)
    if variable and required and not key:
        raise SetupError(
            f"{choice.model} needs an API key, and {variable} is not set. "
            f"Set it (export {variable}=...), or use --model local, which needs none."
        )
    if not (key.isascii() and key.isprintable()):
        raise SetupError(f"{variable} holds characters that no API key has. Copy the key again.")
    return variable, key


def _same_origin(url: str, other: str) -> bool:
    return urlsplit(url.lower())[:2] == urlsplit(other)[:2]


def _is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host == "localhost"
    return address.is_loopback or address.is_unspecified  # servers print 0.0.0.0 as their address
