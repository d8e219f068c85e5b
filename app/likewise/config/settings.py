"""Settings: the command line wins over `LIKEWISE_*` variables, and those over the TOML file."""

import json
import os
import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

import platformdirs
from pydantic import AfterValidator, Field, SecretStr, ValidationError, field_validator, model_validator

from likewise.config.connections import VARIABLE, ConnectionSettings, anchor_files, set_from_variable
from likewise.errors import CannotStart, explain
from likewise.limits.caps import Limits
from likewise.options import NAME_PATTERN
from likewise_engine.definition import Model

if TYPE_CHECKING:
    from likewise_engine.model.network import Task
    from likewise_engine.runtime.arrays import Records

_PREFIX = "LIKEWISE_"


Role = Literal["read", "write", "admin"]


def _fits_a_header(key: SecretStr) -> SecretStr:
    text = key.get_secret_value().strip()
    if not (text and text.isascii() and text.isprintable()):
        raise ValueError("it must be printable ASCII, and not blank")
    return SecretStr(text)


def _is_name(name: str) -> str:
    if not re.fullmatch(NAME_PATTERN, name):
        raise ValueError("a name has up to 128 letters, digits, '_', '-' and '.', and no wildcards")
    return name


def _is_web_address(url: SecretStr) -> SecretStr:
    if not re.fullmatch(r"(?i)https?://[^\s/?#]+\S*", url.get_secret_value()):
        raise ValueError("it must be a URL that starts with http:// or https://")
    return url


_Key = Annotated[SecretStr, AfterValidator(_fits_a_header)]
_Name = Annotated[str, AfterValidator(_is_name)]


class ApiKey(Model):
    key: _Key
    role: Role = "read"
    indexes: tuple[_Name, ...] | None = None
    name: _Name | None = None
    """What the log calls it."""

    @model_validator(mode="before")
    @classmethod
    def _known_fields(cls, given: object) -> object:
        """The usual error names the unknown field, which here may be a key."""
        if not isinstance(given, dict) or not given.keys() <= cls.model_fields.keys():
            raise ValueError("each has a `key`, and may have `role`, `indexes` and `name`, but nothing else")
        return given


class Settings(Model):
    host: str = Field("127.0.0.1", min_length=1)
    port: int = Field(8000, ge=0, le=65535)
    data_dir: Path = Field(default_factory=lambda: platformdirs.user_data_path("likewise"))
    cache_dir: Path | None = None
    lookup_weights: Path | None = None
    group_weights: Path | None = None
    database: SecretStr | None = None
    workers: int = Field(1, ge=1, le=64)
    demo: bool = False
    api_key: _Key | None = None
    api_keys: tuple[ApiKey, ...] = ()
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    log_format: Literal["json", "text"] | None = None
    notify_url: Annotated[SecretStr, AfterValidator(_is_web_address)] | None = None
    limits: Limits = Limits()
    connections: dict[str, ConnectionSettings] = Field(default_factory=dict)

    @field_validator("api_keys", mode="before")
    @classmethod
    def _from_json(cls, keys: object) -> object:
        try:
            return json.loads(keys) if isinstance(keys, str) else keys
        except ValueError:
            raise ValueError('in a variable, write it as JSON, such as [{"key": "…", "role": "read"}]') from None

    @model_validator(mode="after")
    def _keys_differ(self) -> Self:
        if len({each.key for each in self.keys}) < len(self.keys):
            raise ValueError("`api_key` and `api_keys` have one key twice. Give each key one role")
        return self

    def weights(self, task: "Task") -> "Records | None":
        """Those in the file that the setting names. The engine is imported only then, since that takes a second."""
        if not (path := self.lookup_weights if task == "lookup" else self.group_weights):
            return None
        from likewise_engine.model.network import load_weights

        return load_weights(task, path)

    @property
    def keys(self) -> tuple[ApiKey, ...]:
        return (ApiKey(key=self.api_key, role="admin"), *self.api_keys) if self.api_key else self.api_keys


def load_settings(config: Path | None, overrides: Mapping[str, object]) -> Settings:
    config = config or (Path(named) if (named := os.environ.get(f"{_PREFIX}CONFIG")) else None)
    values = _read_file(config) if config else {}
    for variable, value in os.environ.items():
        name = variable.removeprefix(_PREFIX).lower()
        if not variable.startswith(_PREFIX) or not value:
            continue
        if name == "port" and value.startswith("tcp://"):
            # Kubernetes gives every pod the address of a Service named likewise under this name.
            continue
        if name.startswith("limits_") and isinstance(values.setdefault("limits", {}), dict):
            values["limits"][name.removeprefix("limits_").lstrip("_")] = value
        elif of_connection := VARIABLE.fullmatch(name):
            set_from_variable(values.setdefault("connections", {}), of_connection, value)
        elif name in Settings.model_fields:
            values[name] = value
    values |= {name: value for name, value in overrides.items() if value is not None}
    try:
        return Settings.model_validate(values)
    except ValidationError as error:
        raise CannotStart(explain(error, "setting", list(Settings.model_fields))) from None


def unknown_variables() -> list[str]:
    """These are no error, because Docker and Kubernetes make such variables for a service named likewise."""
    known = {_PREFIX + name.upper() for name in (*Settings.model_fields, "config")}
    return sorted(
        name
        for name in os.environ
        if name.startswith(_PREFIX)
        and name not in known
        and not name.startswith(f"{_PREFIX}LIMITS_")
        and not VARIABLE.fullmatch(name.removeprefix(_PREFIX).lower())
    )


def _read_file(path: Path) -> dict[str, Any]:
    try:
        values = tomllib.loads(path.read_text("utf-8-sig"))
    except OSError as error:
        raise CannotStart(f"The settings file {path} cannot be read: {error.strerror}.") from None
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise CannotStart(f"The settings file {path} is not valid TOML: {error}.") from None
    for name in ("data_dir", "cache_dir", "lookup_weights", "group_weights"):
        if isinstance(values.get(name), str):
            values[name] = path.parent / Path(values[name]).expanduser()
    anchor_files(values.get("connections"), path.parent)
    return values
