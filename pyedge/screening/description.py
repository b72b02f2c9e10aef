"""A screening model in plain facts and words."""

from typing import Any

from pyedge.model import Model
from pyedge.screening.decision import Policy, expected_rates, prevalence_of, threshold_of

GATE_MEASURES = ("Probability, RMS", "Average precision", "Decisions changed", "Recall")


def screening_facts(model: Model) -> dict[str, Any]:
    recall, false_alarms = expected_rates(model.graph, model.summaries)
    return {
        "flags": model.schema.classes[1],
        "threshold": threshold_of(model.graph),
        "prevalence": prevalence_of(model.summaries),
        "recall": recall,
        "false_alarms_per_1000": false_alarms,
    }


def screening_in_words(model: Model) -> list[str]:
    known = screening_facts(model)
    return [
        f"Flags {model.schema.targets[0]} = {known['flags']} from a probability of "
        f"{known['threshold']:.3g}, set for {Policy.of(model.summaries)}.",
        f"At a prevalence of {prevalence_in_words(known['prevalence'])}, expect to catch "
        f"{known['recall']:.0%}, with {known['false_alarms_per_1000']:.3g} false alarms in 1,000 "
        "samples.",
    ]


def prevalence_in_words(share: float) -> str:
    return f"1 in {1 / share:,.0f}" if share < 0.1 else f"{share:.0%}"
