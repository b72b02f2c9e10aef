import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from pyedge.errors import InputError
from pyedge.files import read

ARRANGED = {
    "plain": "sample,1000,1250,2000\nA,.1,.2,.3\nB,.4,.5,.6\n",
    "with nm": "sample,1000.0 nm,1250.0 nm,2000.0 nm\nA,.1,.2,.3\nB,.4,.5,.6\n",
    "from R": "sample,X1000,X1250,X2000\nA,.1,.2,.3\nB,.4,.5,.6\n",
    "bands": "sample,band1000,band1250,band2000\nA,.1,.2,.3\nB,.4,.5,.6\n",
    "thousands": 'sample,"1,000","1,250","2,000"\nA,.1,.2,.3\nB,.4,.5,.6\n',
    "descending": "sample;2000,0;1250,0;1000,0\nA;0,3;0,2;0,1\nB;0,6;0,5;0,4\n",
    "wavenumbers": "sample,5000 cm-1,8000 cm-1,10000 cm-1\nA,.3,.2,.1\nB,.6,.5,.4\n",
    "under a title": "Wheat\n\nsample,1000,1250,2000\nA,.1,.2,.3\nB,.4,.5,.6\n",
    "a column each": "Wavelength,A,B\n1000,.1,.4\n1250,.2,.5\n2000,.3,.6\n",
    "a column each in cm-1": "Wavenumber,A,B\n10000,.1,.4\n8000,.2,.5\n5000,.3,.6\n",
    "a column each in µm": "Wavelength (µm),A,B\n1,.1,.4\n1.25,.2,.5\n2,.3,.6\n",
    "scio": "name,wheat\nnum_records,2\n"
    "sample,spectrum_0 + 1000,spectrum_250 + 1000,spectrum_1000 + 1000,"
    "wr_raw_0 + 1000,wr_raw_250 + 1000,wr_raw_1000 + 1000\n"
    "str,float,float,float,float,float,float\nA,.1,.2,.3,9,9,9\nB,.4,.5,.6,9,9,9\n",
}


@pytest.mark.parametrize("way", ARRANGED)
def test_any_arrangement_gives_a_row_each_on_an_ascending_axis(table, way):
    got = table(ARRANGED[way])
    assert got.axis_columns == ("1000", "1250", "2000")
    assert got.frame.to_dict("list") == {
        "sample": ["A", "B"],
        "1000": [0.1, 0.4],
        "1250": [0.2, 0.5],
        "2000": [0.3, 0.6],
    }


def test_numbered_inputs_and_tags_are_not_an_axis(table):
    got = table("x1,x2,x3,TI301,TI302,TI303\n1,2,3,4,5,6\n")
    assert got.axis_columns == ()
    assert list(got.frame)[:2] == ["x1", "x2"]


def test_an_axis_with_no_unit_is_left_until_one_is_given(table):
    text = "id,10000,8000,5000\nA,1,2,3\n"
    assert "--axis-unit cm-1" in table(text).notes[0]
    assert table(text, axis_unit="cm-1").frame.iloc[0].to_dict() == {
        "id": "A",
        "1000": 1,
        "1250": 2,
        "2000": 3,
    }


def test_lab_values_above_a_column_of_spectrum_come_along(table):
    got = table("nm,A,B\noil,3.5,3.6\n900,1,4\n902,2,5\n904,3,6\n")
    assert_array_equal(got.numbers("oil"), [3.5, 3.6])
    assert got.axis_columns == ("900", "902", "904")


@pytest.mark.parametrize(
    ("name", "full"), [("Reflectance", 1), ("%T", 100), ("Transmittance", 100)]
)
def test_declared_reflectance_becomes_absorbance(table, name, full):
    text = f"Wavelength,{name}\n900,{full}\n902,{full / 10}\n904,{full / 100}\n"
    got = table(text)
    assert_allclose(got.frame[list(got.axis_columns)], [[0, 1, 2]], atol=1e-12)
    assert got.units["900"] == "absorbance"
    assert table(text, signal="stored").numbers("900") == full


def test_an_innospectra_export_gives_its_absorbance(table):
    got = table(
        "\ufeff***Scan Config Information***,,,,***Reference***,\n"
        "Start Wavelength (nm):,900,,,Start Wavelength (nm):,900\n"
        "Num Repeats:,6,7,8,Num Repeats:,6\n,,,,,\n***Scan Data***,,,,,\n"
        "Wavelength (nm),Absorbance (AU),Reference Signal (unitless),Sample Signal (unitless)\n"
        + "".join(f"{900.5 + n},{n / 10},5000,400\n" for n in range(9))
    )
    assert got.frame.iloc[0, :3].to_dict() == {"sample": "data", "900.5": 0, "901.5": 0.1}


def test_two_bare_columns_are_one_scan(table):
    got = table("".join(f"{820 - n},{n}\n" for n in range(21)))
    assert got.frame.iloc[0, :3].to_dict() == {"sample": "data", "800": 20, "801": 19}


def test_a_word_in_a_spectrum_is_named(table):
    text = "id,900,902,904,906\nA,1,2,3,4\nB,1,2,3,sat\n"
    with pytest.raises(InputError, match="line 3: 906 holds 'sat'"):
        table(text)
    assert table(text, ignore=("906",)).axis_columns == ("900", "902", "904")


def test_scans_on_nearly_the_same_axis_are_interpolated(save):
    first = save("nm,abs\n900,0\n902,2\n904,4\n", "a.csv")
    frame = read(first, save("nm,abs\n899,0\n902,3\n905,6\n", "b.csv"))
    assert_allclose(frame[["900", "902", "904"]], np.array([[0, 2, 4], [1, 3, 5]]))
    with pytest.raises(InputError, match="covers 950-954"):
        read(first, save("nm,abs\n950,0\n952,3\n954,6\n", "b.csv"))
