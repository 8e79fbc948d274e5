"""Fetching and converting, against a hub on loopback that holds a miniature checkpoint."""

import hashlib
import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import gguf
import numpy as np
import pytest
import safetensors.numpy

from runner.errors import SetupError
from runner.models.local import weights
from runner.models.local.server import server_settings, usable_cores
from runner.models.local.weights import PRESETS, find_weights, require_space

CONFIG = {
    "vocab_size": 2,
    "max_position_embeddings": 64,
    "hidden_size": 32,
    "intermediate_size": 32,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "num_key_value_heads": 2,
    "rms_norm_eps": 1e-5,
    "rope_theta": 1e4,
    "bos_token_id": 0,
    "eos_token_id": 0,
}
TOKENIZER = {"model": {"vocab": {"<|im_end|>": 0, "<filename>": 1}, "merges": ["a b"]}}
SMOL, QWEN = (f"/{repo}/resolve/{commit}" for repo, commit, _ in (weights.SMOLLM2, weights.QWEN3))
QWEN += f"/{PRESETS['qwen3-4b'].gguf}"
FIND = """
import sys
from runner.errors import SetupError
from runner.models.local.weights import find_weights
try:
    print(find_weights(sys.argv[1]).name)
except SetupError as error:
    sys.exit(str(error))
"""


class Hub(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.server.requests += 1
        body = self.server.files.get(self.path)
        self.send_response(404 if body is None else 200)
        if body is None:
            self.send_header("X-Error-Code", "RevisionNotFound")
        self.send_header("Content-Length", str(len(body or b"")))
        self.send_header("ETag", hashlib.sha256(body or b"").hexdigest())
        self.send_header("X-Repo-Commit", self.path.split("/")[4].replace("main", "a" * 40))
        self.end_headers()

    def do_GET(self):
        if self.path in self.server.refused:
            self.send_error(403)
            return
        self.do_HEAD()
        self.wfile.write(self.server.files.get(self.path, b""))

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(tmp_path):
    server = ThreadingHTTPServer(("127.0.0.1", 0), Hub)
    tensors = {"model.embed_tokens.weight": np.ones((2, 32), np.float32)}
    server.requests, server.refused = 0, set()
    server.files = {
        f"{SMOL}/config.json": json.dumps(CONFIG).encode(),
        f"{SMOL}/tokenizer.json": json.dumps(TOKENIZER).encode(),
        f"{SMOL}/model.safetensors": safetensors.numpy.save(tensors),
    }
    env = {
        "HOME": str(tmp_path),
        "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
        "RUNNER_CACHE_DIR": str(tmp_path / "cache"),
    }
    server.find = lambda spec="smollm2": subprocess.run(
        [sys.executable, "-c", FIND, spec], env=env, capture_output=True, text=True
    )
    threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()


@pytest.mark.slow
def test_a_preset_is_fetched_aloud_then_needs_no_hub(hub, tmp_path):
    first = hub.find()
    assert first.stdout == "smollm2\n"
    assert "model.safetensors (0 MB): 100%" in first.stderr
    assert "\r" not in first.stderr
    types = gguf.GGUFReader(tmp_path / "cache/models/smollm2-q8_0.gguf").fields
    assert types["tokenizer.ggml.token_type"].contents() == [3, 1]  # <filename> stays text.
    hub.requests = 0
    second = hub.find()
    assert (second.stdout, second.stderr, hub.requests) == ("smollm2\n", "", 0)


def test_a_preset_that_is_already_gguf_is_only_downloaded(hub):
    hub.files[QWEN] = b"GGUF"
    assert hub.find("qwen3-4b").stdout == "qwen3-4b\n"


def test_a_pin_that_the_hub_does_not_know_is_named_with_a_way_on(hub):
    error = hub.find("qwen3-4b").stderr
    assert f"at commit {weights.QWEN3.commit[:12]}, to which this preset is pinned" in error
    assert "--model local:FILE.gguf" in error
    assert "Traceback" not in error and "connection" not in error


@pytest.mark.slow
def test_the_default_comes_in_shards_with_added_tokens(hub, tmp_path):
    preset = PRESETS[weights.DEFAULT_PRESET]
    added = [{"id": 2, "content": "<|im_start|>"}, {"id": 3, "content": "<think>"}]
    contents = [
        json.dumps(CONFIG | {"model_type": "smollm3"}).encode(),
        json.dumps(TOKENIZER | {"added_tokens": added}).encode(),
        safetensors.numpy.save({"model.embed_tokens.weight": np.ones((4, 32), np.float32)}),
        safetensors.numpy.save({"model.norm.weight": np.ones(32, np.float32)}),
    ]
    for name, content in zip(preset.checkpoint_files, contents, strict=True):
        hub.files[f"/{preset.source.repo}/resolve/{preset.source.commit}/{name}"] = content
    assert hub.find("").stdout == f"{weights.DEFAULT_PRESET}\n"
    model = gguf.GGUFReader(next((tmp_path / "cache/models").glob("*.gguf")))
    assert [tensor.name for tensor in model.tensors] == ["token_embd.weight", "output_norm.weight"]
    assert model.fields["tokenizer.ggml.token_type"].contents() == [3, 1, 3, 4]


def test_a_download_from_before_the_pin_is_still_used(hub, tmp_path):
    cache = tmp_path / ".cache/huggingface/hub/models--Qwen--Qwen3-4B-GGUF"
    for name, text in {"refs/main": "abc", f"snapshots/abc/{QWEN.split('/')[-1]}": "GGUF"}.items():
        (cache / name).parent.mkdir(parents=True)
        (cache / name).write_text(text)
    assert (hub.find("qwen3-4b").stdout, hub.requests) == ("qwen3-4b\n", 0)


@pytest.mark.parametrize(
    ("name", "file_gb"),
    [("smollm3", 3.3), ("smollm3-q4", 1.9), ("granite", 2.7), ("qwen3-4b", 2.5), ("smollm2", 1.8)],
)
def test_a_full_prompt_cache_fits_the_stated_memory(name, file_gb, tmp_path, monkeypatch):
    with (tmp_path / "model.gguf").open("wb") as file:
        file.truncate(int(file_gb * 1e9))
    monkeypatch.setattr(weights, "_ready", lambda _: tmp_path / "model.gguf")
    cache_gb = server_settings(find_weights(name), 8192, 1)["cache_ram_mib"] * 2**20 / 1e9
    window_gb = 8192 * PRESETS[name].source.token_bytes / 1e9
    assert 0.5 < cache_gb < PRESETS[name].memory_gb - file_gb - window_gb


def test_too_little_memory_names_the_presets_that_fit(tmp_path):
    (tmp_path / "sys/fs/cgroup").mkdir(parents=True)
    (tmp_path / "sys/fs/cgroup/memory.max").write_text("3600000000\n")
    with pytest.raises(SetupError, match=r"has 3\.6 GB, so nothing was downloaded.*smollm2-q4"):
        weights.require_memory("smollm3", tmp_path)


def test_a_missing_libgomp_is_named_before_any_download(monkeypatch):
    def missing(name):
        raise OSError(name)

    monkeypatch.setattr(weights.ctypes, "CDLL", missing)
    with pytest.raises(SetupError, match="apt install libgomp1"):
        find_weights("smollm3")


@pytest.mark.slow
def test_broken_download_and_conversion_start_again(hub, tmp_path):
    hub.refused.add(f"{SMOL}/model.safetensors")
    assert "broke off: HTTP 403" in hub.find().stderr
    hub.refused.clear()
    partial = tmp_path / "cache/models/smollm2-q8_0.partial"
    partial.write_bytes(b"GGUF, cut off")
    assert hub.find().stdout == "smollm2\n"
    assert not partial.exists()


@pytest.mark.slow
def test_damaged_checkpoint_leaves_no_model(hub, tmp_path):
    hub.files[f"{SMOL}/model.safetensors"] = b"<html>Sign in</html>"
    assert "the download is damaged" in hub.find().stderr
    assert not list((tmp_path / "cache/models").glob("*.gguf"))


def test_unreachable_hub_says_what_to_do(hub):
    hub.shutdown()
    hub.server_close()
    error = hub.find().stderr
    assert "--model local:FILE.gguf" in error
    assert "Traceback" not in error


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("smolm2", 'Did you mean "smollm2"'),
        ("missing.gguf", "no readable file"),
        ("page.gguf", "not a GGUF model"),
    ],
)
def test_bad_spec_is_explained(spec, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "page.gguf").write_text("<html>")
    with pytest.raises(SetupError, match=message):
        find_weights(spec)


