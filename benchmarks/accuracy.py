"""Accuracy on a folder of tasks: train on the source, move to the target, score the test rows.

python benchmarks/accuracy.py TASKS [--task NAME]... [--seeds N] [--paper]
"""

import argparse
import tempfile
from pathlib import Path

import batch_accuracy
import batch_resplits
import intervals
import process_accuracy
import series_accuracy
import spectra_accuracy
import table_accuracy
from tasks import tasks_in


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", type=Path)
    parser.add_argument("--task", action="append", help="only this task; repeatable")
    parser.add_argument("--seeds", type=int, default=3, help="for the default models")
    parser.add_argument("--paper", action="store_true", help="also the papers' comparisons")
    parser.add_argument("--cache", type=Path, help="keep trained models here between runs")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        cache = arguments.cache or Path(scratch)
        if spectra := tasks_in(arguments.tasks, cache, arguments.task, "spectra"):
            spectra_accuracy.defaults(spectra, arguments.seeds)
            if arguments.paper:
                spectra_accuracy.beside_the_paper(spectra)
        if series := tasks_in(arguments.tasks, cache, arguments.task, "series"):
            process_accuracy.defaults(series, arguments.seeds, ".4f")
            for task in series if arguments.paper else ():
                if task.name == "sru":  # the one with two real lines
                    series_accuracy.beside_the_paper(task)
        if batches := tasks_in(arguments.tasks, cache, arguments.task, "batches"):
            process_accuracy.defaults(batches, arguments.seeds, ".4g")
            batch_resplits.compare(batches)
            if arguments.paper:
                batch_accuracy.beside_the_paper(batches)
        if tables := tasks_in(arguments.tasks, cache, arguments.task, "table"):
            table_accuracy.defaults(tables, arguments.seeds)
            for task in tables if arguments.paper else ():
                table_accuracy.beside_the_paper(task, arguments.seeds)
        intervals.coverage([*spectra, *series, *batches, *tables])


if __name__ == "__main__":
    main()
