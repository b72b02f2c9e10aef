"""What the bench and the devices say to each other. All of it is retained by the broker."""

import hashlib
import json
from dataclasses import asdict, dataclass, fields
from typing import Any

# A device's state. The last three say why it does not run its latest release.
OFF, ORIGINAL, PROBATION, RUNNING = "updates off", "own model", "on probation", "running"
REJECTED, ROLLED_BACK, REPLACED = "rejected", "rolled back", "replaced on site"

MAX_MODEL_BYTES = 64 << 20


def model_topic(fleet: str, device: str | None = None) -> str:
    return f"pyedge-fleet/{fleet}/model" + (f"/{device}" if device else "")


def status_topic(fleet: str, device: str) -> str:
    return f"pyedge-fleet/{fleet}/status/{device}"


def online_topic(device: str) -> str:
    return f"pyedge/{device}/online"


def message_id(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


@dataclass(frozen=True)
class Status:
    state: str
    release: int = 0  # the highest that it has had from a trusted key
    reason: str = ""
    lab_values: int = 0
    probation: float = 0.0  # seconds
    refused: str = ""  # the id of the last message that it would not take as a release
    refusal: str = ""

    def encoded(self) -> str:
        return json.dumps(asdict(self))

    @classmethod
    def decoded(cls, payload: bytes) -> "Status | None":
        """None for anything else. Texts lose what a terminal would act on."""
        try:
            given = json.loads(payload)
            values: Any = {f.name: f.type(given[f.name]) for f in fields(cls)}  # type: ignore[operator]
        except (ValueError, TypeError, KeyError, OverflowError, RecursionError):
            return None
        texts = {name: printable(v) for name, v in values.items() if isinstance(v, str)}
        return cls(**values | texts)


def printable(text: str) -> str:
    return "".join(letter if letter.isprintable() else " " for letter in text[:400])
