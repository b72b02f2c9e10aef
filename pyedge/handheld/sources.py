"""Scans from a file that was recorded, or from a program that drives the spectrometer."""

import os
import shlex
import subprocess
import tempfile
from collections.abc import Callable
from dataclasses import replace
from itertools import groupby
from pathlib import Path

import pandas as pd

from pyedge.errors import InputError
from pyedge.files import ReadOptions, Table, read_table
from pyedge.handheld.instrument import DARK, WHITE
from pyedge.names import id_text, name_key

_SCAN_SECONDS = 120


def read_counts(path: Path, reading: ReadOptions) -> Table:
    table = read_table([path], reading)
    if not table.axis_columns:
        raise InputError(f"{path} has no spectrum. Name each pixel's column by its wavelength.")
    return table


class Recording:
    """Rows of raw counts, each named dark, white, or after its sample.

    Neighbouring rows of one name are replicates. A sample gets the latest references above it.
    """

    def __init__(self, path: Path, reading: ReadOptions) -> None:
        table = read_counts(path, reading)
        references = {DARK, WHITE}
        naming = [c for c in table.text_columns() if references <= {*map(name_key, table.frame[c])}]
        if not naming:
            raise InputError(
                f"{path} lacks its references. Give it a column that names each row: dark, white "
                "or the sample."
            )
        counts = pd.DataFrame({column: table.numbers(column) for column in table.axis_columns})
        names = [id_text(name) for name in table.frame[naming[0]].fillna("")]
        self.samples: list[tuple[str, dict[str, pd.DataFrame]]] = []
        latest: dict[str, pd.DataFrame] = {}
        for name, group in groupby(range(len(names)), names.__getitem__):
            rows = list(group)
            if name_key(name) in references:
                latest[name_key(name)] = counts.iloc[rows]
            elif not name or latest.keys() != references:
                raise InputError(
                    f"{table.place(rows[0])}: a sample needs a name, and dark and white above it."
                )
            else:
                self.samples.append((name, {**latest, name: counts.iloc[rows]}))

    def scans_of(self, name: str) -> dict[str, pd.DataFrame]:
        """With its references. Of a sample that was scanned again, the last go."""
        for recorded, scans in reversed(self.samples):
            if name_key(recorded) == name_key(name):
                return {**scans, name: scans[recorded]}
        raise InputError(f"there is no scan of {name}. Add one, or leave that standard out.")


class Scanner:
    """Runs a program for each scan, which prints it in any text form that pyedge reads.

    The program finds dark, white or sample in PYEDGE_SCAN. `wait` tells the user what to do.
    """

    def __init__(
        self, command: str, replicates: int, reading: ReadOptions, wait: Callable[[str], object]
    ) -> None:
        self._command, self._replicates, self._wait = command, replicates, wait
        self._reading = replace(reading, targets=(), id=None)

    def __call__(self, name: str) -> pd.DataFrame:
        asked = {DARK: "Cover the window", WHITE: "Place the white reference"}
        self._wait(asked.get(name, f"Place {name}"))
        kind = name if name in asked else "sample"
        return pd.concat([self._scan(kind) for _ in range(self._replicates)])

    def _scan(self, kind: str) -> pd.DataFrame:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "scanner-output.csv")
            try:
                with path.open("wb") as file:
                    subprocess.run(
                        shlex.split(self._command) or [""],
                        stdin=subprocess.DEVNULL,
                        stdout=file,
                        env=os.environ | {"PYEDGE_SCAN": kind},
                        timeout=_SCAN_SECONDS,
                        check=True,
                    )
            except (OSError, ValueError, subprocess.SubprocessError) as error:
                raise InputError(f"the scanner failed ({error}). Check --scanner.") from error
            table = read_counts(path, self._reading)
        return pd.DataFrame({column: table.numbers(column) for column in table.axis_columns})
