"""From a method's name and a user's overrides to its settings."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

from pyedge.errors import InputError
from pyedge.schema import Schema
from pyedge_training.adapter import MAX_COLUMNS
from pyedge_training.encoding import encoded_names
from pyedge_training.ensemble import settings as ensemble
from pyedge_training.inception import settings as inception
from pyedge_training.local import settings as local
from pyedge_training.pls.recipe import PlsSettings
from pyedge_training.preparation import MIN_POINTS
from pyedge_training.resnet import settings as resnet
from pyedge_training.search import Search
from pyedge_training.tabnet import settings as screening
from pyedge_training.train import Recipe
from pyedge_training.windowing import SeriesSettings

_SPECTRAL = ("preset", "epochs", "preprocess", "split")
_OVERRIDES = {
    "inception": _SPECTRAL,
    "cnn": _SPECTRAL,
    "resnet": ("preset", "epochs", "adversarial_weight", "tune", "sampler"),
    "local": ("preset", "phases", "routing", "explained", "tune", "sampler"),
    "ensemble": ("preset", "epochs", "freezing"),
    "tabnet": screening.OPTIONS,
    "pls": ("preprocess", "components"),
}
SCREENING_METHODS = ("auto", "tabnet")
_BY_KIND = {"series": ("window", "detrend"), "batches": ("window",)}


@dataclass(frozen=True)
class Tuning:
    """Each field is the flag of the same name. None leaves a choice to the method."""

    preset: str | None = None
    epochs: int | None = None
    preprocess: str | None = None
    split: str | None = None
    components: int | None = None
    window: int | None = None
    detrend: str | None = None
    adversarial_weight: float | None = None
    tune: int | None = None
    sampler: str | None = None
    phases: str | None = None
    routing: str | None = None
    explained: float | None = None
    freezing: str | None = None
    prevalence: str | float | None = None
    recall: str | float | None = None
    costs: str | tuple[float, float] | None = None
    select: str | int | None = None
    diffusion: str | None = None
    rule: Sequence[str] | None = None


def recipe_for(method: str, schema: Schema, tuning: Tuning) -> Recipe:
    method = method.lower()
    automatic = method == "auto"
    if automatic:
        is_curve = len(schema.axis) >= MIN_POINTS
        is_narrow = len(encoded_names(schema)) <= MAX_COLUMNS and tuning.components is None
        method = {
            "screening": "tabnet",
            "batches": "local",
            "series": "resnet",
            "spectra": "inception" if is_curve else "pls",
            "table": "ensemble" if is_narrow else "pls",
        }[schema.kind]
    if method not in _OVERRIDES:
        raise InputError(f"there is no method {method!r}. Use auto, {', '.join(_OVERRIDES)}.")
    given = {name: value for name, value in asdict(tuning).items() if value is not None}
    for name in given.keys() - {*_OVERRIDES[method], *_BY_KIND.get(schema.kind, ())}:
        raise InputError(
            f"--{name.replace('_', '-')} does not apply to {method} on {schema.kind}. Leave it out."
        )
    if given.get("epochs", 1) < 1 or not 0 <= given.get("adversarial_weight", 0) < 1e6:
        raise InputError("epochs must be at least 1, and the adversarial weight zero or more.")
    if (method == "tabnet") != bool(schema.classes):
        raise InputError("tabnet, and no other method, takes one target with exactly two values.")
    if schema.classes:
        return Recipe(screening.screening_settings(automatic, given))
    series = SeriesSettings(
        **{name: given.pop(name) for name in _BY_KIND["series"] if name in given}
    )
    if method == "pls":
        return Recipe(PlsSettings(**given), series, automatic)
    home = {"resnet": resnet, "local": local, "ensemble": ensemble}.get(method, inception)
    presets: Mapping[str, Any] = home.PRESETS
    if (name := given.pop("preset", "default")) not in presets:
        raise InputError(f"there is no preset {name!r}. Use {', '.join(presets)}.")
    if "tune" in _OVERRIDES[method]:
        usual = presets[name].search
        given["search"] = Search(
            given.pop("tune", usual.trials), given.pop("sampler", usual.sampler)
        )
    elif home is inception:
        given["plain"] = method == "cnn"
    return Recipe(replace(presets[name], **given), series, automatic)
