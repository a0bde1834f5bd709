"""CSV and JSON as people save them, and the CSV that comes back."""

import csv
import io

import click
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from modelyard.cli.calls import inputs
from modelyard.cli.calls.inputs import Body, read_input
from modelyard.cli.calls.tensors import predictions_in, v2_request
from modelyard.cli.tables.options import Reading
from modelyard.cli.tables.table import Table
from modelyard.cli.tables.writing import Sheet
from modelyard.errors import ModelyardError

CLEAN = "city,area,rooms\nZürich,1200.5,3\nOslo,,2\n"
HOUSES = [{"city": "Zürich", "area": 1200.5, "rooms": 3}, {"city": "Oslo", "area": None, "rooms": 2}]


@pytest.fixture
def read(tmp_path):
    def read(content, name="rows", **options):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        found = read_input(str(path), Reading(**options), raw=False, fields=["instances"])
        return found if isinstance(found, Body) else list(found)

    return read


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        "city;area;rooms\r\nZürich;1.200,5;3\r\nOslo;;2\r\n;;\r\n",
        "sep=;\ncity;area;rooms\nZürich;1\u00a0200,5;3\nOslo;#N/A;2",
        '\n"rooms", "city", "area"\n\n"3", "Zürich", "1,200.50"\n2, Oslo , NA\n\n',
        'city,area,rooms,,\nZürich,"1200,5",3,,\nOslo,,2,,\n',
        ",city,area,rooms\n0,Zürich,1200.5,3\n1,Oslo,,2\n",
        "Houses for sale,,\n\n" + CLEAN,
        '[{"city": "Zürich", "area": 1200.5, "rooms": 3}, {"city": "Oslo", "area": NaN, "rooms": 2}]',
        '{"city": "Zürich", "area": 1200.5, "rooms": 3}\r\n{"city": "Oslo", "area": null, "rooms": 2}\r\n',
        '{"city": ["Zürich", "Oslo"], "area": [1200.5, null], "rooms": [3, 2]}'.encode("utf-16"),
    ],
)
def test_every_way_to_save_a_table_gives_the_same_rows(read, content):
    assert read(content) == HOUSES


@pytest.mark.parametrize("orient", ["columns", "index", "records", "split", "table"])
def test_json_from_pandas_gives_its_rows(read, orient):
    index = {"index": False} if orient == "table" else {}
    assert read(pd.DataFrame(HOUSES, index=[7, 3]).to_json(orient=orient, **index)) == HOUSES


def test_records_keep_one_order_of_columns_whichever_begins_a_batch(read):
    rows = read('[{"a": 1, "b": 2, "c": 3}, {"c": 3, "b": 2, "a": 1}, {"c": 3, "a": 1}]')
    assert ["".join(row) for row in rows] == ["abc", "abc", "ac"]


def test_options_for_csv_are_not_ignored_for_json(read):
    with pytest.raises(click.UsageError, match="are for CSV"):
        read('[{"a": 1, "b": 2}]', columns=("b", "a"))


@pytest.mark.parametrize(
    ("content", "options", "rows"),
    [
        ("5,1;3,5\n4,9;-3\n", {}, [[5.1, 3.5], [4.9, -3]]),
        ("1.234,2\n", {}, [[1.234, 2]]),
        ("1,234;2\n", {}, [[1.234, 2]]),
        ("1.234;2\n", {"decimal": ","}, [[1234, 2]]),
        ("Oslo,1\nRome,2\n", {}, [["Oslo", 1], ["Rome", 2]]),
        ("0,1\n5,6\n", {"header": False}, [[0, 1], [5, 6]]),
        ('text\n"good, and\nlong"\nNA\n', {"header": True}, [["good, and\nlong"], ["NA"]]),
        ("id,b,a\n7,1,TRUE\n", {"columns": ("a", "2")}, [{"a": True, "b": 1}]),
        ("a,b\n1,2\n", {"positional": True}, [[1, 2]]),
        ("zip,n\n01234,2\n", {"texts": ("zip",)}, [{"zip": "01234", "n": 2}]),
        ("month,n\n01,2\n", {"numbers": ("month",)}, [{"month": 1, "n": 2}]),
        ("Zürich,1\n".encode("cp1252"), {"encoding": "cp1252"}, [["Zürich", 1]]),
        ("[1, 2.5]", {}, [[1, 2.5]]),
        ('["good", "bad"]', {}, ["good", "bad"]),
        ('{"instances": [[1]]}', {}, Body({"instances": [[1]]})),
    ],
)
def test_rows_and_options(read, content, options, rows):
    assert read(content, **options) == rows


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (" \n", "is empty"),
        ("a,b\n1,2\n3\n", r"rows:3: has 1 cell\(s\), and the first row has 2"),
        ("a,b\n1,2\n3,4,5\n", "rows:3: has 3 cell"),
        ('a,b\n1,2\n"3,4\n5,6\n', "rows:3: .* check the quotes"),
        ("a;b\n1.234;2\n", "rows:2: the mark in '1.234' may set off decimals or thousands"),
        ('a,b\n"1,234",2\n', "rows:2: the mark in '1,234'"),
        ("a;b\n1.5;2\n1,5;3\n", "rows:3: '1,5' is no number where the decimal mark is '.'"),
        ("good\nbad\n", "add --header or --no-header"),
        ("0,1,2\n5.1,3.5,1.4\n", "add --header or --no-header"),
        ("5.1x,3.5\n4.9,3.0\n", "add --header or --no-header"),
        ("a,a\n1,2\n", "column 1 shares the name 'a'"),
        ("a,b\n1e999,2\n", "rows:2: 1e999 is too large"),
        ("Zürich,1\n".encode("cp1252"), "--encoding cp1252"),
        (b"PK\x03\x04", "save it as CSV"),
        ("[[1, 2],]", "not valid JSON: .* line 1"),
        ('{"a": 1, "a": 2}', "the key 'a' is repeated"),
        ('{"a": [1], "b": []}', "the columns differ in length"),
        pytest.param("[" * 100_000, "nested too deeply", id="deep"),
    ],
)
def test_what_is_wrong_or_open_is_named(read, content, message):
    with pytest.raises(ModelyardError, match=message):
        read(content)


