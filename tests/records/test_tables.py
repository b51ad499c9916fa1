import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nimdtl._records import read_table, require_column, to_dates, to_numbers, write_table

CLEAN = "id,site,age\n007,Zürich,71.5\n010,Besançon,89\n011,Köln,\n"
SAVED_FORMS = {
    "clean": CLEAN.encode(),
    "tabs": CLEAN.replace(",", "\t").encode(),
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ",").encode(),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "UTF-16": CLEAN.encode("utf-16"),
    "Windows-1252": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "old Mac line ends": CLEAN.replace("\n", "\r").encode(),
    "decomposed accents": CLEAN.replace("ü", "u\u0308").encode(),
    "title rows": f"Memory clinic\nExported,2011-02-03\n\n{CLEAN}".encode(),
    "separator line": f"sep=,\n{CLEAN}".encode(),
    "code fence": f"```csv\n{CLEAN}```\n".encode(),
    "empty rows": CLEAN.replace("\n010", "\n\n,,\n  \n010").encode(),
    "stray spaces": CLEAN.replace(",", " , ").encode(),
    "trailing separators": CLEAN.replace("\n", ",\n").encode(),
    "n/a": CLEAN.replace("Köln,", "Köln,n/a").encode(),
    "top-coded age": CLEAN.replace("89", "89+").encode(),
    "spaces as separators": CLEAN.replace("Köln,", "Köln,NA").replace(",", "  ").encode(),
}


def assert_clean(table):
    assert list(table) == ["id", "site", "age"]
    assert list(table["id"]) == ["007", "010", "011"]
    assert list(table["site"]) == ["Zürich", "Besançon", "Köln"]
    np.testing.assert_array_equal(to_numbers(table, ["age"])["age"], [71.5, 89, np.nan])


@pytest.fixture
def read(tmp_path):
    def read(content, name="table.csv"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(tmp_path / name)

    return read


@pytest.mark.parametrize("form", SAVED_FORMS)
def test_saved_forms_read_as_the_clean_file(read, form):
    assert_clean(read(SAVED_FORMS[form]))


def test_spreadsheet_reads_as_the_clean_file(tmp_path):
    book = pytest.importorskip("openpyxl").Workbook()
    book.active.append(["Cover sheet"])
    sheet = book.create_sheet()
    rows = [["007", "Zürich", 71.5], ["010", "Besançon", 89], ["011", "Köln", None]]
    for row in [["Memory clinic"], [], ["id", "site", "age"], *rows]:
        sheet.append(row)
    book.save(tmp_path / "table.xlsx")
    table = read_table(tmp_path / "table.xlsx")
    assert_clean(table)
    assert list(table.index) == [4, 5, 6]


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        ("", "t.csv", "is empty"),
        ("id,age\n", "t.csv", "no rows of data"),
        ("id,dx,age\n1,AD,70\n2,AD,70,5\n3,AD,1\n", "t.csv", "row 3 has 4 cells"),
        ("id,dx,age\n1,AD,70\n2,70", "t.csv", "row 3 has 2 cells"),
        ('id,dx\n1,AD\n2,"AD\n3,CN\n', "t.csv", "row 3.*stray quote"),
        ("id,age,age\n1,70,71\n", "t.csv", "named 'age'"),
        (bytes(range(256)), "t.csv", "not a table of text"),
        (b"PK\x03\x04 cut short", "t.xlsx", "damaged"),
    ],
)
def test_broken_files_are_refused_with_the_cause(read, content, name, message):
    with pytest.raises(ValueError, match=message):
        read(content, name)


def test_size_limit(read, monkeypatch):
    monkeypatch.setattr("nimdtl._records._files.MAX_TABLE_BYTES", 10)
    with pytest.raises(ValueError, match="limit for tables"):
        read(CLEAN)


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("a;b\n1,234;0,5\n", 1.234),
        ("a;b\n1,234;0.5\n", 1234),
        ("a;b\n1.234;1.000,5\n", 1234),
        ("a;b\n1.234;7\n", 1.234),
        ('a,b\n1.234,"Smith, J"\n', 1.234),
        ("a;b\n1\u00a0234,5;7\n", 1234.5),
        ("a;b\n−1,5e3;7\n", -1500),
    ],
)
def test_separators_are_read_as_the_table_shows(read, content, expected):
    assert to_numbers(read(content), ["a"]).iloc[0, 0] == expected


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ("1,234", "could be 1.234 or 1234"),
        ("about 5", "is not a number"),
        ("inf", "is not a number"),
        ("1e999", "is not a number"),
        ("1_0", "is not a number"),
    ],
)
def test_doubtful_numbers_are_named(read, cell, message):
    with pytest.raises(ValueError, match=f"table.csv, row 3, column 'a': '{cell}' {message}"):
        to_numbers(read(f"id;a\nx;1\ny;{cell}\n"), ["a"])