def test_missing_extra_gives_the_install_line(monkeypatch):
    monkeypatch.setattr(weights, "EXTRA_MODULES", ("a_module_that_is_not_installed",))
    with pytest.raises(SetupError, match=r'pip install "\.\[local\]"'):
        find_weights("")


def test_full_disk_is_refused_before_any_writing(tmp_path):
    with pytest.raises(SetupError, match="Make room, or set HF_HOME"):
        require_space(tmp_path, 10**18, "HF_HOME")


@pytest.mark.skipif(not hasattr(os, "sched_getaffinity"), reason="Linux only")
def test_threads_follow_a_container_quota(tmp_path):
    (tmp_path / "fs/cgroup").mkdir(parents=True)
    (tmp_path / "fs/cgroup/cpu.max").write_text("50000 100000\n")
    assert usable_cores(tmp_path) == 1


def test_any_file_of_the_hub_is_fetched_with_all_its_parts_and_then_needs_no_hub(hub, tmp_path):
    names = [f"q4/m-0000{n}-of-00002.gguf" for n in (1, 2)]
    for revision in ("main", "a" * 40):
        hub.files |= {f"/me/tiny/resolve/{revision}/{n}": b"GGUF" + n.encode() for n in names}
    spec = f"hf:me/tiny/{names[0]}"
    assert hub.find(spec).stdout == f"{spec}\n"
    assert len(list(tmp_path.rglob("m-*.gguf"))) == 2
    hub.requests = 0
    assert (hub.find(spec).stdout, hub.requests) == (f"{spec}\n", 0)
    assert "does not serve other.gguf of me/tiny" in hub.find("hf:me/tiny/other.gguf").stderr


@pytest.mark.parametrize(
    "path", ["a/b", "a/b/c.bin", "../b/c.gguf", "a/b/../c.gguf", "a/b//c.gguf", r"a/b/..\c.gguf"]
)
def test_a_hub_path_that_is_malformed_or_leaves_the_cache_is_refused(path):
    with pytest.raises(SetupError, match="names no file on the hub"):
        weights.checked_spec(f"hf:{path}")
