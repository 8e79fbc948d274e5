"""The providers that `--model PROVIDER:NAME` knows, and how each differs."""

from dataclasses import dataclass

from runner.models.interface import SchemaStyle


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
OLLAMA = Provider("ollama", "http://127.0.0.1:11434/v1", schema_style="grammar")

PRESETS = {each.name: each for each in (OPENAI, ANTHROPIC, GEMINI, DEEPSEEK, OPENROUTER, OLLAMA)}

AZURE = Provider("azure")
"""A bare name at one of Azure's hosts, which take only strict schemas."""
EMBEDDED = Provider("local", schema_style="grammar")
GENERIC = Provider("generic", schema_style="grammar")
"""Whatever serves a bare name: llama.cpp, vLLM, a gateway."""
