"""From a method's name and a user's overrides to its settings."""

from dataclasses import asdict, dataclass

from pyedge.errors import InputError
from pyedge.schema import Schema
from pyedge_training.inception.settings import preset
from pyedge_training.pls.recipe import PlsSettings
from pyedge_training.preparation import MIN_POINTS
from pyedge_training.train import Settings

_NETWORK = ("preset", "epochs", "preprocess", "split")
_OVERRIDES = {"inception": _NETWORK, "cnn": _NETWORK, "pls": ("preprocess", "components")}


@dataclass(frozen=True)
class Tuning:
    """None leaves a choice to the method."""

    preset: str | None = None
    epochs: int | None = None
    preprocess: str | None = None
    split: str | None = None
    components: int | None = None


def settings_for(method: str, schema: Schema, tuning: Tuning) -> Settings:
    method = method.lower()
    if method == "auto":
        method = "inception" if len(schema.axis) >= MIN_POINTS else "pls"
    if method not in _OVERRIDES:
        raise InputError(f"there is no method {method!r}. Use auto, {', '.join(_OVERRIDES)}.")
    for name, value in asdict(tuning).items():
        if value is not None and name not in _OVERRIDES[method]:
            raise InputError(f"--{name} does not apply to {method}. Leave it out, or set --method.")
    if method == "pls":
        return PlsSettings(tuning.preprocess, tuning.components)
    name, plain = tuning.preset or "default", method == "cnn"
    return preset(name, plain, tuning.epochs, tuning.preprocess, tuning.split)
