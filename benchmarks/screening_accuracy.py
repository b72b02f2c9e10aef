"""Screening against the usual classifiers, on paired resplits of each task's source rows."""

import argparse
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from imblearn.over_sampling import SMOTE, SMOTENC
from lightgbm import LGBMClassifier
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from pyedge.arrays import Floats
from pyedge.graph import Graph
from pyedge.samples import Samples
from pyedge.screening.classes import events
from pyedge.screening.decision import Tally, threshold_of
from pyedge.screening.scores import average_precision, recall_at
from pyedge_training.encoding import encoded_front
from pyedge_training.synthesis.sampling import synthesise
from pyedge_training.tabnet.members import train_tabnets
from pyedge_training.tabnet.rows import FOLDS, Rows
from pyedge_training.tabnet.settings import ScreeningSettings
from tasks import Task, print_table, tasks_in

FALSE_POSITIVES = 0.075
Method = Callable[[Task, Samples, Floats, int], Floats]  # scores for test inputs, given a seed


def default(task: Task, rows: Samples, x: Floats, seed: int) -> Floats:
    return task.trained("auto", seed=seed, on=rows).graph.evaluate(x)[:, 0]


def tabnet(task: Task, rows: Samples, x: Floats, seed: int) -> Floats:
    """`--method tabnet` trains exactly the TabNets of the default model, so those are reused."""
    return _of_tabnets(task.trained("auto", seed=seed, on=rows).graph, x)


def _of_tabnets(graph: Graph, x: Floats) -> Floats:
    return np.mean([graph.evaluate(x, f"tabnet{k + 1}.score")[:, 0] for k in range(FOLDS)], axis=0)


def peer(make: Callable, task: Task, rows: Samples, x: Floats, seed: int) -> Floats:
    front = encoded_front(rows)
    encode = partial(front.evaluate, output=front.ops[-1].name)
    return make(seed).fit(encode(rows.inputs), truth_of(rows)).predict_proba(encode(x))[:, 1]


def balanced_by(how: str, task: Task, samples: Samples, x: Floats, seed: int) -> Floats:
    """The product's TabNets, with one remedy for the imbalance."""
    rows, settings, made = Rows.of(samples, seed), ScreeningSettings(), []
    if how == "SMOTE":
        texts = np.flatnonzero(samples.schema.category_counts).tolist()
        for own in (rows.fold != fold for fold in range(FOLDS)):
            wanted = {True: (1 + settings.mix.synthetic) * int(rows.y[own].sum())}
            make = partial(SMOTENC, texts) if texts else SMOTE
            sampler = make(sampling_strategy=wanted, random_state=seed)
            made.append(sampler.fit_resample(rows.samples.inputs[own], rows.y[own])[0][own.sum() :])
    elif how == "diffusion":
        made = synthesise(rows, FOLDS, settings.mix.synthetic, settings.denoiser).events
    elif how != "oversampling":
        weight = 1 / rows.prevalence - 1 if how == "weights" else 1
        descent = replace(settings.descent, event_share=0, event_weight=weight)
        settings = replace(settings, descent=descent)
    return _of_tabnets(train_tabnets(rows, settings, made).graph, x)


METHODS: dict[str, Method] = {
    "auto": default,
    "tabnet": tabnet,
    "LightGBM": partial(
        peer,
        lambda seed: LGBMClassifier(
            n_estimators=300, learning_rate=0.03, random_state=seed, n_jobs=1, verbose=-1
        ),
    ),
    "forest": partial(peer, lambda seed: RandomForestClassifier(500, random_state=seed)),
}
ABLATIONS: dict[str, Method] = {
    "no diffusion": partial(balanced_by, "oversampling"),
    "diffusion": partial(balanced_by, "diffusion"),
    "no remedy": partial(balanced_by, "nothing"),
    "class weights": partial(balanced_by, "weights"),
    "SMOTE": partial(balanced_by, "SMOTE"),
    "MLP": partial(
        peer,
        lambda seed: make_pipeline(
            StandardScaler(), MLPClassifier((64, 64), max_iter=150, random_state=seed)
        ),
    ),
    "LightGBM": METHODS["LightGBM"],
}


