import pytest

from runner.models.choice import is_small

SMALL = "local local:granite ollama:llama3.2:3b Qwen3-4B SmolLM2-1.7B gemma-3n-e4b smollm:135m"
SMALL += " gemma2:9b-instruct-q4_K_M Qwen2.5-7B-Instruct-1M stablelm-2-1_6b llama_3_8b"
LARGE = "llama3.3:70b qwen3:30b-a3b mixtral:8x7b gpt-oss:20b openai:gpt-4o-mini phi-4 minimax-m2"
LARGE += " qwen-turbo-1m Qwen1.5-MoE-A2.7B Llama-70B-4bit SOLAR-10.7B localai/big"


@pytest.mark.parametrize("name", [None, *SMALL.split(), *LARGE.split()])
def test_size_is_read_from_the_name(name):
    assert is_small(name) == (name not in LARGE.split())