@pytest.mark.parametrize(
    "dates", ["2011-02-03 10:00|2011-02-13", "2/3/11|2/13/11", "3/2/2011|13/2/2011"]
)
def test_dates(read, dates):
    table = read("id,date\na,{}\nb,{}\n".format(*dates.split("|")))
    assert list(to_dates(table, "date")) == [pd.Timestamp(2011, 2, 3), pd.Timestamp(2011, 2, 13)]


def test_ambiguous_dates_are_named(read):
    with pytest.raises(ValueError, match=r"row 3.*'01/02/2011' .*month"):
        to_dates(read("id,date\na,01/01/2011\nb,01/02/2011\n"), "date")


def test_columns_are_found_whatever_their_spelling(read):
    table = read("PTID,DX.bl\n1,AD\n")
    assert require_column(table, "dx_bl") == "DX.bl"
    with pytest.raises(ValueError, match=r"'DX'.*DX.bl, PTID"):
        require_column(table, "DX")


def test_formulas_are_written_as_text_and_numbers_as_numbers(tmp_path):
    ids = pd.Index(["=1+1", "-1", "@a", "<b>"], name="id")
    write_table(pd.DataFrame({"=x": [-0.5, np.nan, 1, 2]}, index=ids), tmp_path / "t.tsv")
    written = (tmp_path / "t.tsv").read_text()
    assert written == "id\t'=x\n'=1+1\t-0.5\n-1\tn/a\n'@a\t1.0\n<b>\t2.0\n"


@given(
    texts=st.lists(st.text("=+-@'\",;\t\n<b>1é ", min_size=1).map("{}x".format), min_size=1),
    number=st.floats(allow_infinity=False),
    suffix=st.sampled_from([".csv", ".tsv"]),
)
def test_what_is_written_reads_back(tmp_path_factory, texts, number, suffix):
    texts = [text.strip() for text in texts]
    path = tmp_path_factory.mktemp("round") / f"table{suffix}"
    write_table(pd.DataFrame({"text": texts, "number": number}), path)
    table = read_table(path)
    assert list(table["text"]) == texts
    np.testing.assert_array_equal(to_numbers(table, ["number"])["number"], number)


@pytest.mark.parametrize("text", ["Aβ42", "Aβ+", "ε4", "≥65"])
def test_valid_utf8_is_never_taken_for_another_encoding(text, tmp_path):
    (tmp_path / "table.csv").write_text(f"id,{text}\n1,{text}\n2,{text}\n", encoding="utf-8")
    assert read_table(tmp_path / "table.csv")[text].tolist() == [text, text]


def numbers_or_error(table, name):
    try:
        return to_numbers(table, [name])[name].astype(str).tolist()
    except ValueError as error:
        return str(error)


@given(
    rows=st.lists(
        st.lists(
            st.sampled_from(
                [
                    *2 * ["1.230", "0.5", " 7 ", "-1e3", "", "n/a"],
                    "1,5",
                    "1,234",
                    "89+",
                    "inf",
                    "一",
                ]
            ),
            min_size=3,
            max_size=3,
        ),
        max_size=3,
    ),
    usual=st.sampled_from(["1.230", "2", ""]),
    place=st.sampled_from([0, 70]),
)
def test_reading_as_numbers_changes_no_value_and_no_message(tmp_path_factory, rows, usual, place):
    body = [[usual] * 3] * 70
    lines = [["a", "b", "c"], *body[:place], *rows, *body[place:]]
    path = tmp_path_factory.mktemp("numbers") / "table.csv"
    path.write_text("".join(f"007;{';'.join(cells)}\n" for cells in lines), encoding="utf-8")
    text, quick = read_table(path), read_table(path, as_numbers=lambda names: ["a", "b"])
    assert quick[["007", "c"]].equals(text[["007", "c"]])
    for name in "abc":
        assert numbers_or_error(quick, name) == numbers_or_error(text, name)


def test_only_the_allowed_columns_come_as_numbers(tmp_path):
    (tmp_path / "t.csv").write_text('Title\na,id,b,dx\n0.1,007,,AD\n\n"2",1.10,3,"C\nN"\n4,8,5,\n')
    table = read_table(tmp_path / "t.csv", as_numbers=lambda names: ["a", "b", "dx"])
    assert list(table.index) == [3, 5, 7]
    assert table.fillna(-1).to_dict("list") == {
        "a": [0.1, 2, 4],
        "id": ["007", "1.10", "8"],
        "b": [-1, 3, 5],
        "dx": ["AD", "C\nN", ""],
    }
