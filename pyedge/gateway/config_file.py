"""Reading `gateway.toml`, with errors that name the line."""

import os
import re
import secrets
import socket
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError

from pyedge.atomic import replacing
from pyedge.errors import InputError
from pyedge.gateway.config import Section, Settings

Place = tuple[str | int, ...]
Model = TypeVar("Model", bound=Section)

_MAX_BYTES = 4 << 20
_MIN_TOKEN = 16
_KEY = r"""(?:[\w-]+|"[^"]*"|'[^']*')"""
_LINE = re.compile(rf"\s*(\[*)\s*({_KEY}(?:\s*\.\s*{_KEY})*)\s*[=\]]")
_PATTERNS = {
    "^\\w": "use letters, digits, dots, dashes and underscores, 64 at most",
    "^[^": "name one topic, without the wildcards # and +",
}


@dataclass(frozen=True)
class ConfigFile:
    path: Path
    text: str

    @classmethod
    def read(cls, path: Path) -> "ConfigFile":
        try:
            with path.open("rb") as file:
                content = file.read(_MAX_BYTES + 1)
            if len(content) > _MAX_BYTES:
                raise InputError(f"{path} is over {_MAX_BYTES >> 20} MB. Name a gateway's file.")
            config = cls(path, content.decode("utf-8-sig"))
        except OSError as error:
            raise InputError(f"cannot read {path}: {error.strerror}. Check the path.") from error
        except UnicodeDecodeError as error:
            raise InputError(f"{path} is not UTF-8 text. Save it as that.") from error
        config.settings  # noqa: B018 (so that faults show now)
        return config

    @cached_property
    def settings(self) -> Settings:
        try:
            return self.section(Settings, tomllib.loads(self.text))
        except (tomllib.TOMLDecodeError, RecursionError) as error:
            raise InputError(f"{self.path} is not valid TOML: {error}.") from error

    @property
    def name(self) -> str:
        return self.settings.name or socket.gethostname()

    @property
    def store_path(self) -> Path:
        return self.settings.store.path or self.path.with_suffix(".db")

    @property
    def token_path(self) -> Path:
        return self.settings.http.token_file or self.store_path.with_suffix(".token")

    def section(self, kind: type[Model], content: Any, place: Place = ()) -> Model:
        try:
            return kind.model_validate(content, context={"folder": self.path.absolute().parent})
        except ValidationError as error:
            # A misspelt key also makes the right one missing, and says more.
            first = min(error.errors(), key=lambda e: e["type"] != "extra_forbidden")
            raise self.fault((*place, *first["loc"]), in_words(first)) from None

    def fault(self, place: Place, problem: str) -> InputError:
        keys = tuple(key for key in place if isinstance(key, str) and key != "[key]")
        lines = (self._lines.get(keys[:length]) for length in range(len(keys), 0, -1))
        line = next((f", line {line}" for line in lines if line), "")
        return InputError(f"{self.path}{line}: {'.'.join(keys)}: {problem.rstrip('.')}.")

    def placed(self, place: Place, error: InputError) -> InputError:
        """The error at this key's line, unless it names a line already."""
        return error if str(error).startswith(f"{self.path}, ") else self.fault(place, str(error))

    @contextmanager
    def at(self, *place: str | int) -> Iterator[None]:
        """Lay bad input, and files that cannot be read, at this key's line."""
        try:
            yield
        except InputError as error:
            raise self.placed(place, error) from error
        except OSError as error:
            problem = f"cannot use {error.filename or 'it'}: {error.strerror or error}"
            raise self.fault(place, problem) from error

    @cached_property
    def _lines(self) -> dict[tuple[str, ...], int]:
        """Where each table and key first stands. tomllib does not say."""
        lines: dict[tuple[str, ...], int] = {}
        table: tuple[str, ...] = ()
        for number, line in enumerate(self.text.split("\n"), 1):
            if match := _LINE.match(line):
                keys = tuple(key.strip("\"'") for key in re.findall(_KEY, match[2]))
                table, keys = (keys, keys) if match[1] else (table, table + keys)
                for length in range(1, len(keys) + 1):
                    lines.setdefault(keys[:length], number)
        return lines


def read_secret(path: Path) -> str:
    return path.read_text("utf-8-sig", "replace").strip()


def write_secret(path: Path, content: bytes) -> None:
    with replacing(path) as file:
        os.fchmod(file.fileno(), 0o600)
        file.write(content)


def token_in(path: Path) -> str:
    """The token in a file, which is made if need be."""
    with suppress(FileNotFoundError):
        if len(token := read_secret(path)) < _MIN_TOKEN:
            raise InputError(
                f"the token in {path} has under {_MIN_TOKEN} characters. Delete the file, and a "
                "new one is made."
            )
        return token
    token = secrets.token_urlsafe(18)
    write_secret(path, f"{token}\n".encode())
    return token


def in_words(error: Any) -> str:
    """Never with the value given, which may be a secret under a wrong key."""
    if error["type"] in ("extra_forbidden", "unexpected_keyword_argument"):
        import difflib

        known = {
            field.alias or name
            for section in Section.__subclasses__()
            for name, field in section.model_fields.items()
        }
        key = str(error["loc"][-1])
        near = difflib.get_close_matches(key, known - {key}, 1)
        return f"there is no such setting here. {f'Try {near[0]}' if near else 'Remove it'}"
    if error["type"] == "missing":
        return "this setting is needed. Add it"
    if error["type"] == "string_pattern_mismatch":
        return _PATTERNS.get(error["ctx"]["pattern"][:3], error["msg"])
    if error["type"] == "model_type":
        return "this must be a table, such as { register = 0 }"
    message = str(error["msg"]).removeprefix("Value error, ")
    return message.replace("Input should", "it should")
