import numpy as np
import pytest
from numpy.testing import assert_array_equal

from pyedge.errors import InputError
from pyedge.files import ReadOptions, read, read_table

NAN = np.nan
PLANT = "ts,a,b\n" + "".join(f"2024-05-01 10:{m}0,{m},1\n" for m in range(5))


def test_files_with_the_same_columns_are_stacked(save):
    got = read_table([save("a,b\n1,2\n", "1.csv"), save("B;A\n4;3\n<1;5\n", "2.csv")])
    assert_array_equal(got.numbers("a"), [1, 3, 5])
    with pytest.raises(InputError, match=r"2\.csv, line 3: B holds '<1'"):
        got.numbers("b")


def test_a_file_that_lacks_a_column_is_stacked_with_a_note(save):
    got = read_table([save("a,b,c\n1,2,3\n", "1.csv"), save("a,b\n4,5\n", "2.csv")])
    assert_array_equal(got.frame, [[1, 2, 3], [4, 5, NAN]])
    assert "lacks c" in got.notes[0]


def test_files_in_different_units_are_not_stacked(save):
    with pytest.raises(InputError, match="T is in °C"):
        read(save("T,p\n°C,bar\n1,2\n", "1.csv"), save("T,p\n°F,bar\n1,2\n", "2.csv"))


def test_daily_files_settle_the_date_order_together(save):
    days = [save(f"t,y\n{day}/02/2024,1\n", f"{day}.csv") for day in (12, 13)]
    assert np.diff(read_table(days, ReadOptions(time="t")).times) == 86400


def test_a_join_takes_only_past_readings_and_drops_stale_ones(save):
    gas = "Date;co2\n" + "".join(f"01.05.2024 10:{m:02};{m}\n" for m in (8, 9, 10, 11, 18, 19))
    got = read_table([save(gas, "gas.csv"), save(PLANT)], ReadOptions(time="ts", targets=("b",)))
    assert_array_equal(got.numbers("co2"), [NAN, 10, 19, 19, 19])
    short = save(gas.rsplit("01.05.2024 10:18")[0], "gas.csv")
    assert_array_equal(read(save(PLANT), short, time="ts")["co2"], [NAN, 10, NAN, NAN, NAN])


@pytest.mark.parametrize("as_labels", [True, False])
def test_lab_values_land_on_the_row_before_and_are_never_carried(save, as_labels):
    lab = save("taken,y\n2024-05-01 10:19,7\n2024-05-02 09:00,9\n", "lab.csv")
    options = ReadOptions(time="ts", targets=("y",))
    paths = [save(PLANT)] if as_labels else [lab, save(PLANT)]
    got = read_table(paths, options, lab if as_labels else None)
    assert_array_equal(got.numbers("y"), [NAN, 7, NAN, NAN, NAN])
    assert got.label_columns == ("y",)
    assert "1 lab samples have no reading shortly before them" in got.notes[-1]


def test_lab_values_stay_in_their_batch_and_share_a_row_as_their_mean(save):
    plant = save("batch,h,a\nA,0,1\nA,1,2\nB,0,3\nB,1,4\n")
    lab = save("batch,h,y\nb,0.2,5\nB,0.6,7\nA,1,9\n", "lab.csv")
    assert_array_equal(read(plant, labels=lab, time="h", batch="batch")["y"], [NAN, 9, 6, NAN])
    with pytest.raises(InputError, match="fit any batch"):
        read(plant, labels=save("h,y\n1,5\n", "lab.csv"), time="h", batch="batch")


def test_lab_values_fill_an_empty_column_of_the_same_name(save):
    frame = read(save("t,a,y\n0,1,\n1,2,\n"), labels=save("t,y\n1,5\n", "lab.csv"), time="t")
    assert list(frame) == ["t", "a", "y"]
    assert_array_equal(frame["y"], [NAN, 5])


def test_zoned_and_local_clocks_need_the_zone(save):
    lab = save("ts,y\n2024-05-01T08:20:00Z,7\n", "lab.csv")
    with pytest.raises(InputError, match="Give --zone"):
        read(save(PLANT), labels=lab)
    assert_array_equal(
        read(save(PLANT), labels=lab, zone="Europe/Paris")["y"], [NAN, NAN, 7, NAN, NAN]
    )


def test_rows_join_by_id(save):
    frame = read(save("id,a\n007,1\n008,2\n"), labels=save("ID,y\n8,5\n9,6\n", "lab.csv"), id="id")
    assert frame["id"].tolist() == ["007", "008"]
    assert_array_equal(frame["y"], [NAN, 5])
    assert "1 samples are not in" in frame.attrs["notes"][-1]


def test_files_with_nothing_in_common_are_refused(save):
    with pytest.raises(InputError, match="--time or --id"):
        read(save("a,b\n1,2\n"), save("c,d\n1,2\n", "other.csv"))


@pytest.mark.parametrize("options", [{}, {"id": "Probe"}])
def test_a_folder_of_scans_joins_a_lab_sheet_with_replicates_together(save, tmp_path, options):
    for level, name in enumerate(["W1_1", "W1_2", "W10-a", "X5"]):
        save(f"nm,Absorbance\n900,{level}\n902,1\n904,2\n", f"scans/{name}.csv")
    lab = save("Probe,protein\nw10,12\nW1,11\n", "scans/lab.csv")
    got = read_table([tmp_path / "scans"], ReadOptions(**options), lab)
    assert got.frame[got.id_column].tolist() == ["W1", "W1", "w10", "X5"]
    assert got.frame["scan"].tolist() == ["W1_1", "W1_2", "W10-a", "X5"]
    assert_array_equal(got.numbers("protein"), [11, 11, 12, NAN])
    assert_array_equal(got.numbers("900"), [0, 1, 2, 3])
