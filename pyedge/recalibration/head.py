"""Fine-tuning a member's fully connected layers in the native trainer, on cached features.

The first layer can have millions of weights, but its gradient lies in the span of the samples'
features. So it stays frozen, and a correction is trained in the coordinates of that span.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pyedge import _core
from pyedge.arrays import Floats, Mask, Tensors
from pyedge.errors import InputError
from pyedge.graph import Activation, Graph, Member, Op, named
from pyedge.kernels import default_bandwidths
from pyedge.metrics import mean_error, rmse
from pyedge.model import Base
from pyedge.recalibration.components import Components, evenly, principal_components
from pyedge.recalibration.limits import recentre
from pyedge.recalibration.update import Update, folds
from pyedge.weights import float_rows, is_int8, stored_rows

_SPAN = 96
# A 100-unit layer has 12 spare vector lanes, so this rank costs no time there.
_CORRECTION_RANK = 12
_NARROW = 256  # up to this many inputs, a float layer is simply rewritten
_REFERENCE_ROWS = 48
_FOLDS = 5
_STAGES = (1.0, 1.0, 0.5, 0.25, 0.1, 0.03)  # of the learning rate
_DECAYS = (1.0, 1e-1, 1e-2, 1e-3, 1e-4)  # strongest first
_BALANCES = ((0.001, 1.0), (0.01, 1.0), (0.1, 0.1), (0.1, 1.0))  # Eq. 7's lambda 1 and lambda 2


@dataclass(frozen=True)
class HeadSettings:
    """How a network's head is fine-tuned. The pull toward the old weights is cross-validated."""

    layers: tuple[int, ...] | None = None  # positions in the head; by default all that may train
    bda: bool = True  # balanced distribution adaptation, with cross-validated weights
    optimiser: str = "adam"  # or "sgd", with momentum
    rate: float = 0.01
    steps: int = 300
    batch_size: int = 64
    seed: int = 0

    def __post_init__(self) -> None:
        if self.optimiser not in ("adam", "sgd"):
            raise InputError(f"the optimiser is 'adam' or 'sgd', not {self.optimiser!r}.")
        if not (self.rate > 0 and self.steps > 0 and 0 < self.batch_size <= 4096):
            raise InputError("rate and steps must be positive, and batch_size from 1 to 4096.")


@dataclass(frozen=True)
class Penalties:
    decay: float
    marginal: float = 0.0
    conditional: float = 0.0