def truth_of(rows: Samples) -> Floats:
    return events(rows.schema.classes, rows.labels[:, 0])


def split(task: Task, seed: int | None) -> tuple[Samples, Samples]:
    """A stratified 70/30 resplit of the source rows; for None, the task's fixed split."""
    if seed is None:
        return task.source, replace(task.test, labels=task.truth)
    parts = train_test_split(
        np.arange(len(task.source)), test_size=0.3, random_state=seed, stratify=task.source.labels
    )
    return task.source.take(np.sort(parts[0])), task.source.take(np.sort(parts[1]))


def figures(task: Task, name: str, method: Method, seed: int | None) -> list[float]:
    path = task.cache / f"{task.name}-{seed}-{name}.npy"
    train, test = split(task, seed)
    if not path.exists():
        np.save(path, method(task, train, test.inputs, seed or 0))
    tally = Tally.of_rows(np.load(path), truth_of(test))
    return [average_precision(tally), recall_at(tally, FALSE_POSITIVES)]


def compare(task: Task, methods: dict[str, Method], seeds: list, against: list[str]) -> None:
    found = {n: np.array([figures(task, n, m, s) for s in seeds]) for n, m in methods.items()}

    def gap(name: str, other: str, measure: int) -> str:
        gaps = (found[name] - found[other])[:, measure]
        error = f" ± {gaps.std(ddof=1) / np.sqrt(len(gaps)):.3f}" if len(gaps) > 1 else ""
        return "" if name == other else f"{gaps.mean():+.3f}{error}"

    header, rows = [task.name], [[name] for name in methods]
    for measure, title in enumerate(("Average precision", "Recall at 7.5%")):
        header += [title, *(f"Over {other}" for other in against)]
        for row in rows:
            row += [f"{found[row[0]][:, measure].mean():.3f}"]
            row += [gap(row[0], other, measure) for other in against]
    print_table(header, rows)


def thresholds(task: Task, seeds: list) -> list[str]:
    """How the default model's threshold and probabilities hold on rows that it never saw."""
    counts, diffused = np.zeros(5), 0
    for seed in seeds:
        train, test = split(task, seed)
        model, y = task.trained("auto", seed=seed or 0, on=train), truth_of(test)
        chance = model.graph.evaluate(test.inputs)[:, 0]
        flags = chance >= threshold_of(model.graph)
        counts += [y.sum(), flags @ y, flags @ (1 - y), len(y), chance.sum()]
        diffused += any("accepted; used" in line for line in model.base.history)
    real, caught, false, rows, expected = counts
    rates = f"{caught / real:.3f}", f"{1000 * false / rows:.0f}", f"{expected / real:.2f}"
    return [task.name, *rates, f"{diffused} of {len(seeds)}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", type=Path)
    parser.add_argument("--cache", type=Path, default=Path("build/screening"))
    parser.add_argument("--only", nargs="+")
    parser.add_argument("--resplits", type=int, default=10)
    parser.add_argument("--fixed", action="store_true", help="score the fixed test rows instead")
    parser.add_argument("--ablations", action="store_true", help="compare remedies for imbalance")
    options = parser.parse_args()
    options.cache.mkdir(parents=True, exist_ok=True)
    tasks = tasks_in(options.tasks, options.cache, options.only, "screening")
    seeds = [None] if options.fixed else list(range(options.resplits))
    for task in tasks:
        if options.ablations:
            compare(task, ABLATIONS, seeds, ["no diffusion"])
        else:
            compare(task, METHODS, seeds, ["LightGBM", "forest"])
    if not options.ablations:
        header = ["auto", "Recall", "False alarms in 1,000", "Expected over real events"]
        print_table([*header, "Used diffusion"], [thresholds(task, seeds) for task in tasks])


if __name__ == "__main__":
    main()
