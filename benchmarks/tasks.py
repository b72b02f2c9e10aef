"""A folder of benchmark tasks. docs/benchmarks.md gives its layout."""

import json
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from pyedge import load
from pyedge.arrays import Floats
from pyedge.cli.loading import read_for, truth_for
from pyedge.cli.training_data import read_training_data, samples_of
from pyedge.files import ReadOptions
from pyedge.ledger import sample_keys
from pyedge.metrics import rmse
from pyedge.model import Model
from pyedge.model_file import write_model
from pyedge.sensor import Sensor
from pyedge_training.methods import Tuning, settings_for
from pyedge_training.samples import Samples
from pyedge_training.train import train


@dataclass(frozen=True)
class Task:
    folder: Path
    cache: Path  # trained models are kept here, since tasks share a source

    @property
    def name(self) -> str:
        return self.folder.name

    @cached_property
    def roles(self) -> dict:
        return json.loads((self.folder / "task.json").read_text())

    @cached_property
    def source(self) -> Samples:
        reading = ReadOptions(id=self.roles.get("id"), targets=tuple(self.roles["targets"]))
        return read_training_data([self.folder / "source.csv"], reading, None, [], None)

    @cached_property
    def target(self) -> Samples:
        schema = self.source.schema
        return samples_of(
            read_for(schema, [self.folder / "target.csv"], ReadOptions()), schema, True
        )

    @cached_property
    def test(self) -> Samples:
        schema = self.source.schema
        table = read_for(schema, [self.folder / "test.csv"], ReadOptions())
        truth = truth_for(table, schema, self.folder / "truth.csv", ReadOptions())
        return replace(samples_of(table, schema, False), labels=truth)

    def trained(self, method: str, preset: str | None = None, seed: int = 0) -> Model:
        digest = sample_keys(self.source.inputs.reshape(1, -1), None)[0][1:]
        path = self.cache / f"{digest}-{method}-{preset or 'default'}-{seed}.pyedge"
        if not path.exists():
            settings = settings_for(method, self.source.schema, Tuning(preset))
            write_model(train(self.source, settings, seed).model, path)
        return load(path).model

    def baseline(self, which: str, budget: str = "all_labels") -> Floats:
        """From baselines.json beside the folder of tasks; NaN if it is not there."""
        path = self.folder.parent.parent / "baselines.json"
        known = json.loads(path.read_text()).get(self.name, {}) if path.exists() else {}
        found = (known.get(t, {}).get(budget, {}).get(which, {}) for t in self.roles["targets"])
        return np.array([entry.get("value", np.nan) for entry in found])

    def error(self, model: Model) -> Floats:
        return self.error_of(Sensor(model).predict(self.test.inputs))

    def error_of(self, values: Floats) -> Floats:
        """Test RMSE. A row without a value counts as the training mean."""
        values = np.where(np.isnan(values), np.nanmean(self.source.labels, axis=0), values)
        return rmse(values - self.test.labels)


def tasks_in(folder: Path, cache: Path, names: list[str] | None, kind: str) -> list[Task]:
    tasks = [Task(path.parent, cache) for path in sorted(folder.glob("*/task.json"))]
    return [t for t in tasks if t.roles["kind"] == kind and (not names or t.name in names)]


def geometric_mean(values: Floats) -> float:
    return float(np.exp(np.log(values).mean()))


def print_table(header: list[str], rows: list[list[str]]) -> None:
    for row in (header, ["---"] + ["---:"] * (len(header) - 1), *rows):
        print("| " + " | ".join(row) + " |")
    print(flush=True)