@dataclass(frozen=True, eq=False)
class CachedHead:
    """A head, with everything before its trainable part computed once for some samples."""

    graph: Graph
    member: Member
    reference: Floats  # the first layer's sums for source samples
    span: Components
    radius: float
    coordinates: Floats  # the features in the span, over `radius`
    sums: Floats  # of the frozen first layer, before its activation

    @classmethod
    def of(cls, base: Base, member: Member, features: Floats) -> "CachedHead":
        sums = _first_sums(base.graph, member, features)
        span = principal_components(features, _SPAN)
        radius = float(np.sqrt((span.scores**2).sum(axis=1).mean())) or 1.0
        reference = base.summaries[f"{member.name}.reference"]
        return cls(base.graph, member, reference, span, radius, span.scores / radius, sums)

    def fit(
        self, rows: Mask, labels: Floats, settings: HeadSettings, penalties: Penalties
    ) -> _core.HeadTrainer:
        x, sums, y = self.coordinates[rows], self.sums[rows], labels[rows].astype(np.float32)
        layers = self._layers(settings)
        # Most of a new instrument's effect is an offset, so training starts without it: the
        # first layer's units where they were on the source, and no bias in the output.
        if layers[0][3]:
            layers[0] = (
                layers[0][0],
                self.reference.mean(axis=0) - sums.mean(axis=0),
                *layers[0][2:],
            )
        if layers[-1][3]:
            shift = mean_error(
                y - _trainer(layers, settings, Penalties(0.0), None).predict(x, sums)
            )
            layers[-1] = (layers[-1][0], layers[-1][1] + shift, *layers[-1][2:])
        trainer = _trainer(layers, settings, penalties, self._source() if settings.bda else None)
        batches = -(-len(x) // settings.batch_size)
        epochs = -(-settings.steps // (len(_STAGES) * batches))
        for share in _STAGES:
            trainer.train(x, sums, y, epochs, settings.rate * share)
        return trainer

    def tensors(self, trainer: _core.HeadTrainer, settings: HeadSettings) -> Tensors:
        tensors: dict[str, NDArray[Any]] = {}
        for index, op in enumerate(self.member.head):
            if _is_trained(self.member, index, settings):
                weight, bias = trainer.layer(index)
                if index == 0:
                    tensors |= self._correction(op, weight, bias)
                else:
                    tensors |= stored_rows(op.name, "weight", weight, is_int8(self.graph, op.name))
                    tensors |= named(op.name, bias=bias)
        return tensors

    def _layers(self, settings: HeadSettings) -> list[tuple[Floats, Floats, int, bool, float]]:
        units = self.sums.shape[1]
        weights: list[tuple[Floats, Floats]] = [
            (np.zeros((units, self.coordinates.shape[1])), np.zeros(units)),
            *(
                (float_rows(self.graph, op.name), self.graph.tensor(op.name, "bias"))
                for op in self.member.head[1:]
            ),
        ]
        # A new instrument changes the features, so the first layer does most of the adapting.
        later = 0.1 if _is_trained(self.member, 0, settings) else 1.0
        return [
            (*weights[i], op.activation, _is_trained(self.member, i, settings), later if i else 1.0)
            for i, op in enumerate(self.member.head)
        ]

    def _source(self) -> tuple[Floats, Floats]:
        """The source's inputs to the last layer, and its outputs."""
        layers = self._layers(HeadSettings(layers=tuple(range(len(self.member.head)))))
        still = np.zeros((len(self.reference), self.coordinates.shape[1]), np.float32)
        hidden, outputs = (
            _trainer(part, HeadSettings(), Penalties(0.0), None).predict(still, self.reference)
            for part in (layers[:-1], layers)
        )
        return hidden, outputs

    def _correction(self, op: Op, change: Floats, shift: Floats) -> dict[str, NDArray[Any]]:
        graph, int8 = self.graph, is_int8(self.graph, op.name)
        directions = self.span.directions / self.radius
        bias = graph.tensor(op.name, "bias") + shift
        if not int8 and directions.shape[1] <= _NARROW:
            full = change @ directions
            weight = graph.tensor(op.name, "weight") + full
            return named(op.name, weight=weight, bias=bias - full @ self.span.centre)
        # The directions among the units in which the samples' sums changed most.
        mix = principal_components(
            self.coordinates @ change.T, _CORRECTION_RANK, False
        ).directions.T
        tensors = stored_rows(op.name, "basis", mix.T @ change @ directions, int8)
        basis = float_rows(graph.with_tensors(tensors), op.name, "basis")
        tensors |= named(op.name, mix=mix, bias=bias - mix @ (basis @ self.span.centre))
        for role, axis in (("basis", 0), ("basis_scale", 0), ("mix", 1)):
            if graph.has(op.name, role):  # from a calibration that an export froze into the base
                key = f"{op.name}.{role}"
                tensors[key] = np.concatenate([graph.tensors[key], tensors[key]], axis)
        return tensors


def update_head(
    base: Base, member: Member, inputs: Floats, labels: Floats, settings: HeadSettings
) -> Update:
    if not any(_is_trained(member, index, settings) for index in range(len(member.head))):
        raise InputError(
            f"the head has layers 0 to {len(member.head) - 1}, and none of {settings.layers} may "
            "be trained. Choose among those."
        )
    # More unlabelled than labelled rows would leave a batch too few labels to learn from.
    labelled = np.asarray(np.isfinite(labels).any(axis=1))
    spare = np.flatnonzero(~labelled)
    used = labelled.copy()
    used[spare[evenly(len(spare), max(32, labelled.sum()) if settings.bda else 0)]] = True
    recentred = recentre(base.graph, member, inputs) if _is_trained(member, 0, settings) else {}
    base = replace(base, graph=base.graph.with_tensors(recentred))
    head = CachedHead.of(base, member, base.graph.evaluate(inputs[used], member.features))
    y = labels[used]
    penalties, held_out = choose_penalties(head, y, settings)
    tensors = head.tensors(head.fit(np.ones(len(y), bool), y, settings, penalties), settings)

    predictions = np.full(labels.shape, np.nan)
    predictions[used] = held_out
    note = f"head fine-tuned with decay {penalties.decay:g}"
    if settings.bda:
        note += f", MMD weights {penalties.marginal:g} (marginal) and {penalties.conditional:g}"
        note += " (conditional)"
    return Update(predictions, {**recentred, **tensors}, note=note)


def choose_penalties(
    head: CachedHead, labels: Floats, settings: HeadSettings
) -> tuple[Penalties, Floats]:
    """The decay and then the BDA weights that validate best, with their held-out predictions."""
    held_out_rows = folds(labels, _FOLDS, settings.seed)
    # Few labels make the comparison noisy, so a freer setting must win by a margin.
    margin = 1 - 1 / np.isfinite(labels).any(axis=1).sum()

    def best(options: list[Penalties], settings: HeadSettings) -> tuple[Penalties, Floats]:
        chosen, least = (options[0], np.full(labels.shape, np.nan)), np.inf
        for penalties in options:
            predictions = np.full(labels.shape, np.nan)
            for out in held_out_rows:
                trainer = head.fit(~out, labels, settings, penalties)
                predictions[out] = trainer.predict(head.coordinates[out], head.sums[out])
            error = float(np.nansum(np.log(rmse(predictions - labels) + 1e-9)) / labels.shape[1])
            if np.isfinite(predictions[np.isfinite(labels)]).all() and error < least:
                chosen, least = (penalties, predictions), error + np.log(margin)
        return chosen

    plain = best([Penalties(decay) for decay in _DECAYS], replace(settings, bda=False))
    if not settings.bda:
        return plain
    return best([Penalties(plain[0].decay, a, a * b) for a, b in _BALANCES], settings)


def summarise_head(graph: Graph, member: Member, inputs: Floats) -> Tensors:
    """The reference for BDA: draws from a Gaussian fitted to the first layer's sums."""
    features = graph.evaluate(inputs[evenly(len(inputs), 1024)], member.features)
    sums = principal_components(_first_sums(graph, member, features), _REFERENCE_ROWS // 2)
    draws = np.random.default_rng(0).standard_normal((_REFERENCE_ROWS, len(sums.directions)))
    # Whitened, so that so few draws have exactly the right mean and covariance.
    draws = np.linalg.qr(draws - draws.mean(axis=0))[0] * np.sqrt(_REFERENCE_ROWS)
    reference = sums.centre + draws * sums.scores.std(axis=0) @ sums.directions
    return named(member.name, reference=reference)


def _first_sums(graph: Graph, member: Member, features: Floats) -> Floats:
    linear = graph.with_op(member.head[0].with_attributes(activation=Activation.NONE))
    return linear.program([member.head[0].name], [member.features]).run([features])[0][0]


def _is_trained(member: Member, index: int, settings: HeadSettings) -> bool:
    chosen = settings.layers is None or bool({index, index - len(member.head)} & {*settings.layers})
    return chosen and bool(member.head[index].attributes["trainable"])


def _trainer(
    layers: list[tuple[Floats, Floats, int, bool, float]],
    settings: HeadSettings,
    penalties: Penalties,
    source: tuple[Floats, Floats] | None,
) -> _core.HeadTrainer:
    marginal = conditional = None
    if source is not None:
        hidden, outputs = source
        marginal = (penalties.marginal, hidden, default_bandwidths(hidden))
        conditional = (penalties.conditional, outputs, default_bandwidths(outputs))
    return _core.HeadTrainer(
        layers,
        adam=settings.optimiser == "adam",
        momentum=0.9,
        anchor_decay=penalties.decay,
        batch_size=settings.batch_size,
        seed=settings.seed,
        marginal=marginal,
        conditional=conditional,
    )