def test_a_stray_word_among_numbers_and_a_total_are_pointed_out(read, capsys):
    assert read("a,b\nx,1\ny,#DIV/0!\nTotal,1\n")[0] == {"a": "x", "b": "1"}
    warnings = capsys.readouterr().err
    assert "rows:3: '#DIV/0!' is no number, so all of column 'b' is sent as text" in warnings
    assert "rows:4: begins with 'Total'" in warnings


def test_codes_keep_their_zeros_and_what_may_be_a_word_is_pointed_out(read, capsys):
    rows = read("zip,region,n\n90210,NA,0\n01234,NA,0.5\n")
    assert rows == [{"zip": "90210", "region": None, "n": 0}, {"zip": "01234", "region": None, "n": 0.5}]
    zeros, word = capsys.readouterr().err.splitlines()
    assert "rows:3: '01234' has a leading zero, so column 'zip' is sent as text" in zeros
    assert "rows:2: 'NA' is sent as missing, like all of column 'region'" in word


@pytest.mark.parametrize("content", ["a,b\n1,2\n,\n3,4\n,\n", 'a\n1\n""\n\n3\n'])
def test_an_empty_row_that_shifts_the_later_predictions_is_pointed_out(read, capsys, content):
    assert len(read(content)) == 2
    assert "rows:3: 1 row(s) of empty cells get no prediction" in capsys.readouterr().err


def test_options_that_the_file_cannot_meet_are_refused(read):
    with pytest.raises(ModelyardError, match="rows:2: 'Zürich' is no number, and --numbers names"):
        read(CLEAN, numbers=("city",))
    with pytest.raises(ModelyardError, match="names a column twice"):
        read(CLEAN, columns=("area", "2", "rooms"))


def test_an_input_past_the_limit_is_refused(read, monkeypatch):
    monkeypatch.setattr(inputs, "MAX_INPUT_BYTES", 10)
    with pytest.raises(ModelyardError, match="split it"):
        read(CLEAN)


@given(st.text(',;\t"\n\r 01.-eE\x00a', max_size=30))
def test_any_text_gives_rows_or_a_message(text):
    try:
        table = Table("rows", text, Reading())
        assert len(list(table)) == len(table) > 0
    except ModelyardError as error:
        assert str(error).startswith("rows")


def test_predictions_come_back_in_the_files_own_dialect(capsys):
    sheet = Sheet(Table("rows", "id;x\n7;-1,5\n8;2\n", Reading(columns=("x",))))
    sheet.add([{"label": "a;b", "p": [0.25, -1]}])
    sheet.add([{"label": None, "p": [1e-07, 2]}])
    assert capsys.readouterr().out == 'id;x;label;p.0;p.1\n7;-1,5;"a;b";0,25;-1\n8;2;;1e-07;2\n'


@pytest.mark.parametrize("text", ["=1+1", "+A1", "-A1", "@SUM(A1)", "\t=1", "\r=1", "a;=1", 'a;"=1', "a\n=1"])
def test_no_cell_is_a_formula_wherever_a_spreadsheet_splits(text, capsys):
    Sheet(None).add([{text: text}])
    written = capsys.readouterr().out
    for delimiter in ",;\t":
        cells = [cell for row in csv.reader(io.StringIO(written), delimiter=delimiter) for cell in row]
        assert cells
        assert not [cell for cell in cells if cell.lstrip().startswith(tuple("=+-@"))]


def test_records_fit_the_inputs_that_a_v2_server_declares():
    rows = [{"b": 1, "a": "x"}, {"b": 2, "a": "y"}]
    named = [
        {"name": "a", "datatype": "BYTES", "shape": [-1, 1]},
        {"name": "b", "datatype": "FP32", "shape": [-1]},
    ]
    assert v2_request(rows, {"inputs": named})["inputs"] == [
        {"name": "a", "datatype": "BYTES", "shape": [2, 1], "data": ["x", "y"]},
        {"name": "b", "datatype": "FP32", "shape": [2], "data": [1, 2]},
    ]
    matrix = {"name": "X", "datatype": "FP32", "shape": [-1, 2]}
    assert v2_request([{"p": 1, "q": 2}], {"inputs": [matrix]}) == {
        "inputs": [matrix | {"shape": [1, 2], "data": [1, 2]}]
    }


def test_a_reply_is_split_only_if_it_has_a_prediction_for_each_row():
    outputs = [
        {"name": "l", "shape": [2], "data": [0, 1]},
        {"name": "p", "shape": [2, 2], "data": [1, 2, 3, 4]},
    ]
    assert predictions_in({"outputs": outputs}, 2) == [{"l": 0, "p": [1, 2]}, {"l": 1, "p": [3, 4]}]
    assert predictions_in({"predictions": [1]}, 2) is None
    assert predictions_in({"a": {"predictions": [1]}, "b": {"error": "down"}}, 1) is None
