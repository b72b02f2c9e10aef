"""Hyperparameter search."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from pyedge.errors import InputError

if TYPE_CHECKING:
    from optuna.samplers import BaseSampler

SAMPLERS = ("tpe", "random", "firefly", "plain-firefly")

# For each name, a low and a high value to search between on a log scale, or a list of choices.
Space = Mapping[str, tuple[float, float] | list[Any]]


@dataclass(frozen=True)
class Search:
    trials: int = 0
    sampler: str = "tpe"

    def __post_init__(self) -> None:
        if self.sampler not in SAMPLERS:
            raise InputError(f"there is no sampler {self.sampler!r}. Use {', '.join(SAMPLERS)}.")
        if not 0 <= self.trials <= 10_000:
            raise InputError(f"a search has 0 to 10,000 trials, not {self.trials}.")

    def best(
        self, error: Callable[..., float], space: Space, start: dict[str, Any], seed: int
    ) -> dict[str, Any]:
        """The keywords that make `error` least. The first trial is `start`, so it cannot lose."""
        if not self.trials:
            return start
        import optuna

        def objective(trial: optuna.Trial) -> float:
            return error(
                **{
                    name: trial.suggest_categorical(name, span)
                    if isinstance(span, list)
                    else trial.suggest_float(name, *span, log=True)
                    for name, span in space.items()
                }
            )

        optuna.logging.set_verbosity(optuna.logging.ERROR)
        study = optuna.create_study(sampler=self.make_sampler(seed))
        study.enqueue_trial(start)
        study.optimize(objective, self.trials, catch=InputError)  # a trial may diverge
        finished = study.get_trials(states=[optuna.trial.TrialState.COMPLETE])
        return study.best_params if finished else start

    def make_sampler(self, seed: int) -> "BaseSampler":
        from optuna.samplers import RandomSampler, TPESampler

        from pyedge_training.firefly import FireflySampler

        if self.sampler == "tpe":
            return TPESampler(seed=seed, n_startup_trials=5)
        if self.sampler == "random":
            return RandomSampler(seed)
        return FireflySampler(max(3, round(self.trials**0.5)), self.sampler == "firefly", seed)
