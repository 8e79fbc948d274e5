import pytest

from runner import SetupError
from runner.config import Config, load_config


@pytest.fixture
def config_file(tmp_path, monkeypatch):
    monkeypatch.setenv("RUNNER_CONFIG", str(tmp_path / "config.yaml"))
    return tmp_path / "config.yaml"


def test_no_config_file_means_defaults(tmp_path, monkeypatch):
    monkeypatch.delenv("RUNNER_CONFIG", raising=False)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    assert load_config() == Config()


def test_a_named_config_file_must_exist_but_may_be_empty(config_file):
    with pytest.raises(SetupError, match="unset RUNNER_CONFIG"):
        load_config()
    config_file.touch()
    assert load_config() == Config()


def test_settings_are_read_as_typed(config_file):
    config_file.write_text(
        "model: ollama:qwen3:4b\nruns_dir: runs\npreferences: [Be brief., Пиши по-русски.]\n"
        "limits: {steps: 5}\nprices: {m: {input: 1, output: 2.5}}\nsettings: {code: 007}\n",
        encoding="utf-16",
    )
    config = load_config()
    assert (config.model, config.runs_dir) == ("ollama:qwen3:4b", config_file.parent / "runs")
    assert config.preferences == "Be brief.\nПиши по-русски."
    assert (config.limits.steps, config.prices["m"].output) == (5, 2.5)
    assert config.settings == {"code": "007"}


def test_coaching_and_headers_are_read(config_file):
    config_file.write_text("coaching: false\nheaders: {X-Team: 007}")
    assert (load_config().coaching, load_config().headers) == (False, {"X-Team": "007"})


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("preference: x", 'Did you mean "preferences"'),
        ("api_key: sk-secret", "api_key_env"),
        ("api_key_env: sk-secret", "not the key itself"),
        ("prices: {m: {input: 1}}", '"output" is missing'),
        ("coaching: often", "must be auto, true or false"),
        ('headers: {X-Key: "sk-secret\\nHost: x"}', "one line of ASCII"),
        ("headers: {X Key: sk-secret}", "one word"),
        ("runs_dir: [a]", "must be a path"),
    ],
)
def test_a_fault_is_told_with_its_line_and_no_key(config_file, text, said):
    config_file.write_text(f"model: local\n{text}")
    with pytest.raises(SetupError, match=rf"config\.yaml:2: .*{said}") as caught:
        load_config()
    assert "sk-secret" not in str(caught.value)
