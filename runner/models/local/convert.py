"""Turns a safetensors checkpoint into a GGUF file of 8-bit or 4-bit weights, without PyTorch."""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import gguf
import ml_dtypes  # noqa: F401  Importing it teaches numpy the checkpoint's bfloat16.
import numpy as np
from numpy.typing import NDArray
from safetensors import safe_open

Checkpoint = Mapping[str, Path]
Weights = NDArray[np.float32]
Quant = gguf.GGMLQuantizationType

# This tensor is also the output layer, where rounding changes the chosen token most.
EMBEDDING_TYPE = Quant.Q8_0
# The other added tokens, such as <filename>, occur in ordinary text and must survive a copy.
CONTROL_TOKEN = re.compile(r"<\|(?!tool_call)\w+\|>")
MARKUP_TOKENS = ("<think>", "</think>", "<tool_call>", "</tool_call>", "<|tool_call|>")
PRE_TOKENIZERS = {"llama": "smollm", "smollm3": "smaug-bpe", "granite": "refact"}


def convert(
    checkpoint: Checkpoint,
    target: Path,
    progress: Callable[[int, int], None],
    quant: str = "Q8_0",
) -> None:
    """Write `target` from the files in `checkpoint`, reporting (tensors done, tensors in all)."""
    config = json.loads(checkpoint["config.json"].read_bytes())
    writer = gguf.GGUFWriter(target, config.setdefault("model_type", "llama"))
    try:
        writer.add_file_type(gguf.LlamaFileType[f"MOSTLY_{quant}"])
        _describe_network(writer, config)
        _describe_tokenizer(writer, checkpoint, config)
        for name, weights in _tensors(checkpoint, config, progress):
            if weights.ndim == 1:
                writer.add_tensor(name, weights)
                continue
            kind = EMBEDDING_TYPE if name == "token_embd.weight" else getattr(Quant, quant)
            writer.add_tensor(name, gguf.quants.quantize(weights, kind), raw_dtype=kind)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
    finally:
        writer.close()


def _describe_network(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
    writer.add_vocab_size(config["vocab_size"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_rope_dimension_count(config["hidden_size"] // config["num_attention_heads"])
    if config["model_type"] == "granite":
        writer.add_attention_scale(config["attention_multiplier"])
        writer.add_embedding_scale(config["embedding_multiplier"])
        writer.add_residual_scale(config["residual_multiplier"])
        writer.add_logit_scale(config["logits_scaling"])


def _describe_tokenizer(
    writer: gguf.GGUFWriter, checkpoint: Checkpoint, config: dict[str, Any]
) -> None:
    tokenizer = json.loads(checkpoint["tokenizer.json"].read_bytes())
    added = {token["content"]: token["id"] for token in tokenizer.get("added_tokens", ())}
    vocabulary = tokenizer["model"]["vocab"] | added
    tokens = sorted(vocabulary, key=vocabulary.get)
    kinds = {token: gguf.TokenType.USER_DEFINED for token in MARKUP_TOKENS if token in added}
    kinds |= {token: gguf.TokenType.CONTROL for token in tokens if CONTROL_TOKEN.fullmatch(token)}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(PRE_TOKENIZERS[config["model_type"]])
    writer.add_token_list(tokens)
    writer.add_token_types([kinds.get(token, gguf.TokenType.NORMAL) for token in tokens])
    merges = tokenizer["model"]["merges"]
    writer.add_token_merges([pair if isinstance(pair, str) else " ".join(pair) for pair in merges])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)


def _tensors(
    checkpoint: Checkpoint, config: dict[str, Any], progress: Callable[[int, int], None]
) -> Iterator[tuple[str, Weights]]:
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    files = [path for name, path in checkpoint.items() if name.endswith(".safetensors")]
    shards: list[Any] = [safe_open(path, framework="numpy") for path in files]
    tensors = [(shard, key) for shard in shards for key in shard.keys()]  # noqa: SIM118 (no dict)
    for done, (shard, key) in enumerate(tensors, 1):
        weights = shard.get_tensor(key).astype(np.float32)
        if key.endswith("q_proj.weight"):
            weights = _interleave_halves(weights, config["num_attention_heads"])
        elif key.endswith("k_proj.weight"):
            weights = _interleave_halves(weights, config["num_key_value_heads"])
        yield f"{names[key.removesuffix('.weight')]}.weight", weights
        progress(done, len(tensors))


def _interleave_halves(weights: Weights, heads: int) -> Weights:
    """Transformers rotates the two halves of each head; llama.cpp rotates neighbouring rows."""
    return weights.reshape(heads, 2, -1, weights.shape[1]).swapaxes(1, 2).reshape(weights.shape)
