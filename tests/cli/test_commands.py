import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import pyedge
from simulated import TARGETS, frame

TRAIN = ("train", "old.csv", "--target", "sugar", "--target", "water", "--id", "sample")


@pytest.fixture
def ok(run):
    """With data files and a PLS model `a.pyedge` in place; gives a command's output."""
    frame(60, seed=0).to_csv("old.csv", index=False)
    frame(12, seed=1, new=True).to_csv("lab.csv", index=False)
    frame(50, seed=2, new=True).to_csv("test.csv", index=False)

    def ok(*arguments):
        status, out, err = run(*arguments)
        assert status == 0, err
        return out

    ok(*TRAIN, "--method", "pls", "--preprocess", "none", "-o", "a.pyedge")
    return ok


def sugar_error(ok, model, *more):
    return json.loads(ok("evaluate", model, "test.csv", "--json", *more))["sugar"]["rmse"]


def test_the_whole_job(ok):
    assert "121 wavelengths, 1100-1340 nm" in ok(*TRAIN, "--epochs", 10, "-o", "a.pyedge")
    assert "Recalibrated" in ok("recalibrate", "a.pyedge", "lab.csv", "-o", "b.pyedge")
    assert "strategy 6" in ok("transfer", "a.pyedge", "lab.csv", "-o", "c.pyedge")
    ok("export", "b.pyedge", "--data", "test.csv", "-o", "out")
    for model in ("b.pyedge", "c.pyedge", "out/model.pyedge"):
        assert sugar_error(ok, model) < 0.2 < sugar_error(ok, "a.pyedge")
    assert "raw inputs of 12 samples" in ok("info", "b.pyedge")
    assert json.loads(ok("info", "out/model.pyedge", "--json"))["ledger_samples"] == 0
    times = json.loads(ok("bench", "b.pyedge", "--seconds", 0.02, "--json"))
    assert set(times) == {"native", "onnxruntime", "litert"}


def test_predict_writes_a_row_for_each_row(ok):
    rows = frame(4, seed=3).drop(columns=TARGETS).assign(sample=["007", "=1+1", "-5", "d"])
    rows.loc[2, "1200"] = np.nan
    rows.to_csv("scans.csv", index=False)
    ok("predict", "a.pyedge", "scans.csv", "-o", "out.csv")
    out = pd.read_csv("out.csv", dtype={"sample": str})
    ends = ("", "_lower", "_upper")
    assert list(out) == ["sample", *(t + end for t in TARGETS for end in ends), "status", "reason"]
    assert out["sample"].tolist() == ["007", "'=1+1", "-5", "d"]
    assert out["status"].tolist() == ["good", "good", "bad", "good"]
    np.testing.assert_allclose(out[TARGETS], pyedge.load("a.pyedge").predict(rows), rtol=1e-6)
    assert ok("predict", "a.pyedge", "scans.csv") == Path("out.csv").read_text()


def test_a_spreadsheets_file_gives_the_same_predictions(ok):
    rows = pd.read_csv("test.csv").rename(columns={"sample": " SAMPLE "})
    text = rows.to_csv(sep=";", decimal=",", index=False, lineterminator="\r\n")
    Path("excel.csv").write_bytes(f"Scans of Monday\r\n\r\n{text}\r\n".encode("utf-16"))
    tidy, messy = (ok("predict", "a.pyedge", name) for name in ("test.csv", "excel.csv"))
    assert messy.splitlines()[1:] == tidy.splitlines()[1:]


def test_truth_is_matched_by_id_or_by_row(ok):
    rows = pd.read_csv("test.csv")
    rows[["sample", "sugar"]][::-1].to_csv("by_id.csv", index=False)
    rows[["sugar"]].to_csv("by_row.csv", index=False)
    for truth in ("by_id.csv", "by_row.csv"):
        assert sugar_error(ok, "a.pyedge", "--truth", truth) == sugar_error(ok, "a.pyedge")


