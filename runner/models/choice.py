"""From what the user typed to where calls go, and with which key. It is quick to import."""

import ipaddress
import os
import re
from base64 import b64encode
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from urllib.parse import SplitResult, parse_qsl, unquote, urlsplit

from runner.errors import SetupError, did_you_mean
from runner.models.interface import Request, SchemaStyle

# Masking a placeholder key such as "ollama" or "EMPTY" would garble ordinary text.
_SHORTEST_SECRET = 8
_USERINFO = re.compile(r"^(?:[^/:@]*://)?(.*)@", re.DOTALL)
_QUERY_SECRET = re.compile(r"[?&][^=&]*(?:key|token|secret|sig|pass|code)[^=&]*=([^&#]+)", re.I)
_SIZE = re.compile(r"(?<![a-z\d.])(\d+x|a|e)?(\d+(?:[._]\d+)?)([bm])(?![a-z\d])")
_SMALL_BILLIONS = 9
_SEES_IMAGES = re.compile(
    r"gpt-(?:4o|4\.[1-9]|4-turbo|[5-9])|\bo[134]\b(?!-mini)|o4-mini|claude|gemini|vision|llava"
    r"|(?<![a-z])vlm?(?![a-z])|internvl|smolvlm|pixtral|llama-?4|gemma-?[34](?!.*\b(?:1b|270m))"
    r"|minicpm-?v|moondream"
)
_OLLAMA_PORT = 11434
_AZURE_HOST = re.compile(r"\.(?:openai|cognitiveservices|services\.ai)\.azure\.(?:com|us|cn)$")
_MANAGED_HEADERS = ("host", "content-length", "content-type", "transfer-encoding", "connection")


@dataclass(frozen=True)
class Provider:
    name: str
    base_url: str = ""
    key_env: str | None = None
    schema_style: SchemaStyle = "strict"
    binds_replies: bool = True
    """Whether a JSON Schema in `response_format` is enforced."""
    prices_id: str | None = None
    """Its id in genai-prices."""
    host_env: str | None = None
    """For a server that the user runs, the variable that holds its address."""


OPENAI = Provider("openai", "https://api.openai.com/v1", "OPENAI_API_KEY", prices_id="openai")
ANTHROPIC = Provider(
    "anthropic",
    "https://api.anthropic.com/v1",
    "ANTHROPIC_API_KEY",
    binds_replies=False,
    prices_id="anthropic",
)
GEMINI = Provider(
    "gemini",
    "https://generativelanguage.googleapis.com/v1beta/openai",
    "GEMINI_API_KEY",
    prices_id="google",
)
DEEPSEEK = Provider(
    "deepseek",
    "https://api.deepseek.com/v1",
    "DEEPSEEK_API_KEY",
    binds_replies=False,
    prices_id="deepseek",
)
OPENROUTER = Provider(
    "openrouter", "https://openrouter.ai/api/v1", "OPENROUTER_API_KEY", prices_id="openrouter"
)
OLLAMA = Provider(
    "ollama", "http://127.0.0.1:11434/v1", schema_style="grammar", host_env="OLLAMA_HOST"
)
LMSTUDIO = Provider(
    "lmstudio", "http://127.0.0.1:1234/v1", schema_style="grammar", host_env="LMSTUDIO_HOST"
)

PRESETS = {
    each.name: each for each in (OPENAI, ANTHROPIC, GEMINI, DEEPSEEK, OPENROUTER, OLLAMA, LMSTUDIO)
}

AZURE = Provider("azure")
"""A bare name at one of Azure's hosts, which take only strict schemas."""
EMBEDDED = Provider("local", schema_style="grammar")
GENERIC = Provider("generic", schema_style="grammar")
"""Whatever serves a bare name: llama.cpp, vLLM, a gateway."""

_FORMS = (
    f"Use local, PROVIDER:NAME (one of {', '.join(PRESETS)}), or a bare name with --base-url URL."
)


@dataclass(frozen=True)
class ModelChoice:
    model: str | None = None
    base_url: str | None = None
    api_key_env: str | None = None
    price: tuple[float, float] | None = None
    """Dollars for a million input tokens, and for a million output tokens."""
    context: int | None = None
    parallel: int = 1
    """How many calls the embedded model should serve at once."""
    headers: Mapping[str, str] = field(default_factory=dict, repr=False, hash=False)
    """Sent with every request to an outside server. The values are secrets."""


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
    def is_self_hosted(self) -> bool:
        """Ollama passes the models that are named for its cloud on to that."""
        return bool(self.provider.host_env) and not self.model.endswith("cloud")

    @property
    def is_providers_own(self) -> bool:
        return _same_origin(self.url, self.provider.base_url)

    def safe(self, text: str, limit: int = 400) -> str:
        """A server's or library's words as one short line, with no secret or control character."""
        for secret in self.secrets:
            text = text.replace(secret, "***")
        line = " ".join("".join(c if c.isprintable() else " " for c in text[: limit * 8]).split())
        return line if len(line) <= limit else line[:limit] + "…"


def parse_headers(lines: Iterable[str]) -> dict[str, str]:
    """Headers from lines of the form `Name: value`. Raises `SetupError`."""
    parts = [line.partition(":") for line in lines]
    if not all(colon for _, colon, _ in parts):
        raise SetupError('--header: write each header as "Name: value".')
    return checked_headers({name: value for name, _, value in parts})


