from datetime import UTC, datetime

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from pyedge.errors import InputError
from pyedge.files import ReadOptions, id_like_columns, read_table
from pyedge.files.cells import to_number
from pyedge.files.joins import held_rows
from pyedge.files.summary import summarise

quick = settings(
    max_examples=100,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
numbers = st.integers(-(10**9), 10**9).map(lambda n: n / 100)


@quick
@given(
    rows=st.integers(2, 5).flatmap(
        lambda n: st.lists(st.lists(numbers, min_size=n, max_size=n), min_size=1, max_size=8)
    ),
    marks=st.sampled_from([",.", ";.", ";,", "\t.", "\t,", "|.", " ."]),
    title=st.sampled_from(["", "Report\n\n", "# exported by line 2\n"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    end=st.sampled_from(["\n", "\r\n"]),
)
def test_any_table_survives_any_way_of_saving(save, rows, marks, title, encoding, end):
    separator, decimal = marks
    names = [f"Größe{letter}" for letter in "ABCDE"[: len(rows[0])]]
    lines = [names, *([f"{value:.2f}".replace(".", decimal) for value in row] for row in rows)]
    text = title + "".join(separator.join(line) + end for line in lines)
    frame = read_table([save(text, encoding=encoding)]).frame
    assert list(frame) == names
    np.testing.assert_allclose(frame, rows, rtol=1e-15)


@quick
@given(numbers, st.sampled_from([",.", ".,", " ,", "'."]))
def test_grouped_numbers_keep_their_value(value, marks):
    text = f"{value:,.2f}".translate(str.maketrans(",.", marks))
    assert to_number(text, "point" if marks[1] == "." else "comma") == value


@quick
@given(
    st.lists(st.datetimes(datetime(1980, 1, 1), datetime(2060, 1, 1)), min_size=1, max_size=5),
    st.sampled_from(["%d/%m/%Y", "%m/%d/%Y", "%d.%m.%y", "%m-%d-%y", "%Y-%m-%d", "%d %b %Y"]),
    st.sampled_from(["%H:%M:%S", "%I:%M:%S %p"]),
)
def test_dates_are_right_or_refused(table, moments, day, clock):
    moments = [moment.replace(microsecond=0, tzinfo=UTC) for moment in moments]
    text = "t;y\n" + "".join(f"{moment:{day} {clock}};1\n" for moment in moments)
    try:
        got = table(text, time="t")
    except InputError as error:
        assert "--date-order" in str(error)
        got = table(text, time="t", date_order="mdy" if day[1] == "m" else "dmy")
    assert got.times.tolist() == [moment.timestamp() for moment in moments]


@quick
@given(*[st.lists(st.integers(0, 30).map(float), min_size=1, max_size=12).map(np.array)] * 2)
def test_a_join_never_looks_ahead(times, wanted):
    rows = held_rows(times, wanted, np.zeros(len(times), int), np.zeros(len(wanted), int))
    for row, moment in zip(rows, wanted, strict=True):
        if row >= 0 or moment in times:
            assert times[row] == times[times <= moment].max()


CELLS = [
    "",
    "t",
    "tag",
    "value",
    "nm",
    "a",
    "Quality",
    "Good",
    "Bad",
    "Total",
    "kg",
    "-",
    "1",
    "007",
]
CELLS += ["1,5", "1.234", "<1", "900", "902", "904", "1e999", "2024-01-13", "1/2/24", "10:00", '"']


@settings(quick, max_examples=400)
@given(
    rows=st.lists(st.lists(st.sampled_from(CELLS), max_size=4), max_size=6),
    header=st.sampled_from(["", "t;a;nm\n", "tag;t;value;Quality\n", "nm;a\n", "t;900;902;904\n"]),
    options=st.sampled_from([{}, {"time": "t"}, {"id": "a"}, {"samples": "columns"}]),
)
def test_any_text_gives_a_sound_table_or_one_line(table, rows, header, options):
    try:
        got = table(header + "\n".join(map(";".join, rows)), **options)
    except InputError as error:
        assert "data.csv" in str(error)
        assert "\n" not in str(error)
        return
    assert got.frame.columns.is_unique
    assert got.frame.index.tolist() == list(range(len(got.frame)))
    assert not np.isinf(got.frame.select_dtypes("number").to_numpy(float)).any()
    assert all(dtype == np.float64 or dtype.kind == "O" for dtype in got.frame.dtypes)
    assert set(id_like_columns(got)) <= set(got.frame)
    assert summarise(got, ReadOptions(**options)).columns


@pytest.mark.parametrize("name", ["a.spc", "a.csv"])
@quick
@given(st.binary(max_size=40), st.sampled_from([b"", b"\0K", b"\4M", b"##TITLE=\n", b"\xff\xfe"]))
def test_any_bytes_give_a_table_or_bad_input(tmp_path, name, content, start):
    (tmp_path / name).write_bytes(start + content * 20)
    try:
        assert len(read_table([tmp_path / name]).frame)
    except InputError as error:
        assert name in str(error)