def test_names_stay_text_in_the_report(ok):
    name = "<b>$\\x$</b>"
    pd.read_csv("old.csv").rename(columns={"sugar": name}).to_csv("odd.csv", index=False)
    ok("train", "odd.csv", "--target", name, "--method", "pls", "-o", "odd.pyedge")
    ok("evaluate", "odd.pyedge", "odd.csv", "--report", "report.html")
    page = Path("report.html").read_text()
    assert "<b>" not in page
    assert "&lt;b&gt;" in page
    assert "data:image/png" in page


def test_a_range_lets_a_shorter_instrument_in(ok, run):
    pd.read_csv("test.csv").iloc[:, :-30].to_csv("short.csv", index=False)
    status, _, err = run("predict", "a.pyedge", "short.csv")
    assert status == 2
    assert "--range 1100:1280" in err
    ok(*TRAIN, "--method", "pls", "--range", "1100:1280", "-o", "short.pyedge")
    assert len(ok("predict", "short.pyedge", "short.csv").splitlines()) == 51


def test_an_input_beside_the_spectrum_is_used(ok):
    for name in ("old", "test"):
        rows = frame(60, seed=len(name))
        rows["Temperature"] = np.random.default_rng(len(name)).normal(20, 2, 60)
        rows.assign(sugar=rows["sugar"] + rows["Temperature"]).to_csv(f"{name}.csv", index=False)
    ok(*TRAIN, "--input", "temperature", "--epochs", 5, "-o", "warm.pyedge")
    assert sugar_error(ok, "warm.pyedge") < 0.3


def test_a_plain_table_trains_without_its_counter(ok):
    x = np.random.default_rng(0).normal(size=(50, 6))
    rows = pd.DataFrame(x, columns=[f"x{i}" for i in range(1, 7)])
    rows.assign(row=range(50), sugar=x @ np.arange(6)).to_csv("test.csv", index=False)
    ok("train", "test.csv", "--target", "sugar", "-o", "table.pyedge")
    assert pyedge.load("table.pyedge").inputs == list(rows)
    assert sugar_error(ok, "table.pyedge") < 0.01


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (("predict", "nothing.pyedge", "test.csv"), "cannot read nothing.pyedge"),
        (("predict", "old.csv", "test.csv"), "not a pyedge model"),
        (("predict", "a.pyedge", "test.csv", "--backend", "tpu"), "no back end 'tpu'"),
        (("predict", "a.pyedge", "test.csv", "-o", "test.csv"), "also an input"),
        (("train", "old.csv", "--target", "suger", "-o", "b"), "It has sugar"),
        ((*TRAIN, "--method", "magic", "-o", "b"), "no method 'magic'"),
        ((*TRAIN, "--range", "9", "-o", "b"), "1100:1700"),
        (("transfer", "a.pyedge", "lab.csv", "--strategy", "7", "-o", "b"), "no strategy '7'"),
        (("export", "a.pyedge", "--precision", "int4", "-o", "b"), "no precision 'int4'"),
    ],
)
def test_bad_input_ends_with_one_line_and_writes_nothing(ok, run, arguments, complaint):
    before = {path: path.read_bytes() for path in Path().iterdir()}
    status, _, err = run(*arguments)
    assert status == 2
    assert complaint in err
    assert err.count("\n") == 1
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_the_demo_runs_on_real_spectra(run):
    status, out, err = run("demo", "--epochs", 3)
    assert status == 0, err
    before, after = (
        json.loads(
            run(
                "evaluate",
                f"demo-output/{name}.pyedge",
                "demo-output/instrument2_test.csv",
                "--json",
            )[1]
        )
        for name in ("instrument1", "instrument2")
    )
    assert after["assay"]["rmse"] < before["assay"]["rmse"]
    assert "litert" in out
    assert Path("demo-output/report.html").exists()


def test_help_imports_nothing_heavy():
    code = "import sys, pyedge.cli.main; print({'numpy', 'pandas', 'torch'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
