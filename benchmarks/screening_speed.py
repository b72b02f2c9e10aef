"""The command line on a screening of the milk paper's sizes, with simulated tankers."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

from simulated_milk import RARE, TARGET, tankers
from tasks import print_table

CLEANED_ROWS, PRODUCTION_ROWS = 54_326, 907_595
_ONE_IN_63 = -7.3


def timed(folder: str, *arguments: str) -> str:
    start, command = time.perf_counter(), [sys.executable, "-m", "pyedge", *arguments]
    subprocess.run(command, check=True, cwd=folder, stdout=sys.stderr)
    return f"{time.perf_counter() - start:.1f}"


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        for name, rows in (
            ("history", tankers(CLEANED_ROWS, 0, _ONE_IN_63)),
            ("production", tankers(PRODUCTION_ROWS, 1, RARE).drop(columns=TARGET)),
            ("lab", tankers(100, 2, -3)),
        ):
            rows.drop(columns="risk").to_csv(Path(folder, f"{name}.csv"), index=False)
        commands = {
            f"train, {CLEANED_ROWS:,} rows": f"train history.csv --target {TARGET} -o model",
            f"predict, {PRODUCTION_ROWS:,} rows": "predict model production.csv -o flags.csv",
            "recalibrate, 100 lab results": "recalibrate model lab.csv -o recalibrated",
        }
        times = [[name, timed(folder, *command.split())] for name, command in commands.items()]
    print_table(["Command", "Seconds"], times)


if __name__ == "__main__":
    main()