def checked_headers(headers: Mapping[str, str]) -> dict[str, str]:
    """The headers, trimmed. An error shows no value, and no name that may be a misplaced value."""
    trimmed = {name.strip(): value.strip() for name, value in headers.items()}
    for name, value in trimmed.items():
        if not re.fullmatch(r"[A-Za-z0-9_.-]+", name):
            raise SetupError("A header's name may hold only letters, digits, and - _ or a dot.")
        if name.lower() in _MANAGED_HEADERS:
            raise SetupError(f"The header {name} is set by the runner. Remove it.")
        if not (value and value.isascii() and value.isprintable()):
            raise SetupError(f"The header {name} needs a value of printable ASCII, on one line.")
    return trimmed


def is_small(name: str | None) -> bool:
    """Whether a model, named as after `--model`, is embedded or has at most 9B parameters."""
    name = (name or "local").lower()
    if name.partition(":")[0] == "local":
        return True
    # An underscore is a decimal point in "1_5b", but not in "llama_3_8b" or "qwen2_7b".
    name = re.sub(r"(?<![-:/][01])_", "-", name)
    sizes = []
    for prefix, number, unit in _SIZE.findall(name):
        if prefix.endswith("x") or prefix == "a":
            return False  # a mixture of experts
        size = float(number.replace("_", "."))
        if unit == "b" or size >= 50:  # "1m" is a window of a million tokens
            sizes.append(size if unit == "b" else size / 1000)
    return bool(sizes) and max(sizes) <= _SMALL_BILLIONS


def named_for_images(name: str) -> bool:
    """Whether a model's name is that of a family which takes images."""
    return bool(_SEES_IMAGES.search(name.lower()))


def hint_for_unused_keys() -> str | None:
    """For a user who chose no model: how to use the server or key that the environment names."""
    if os.environ.get("OPENAI_BASE_URL"):
        key = f" --api-key-env {OPENAI.key_env}" if _read_key(OPENAI.key_env) else ""
        return (
            "OPENAI_BASE_URL is set, but no model was chosen, so the local one runs. To use that "
            f'server, add: --model NAME --base-url "$OPENAI_BASE_URL"{key}'
        )
    for provider in providers_with_keys():
        return (
            f"{provider.key_env} is set, but no model was chosen, so the local one runs. "
            f"To use that key, add: --model {provider.name}:NAME"
        )
    return None


def providers_with_keys() -> list[Provider]:
    return [provider for provider in PRESETS.values() if _read_key(provider.key_env)]


def _read_key(variable: str | None) -> str:
    return os.environ.get(variable, "").strip() if variable else ""


def secret_values(choice: ModelChoice) -> list[str]:
    """What must never be shown or logged, longest first so that masking leaves no remnant."""
    variables = [choice.api_key_env, *(provider.key_env for provider in PRESETS.values())]
    secrets = {_read_key(variable) for variable in variables}
    for value in choice.headers.values():
        secrets.update([value.strip(), *value.split()[-1:]])  # "Bearer TOKEN", and TOKEN alone
    for url in [choice.base_url] if choice.base_url else map(_host_of, PRESETS.values()):
        secrets.update(_QUERY_SECRET.findall(url))
        if userinfo := _USERINFO.match(url):
            secrets.update([userinfo[1] + "@", userinfo[1].split(":", 1)[-1]])
            secrets.add(_basic_credentials(userinfo[1]))
    secrets.update([unquote(secret) for secret in secrets])
    worth_masking = (s for s in secrets if len(s) >= _SHORTEST_SECRET or re.search(":.+@$", s))
    return sorted(worth_masking, key=len, reverse=True)


def _basic_credentials(userinfo: str) -> str:
    """A URL's `user:password` as HTTP Basic authentication sends it."""
    user, _, password = userinfo.partition(":")
    return b64encode(f"{unquote(user)}:{unquote(password)}".encode(errors="replace")).decode()


def public_url(url: str) -> str:
    """The URL without its credentials or query: safe to show and to log, even if malformed."""
    if userinfo := _USERINFO.match(url):
        url = url[: userinfo.start(1)] + url[userinfo.end() :]
    return re.split("[?#]", url)[0]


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
    if provider.host_env and _host_of(provider) and not choice.base_url:
        parts = _parse_url(_host_url(provider), provider.host_env)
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
        authorization = f"Basic {_basic_credentials(userinfo)}"
    query = dict(parse_qsl(parts.query))
    secrets = (*secret_values(choice), *(s for s in (key, *headers.values()) if len(s) > 3))
    return Endpoint(name, model, provider, url, key_env, authorization, query, secrets, headers)


def _host_of(provider: Provider) -> str:
    return _read_key(provider.host_env).strip("\"'")


def _host_url(provider: Provider) -> str:
    """As Ollama reads OLLAMA_HOST: the scheme, the host and the port may each be missing."""
    scheme, has_scheme, rest = _host_of(provider).rpartition("://")
    host, _, path = rest.partition("/")
    if host.count(":") > 1 and not re.search(r"[\[@]", host):
        host = f"[{host}]"
    if not has_scheme and not re.search(r":\w*$", host):
        host += f":{urlsplit(provider.base_url).port}"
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
        if not _read_key(variable) and not re.fullmatch("[A-Z_][A-Z0-9_]*", variable):
            raise SetupError(  # probably the key itself, so it is not repeated
                "--api-key-env: no such environment variable. Give the name of the variable "
                "that holds the key, such as MY_API_KEY, not the key itself."
            )
        required = True
    else:
        required = _same_origin(url, provider.base_url)
        variable = provider.key_env if required or _is_loopback(url) else None
    key = _read_key(variable)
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
