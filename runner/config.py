"""The user's config file: the defaults that flags, the environment and goals override."""

import os
import re
import shlex
from contextlib import suppress
from pathlib import Path

import yaml
from platformdirs import user_config_path, user_state_path
from pydantic import Field

from runner.atomic import replacing
from runner.errors import SetupError
from runner.files.globs import user_path
from runner.goal.diagnostics import explained
from runner.goal.sections import Limits, Price, ProtocolName, Sampling, Section, Switch, Word
from runner.goal.yaml_files import (
    MAX_BYTES,
    NULLS,
    BadYaml,
    as_yaml,
    parse_mapping,
    read_document,
    read_text,
)


class Config(Section):
    model: Word | None = None
    base_url: Word | None = None
    api_key_env: Word | None = None
    protocol: ProtocolName | None = None
    headers: dict[str, str] = Field(default={}, repr=False)
    coaching: Switch | None = None
    cross_check: Switch = "auto"
    runs_dir: Path | None = None
    preferences: str = ""
    limits: Limits = Field(default_factory=Limits)
    sampling: Sampling = Field(default_factory=Sampling)
    prices: dict[str, Price] = Field(default={})
    settings: dict[str, str] = Field(default={})


def config_path() -> Path:
    if named := os.environ.get("RUNNER_CONFIG"):
        return user_path(named)
    return user_config_path("goal-runner", appauthor=False) / "config.yaml"


def load_config() -> Config:
    path = config_path()
    if not os.path.lexists(path):
        if os.environ.get("RUNNER_CONFIG"):
            raise SetupError(f"{path}: no such file. Create it, or unset RUNNER_CONFIG.")
        return Config()
    data, origin = read_document(path, str(path), lambda _, text: None if text in NULLS else text)
    data = {key: value for key, value in data.items() if value is not None}
    match data.get("preferences"):
        case [*lines] if all(isinstance(line, str) for line in lines):
            data["preferences"] = "\n".join(lines)
    if isinstance(folder := data.get("runs_dir"), str):
        data["runs_dir"] = user_path(folder, path.absolute().parent)
    with explained(Config, origin):
        config = Config.model_validate(data)
    if config.api_key_env and not config.api_key_env.isidentifier():
        raise origin.error(
            ("api_key_env",), '"api_key_env" takes the name of a variable, not the key itself.'
        )
    for name, value in config.headers.items():
        # The value may be a key, so no message quotes it.
        if not re.fullmatch(r"[A-Za-z0-9!#$%&'*+.^_`|~-]+", name):
            raise origin.error(("headers", name), "a header's name is one word, such as X-Team.")
        if not re.fullmatch(r"[!-~]([ -~]*[!-~])?", value):
            raise origin.error(
                ("headers", name), f'the header "{name}" must be one line of ASCII text.'
            )
    return config


def store_in_config(values: dict[str, str | None]) -> None:
    """Set these keys, and turn those that are None into comments. All else stays as written."""
    path = Path(os.path.realpath(config_path()))
    is_new = not path.exists()
    old = "" if is_new else read_text(path, str(path), MAX_BYTES, "Shorten it.")
    try:
        new = _edited(old, values)
        before, after = (parse_mapping(text, lambda _, word: word)[0] for text in (old, new))
    except (yaml.YAMLError, BadYaml):
        before = after = {}
    if after != {key: value for key, value in (before | values).items() if value is not None}:
        raise SetupError(
            f"{path}: its layout cannot be kept, so it was not changed. Write one key on each "
            f"line, or edit these keys yourself: {', '.join(values)}."
        )
    if not is_new and b"\r\n" in path.read_bytes():
        new = new.replace("\n", "\r\n")
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path, mode=0o600 if is_new else None) as file:
        file.write(new.encode())


def _edited(text: str, values: dict[str, str | None]) -> str:
    root = yaml.compose(text, Loader=yaml.BaseLoader)
    lines = {key: as_yaml({key: value}).strip() for key, value in values.items()}
    for key, value in reversed(root.value if isinstance(root, yaml.MappingNode) else []):
        if key.value in values:
            start, end, line = key.start_mark.index, value.end_mark.index, lines.pop(key.value)
            if values[key.value] is None:
                line = re.sub(r"(?m)^(?=[^#\n])", "# ", text[start:end])
            text = text[:start] + line + text[end:]
    added = "".join(f"{line}\n" for key, line in lines.items() if values[key] is not None)
    return text + ("\n" if added and text[-1:] not in ("", "\n") else "") + added


def runs_dir_for(flag: Path | None) -> Path:
    if named := flag or os.environ.get("RUNNER_RUNS_DIR"):
        return user_path(named)
    return load_config().runs_dir or Path("workspace")


def state_runs_dir() -> Path:
    return Path(os.path.realpath(user_state_path("goal-runner", appauthor=False) / "runs"))


def runs_dirs(flag: Path | None) -> list[Path]:
    """Where runs may be. `runner do` uses the last. A chosen folder is the only one."""
    is_chosen = flag or os.environ.get("RUNNER_RUNS_DIR") or load_config().runs_dir
    return [runs_dir_for(flag)] if is_chosen else [runs_dir_for(None), state_runs_dir()]


def name_to_type(folder: Path) -> str:
    """What names a run in a command with no --runs-dir: its id where that will do, or its path."""
    with suppress(SetupError):
        if str(folder.parent) in map(os.path.realpath, runs_dirs(None)):
            return shlex.quote(folder.name)
    return shlex.quote(str(folder))


def token_folder() -> Path:
    """Where the OAuth tokens of all servers are kept."""
    return user_config_path("goal-runner", appauthor=False) / "oauth"
