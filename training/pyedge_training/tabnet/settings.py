"""What a screening is trained with."""

from dataclasses import dataclass, field, replace
from typing import Any

from pyedge.errors import InputError
from pyedge.screening.decision import Policy
from pyedge_training.search import Search
from pyedge_training.synthesis.diffusion import Diffusion
from pyedge_training.tabnet.network import Architecture

_THRESHOLD_OPTIONS = ("prevalence", "recall", "costs")
OPTIONS = (
    "preset",
    "epochs",
    "tune",
    "sampler",
    "select",
    "diffusion",
    "rule",
    *_THRESHOLD_OPTIONS,
)
DIFFUSION = ("auto", "on", "off")


@dataclass(frozen=True)
class Descent:
    """An epoch is one batch for each five events, since they are what there is to learn from."""

    epochs: int = 12
    batch_size: int = 256
    rate: float = 0.03
    weight_decay: float = 0.1
    sparsity: float = 1e-3
    noise: float = 0.04  # added to the embedding
    event_share: float = 1 / 16  # of a batch, at least
    event_weight: float = 1.0  # in the loss
    ramps: int = 4  # for each input, in its embedding
    ramp_height: float = 0.25


@dataclass(frozen=True)
class Mix:
    """Training rows for each real event, when there are synthetic ones."""

    real: int = 4
    synthetic: int = 4
    others: int | None = None  # None keeps all


@dataclass(frozen=True)
class ScreeningSettings:
    architecture: Architecture = field(default_factory=Architecture)
    descent: Descent = field(default_factory=Descent)
    copies: int = 5  # each holds out another fifth of the rows
    blend: bool = False  # with perceptrons and boosted trees
    diffusion: str = "auto"
    denoiser: Diffusion = field(default_factory=Diffusion)
    mix: Mix = field(default_factory=Mix)
    rules: tuple[str, ...] = ()
    select: str | None = None
    policy: Policy = field(default_factory=Policy)
    prevalence: float | None = None
    search: Search = field(default_factory=Search)


PERCEPTRON_WIDTHS = (64, 64)
PERCEPTRON_DESCENT = Descent(epochs=24, rate=0.01, noise=0.05, ramp_height=0.5)

PRESETS = {
    "default": ScreeningSettings(),
    # The paper's relaxation of 0.038 would make a prior negative, so this is TabNet's usual one.
    "milk": ScreeningSettings(
        Architecture(62, 20, 3, shared_layers=2, step_layers=2, relaxation=1.3),
        Descent(30, 58, 0.012, 0.0, sparsity=0.026, noise=0.0, event_share=0.25, ramps=0),
        copies=1,
        diffusion="on",
        denoiser=Diffusion(batches=4000, batch_size=256, rate=1e-3),
        mix=Mix(real=2, synthetic=4, others=18),
    ),
}


def screening_settings(blend: bool, given: dict[str, Any]) -> ScreeningSettings:
    """From the OPTIONS that a user gave. A preset of the paper's is never blended."""
    if (name := given.get("preset", "default")) not in PRESETS:
        raise InputError(f"there is no preset {name!r}. Use {', '.join(PRESETS)}.")
    usual = PRESETS[name]
    diffusion = str(given.get("diffusion", usual.diffusion)).lower()
    rules = (given["rule"],) if isinstance(given.get("rule"), str) else tuple(given.get("rule", ()))
    if diffusion not in DIFFUSION:
        raise InputError(f"--diffusion is {diffusion!r}. Use {', '.join(DIFFUSION)}.")
    if rules and diffusion == "off":
        raise InputError("--rule is for synthetic rows, and --diffusion is off. Leave one out.")
    if "recall" in given and "costs" in given:
        raise InputError("--recall and --costs both set the threshold. Give one of them.")
    return replace(
        usual,
        descent=replace(usual.descent, epochs=given.get("epochs", usual.descent.epochs)),
        blend=blend and name == "default",
        diffusion=diffusion,
        rules=rules,
        select=str(given["select"]).lower() if "select" in given else None,
        policy=Policy(miss_cost=_ratio(given["costs"], "--costs", "50:1, for a miss and an alarm"))
        if "costs" in given
        else Policy(_ratio(given.get("recall", Policy.recall), "--recall", "0.9 or 90%")),
        prevalence=_prevalence(given["prevalence"]) if "prevalence" in given else None,
        search=Search(given.get("tune", 0), given.get("sampler", "tpe")),
    )


def _prevalence(given: Any) -> float:
    share = _ratio(given, "--prevalence", "0.0009, 0.09% or 1/1100")
    if not 1e-7 <= share < 1:
        raise InputError(f"--prevalence {given} is not a share. Write it as 0.0009 or 1/1100.")
    return share


def _ratio(given: Any, option: str, example: str) -> float:
    text = ":".join(map(str, given)) if isinstance(given, tuple | list) else str(given)
    for sign, meaning in ((" in ", ":"), ("/", ":"), ("%", ":100")):
        text = text.replace(sign, meaning)
    above, _, below = text.partition(":")
    try:
        if float(above) > 0 and float(below or 1) > 0:
            return float(above) / float(below or 1)
    except ValueError:
        pass
    raise InputError(f"{option} {given} is not a number above zero. Write it as {example}.")
