"""CSV, TSV and xlsx as people save them."""

import csv
import datetime
import io
import logging

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import sigsim
from reference import columns, matrix
from sigsim.inputs import limits

CLEAN = "site,Poa,Lolium,Bellis\nNörd,1200,0,3.5\n007,0,25,1.25\nNA,15,20,0\n"
VALUES = [[1200, 0, 3.5], [0, 25, 1.25], [15, 20, 0]]
IDS = ["Nörd", "007", "NA"]


def semicolons(text):
    return text.replace(",", ";").replace(".", ",")


SAVED = {
    "clean": lambda text: text,
    "tabs": lambda text: text.replace(",", "\t"),
    "tabs and decimal commas": lambda text: semicolons(text).replace(";", "\t"),
    "semicolons": lambda text: text.replace(",", ";"),
    "decimal commas": semicolons,
    "hint": lambda text: "sep=;\n" + semicolons(text),
    "mark": lambda text: "\ufeff" + text,
    "utf-16": lambda text: text.encode("utf-16"),
    "utf-16 without a mark": lambda text: text.encode("utf-16-be"),
    "utf-32": lambda text: text.encode("utf-32"),
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "mixed line ends": lambda text: text.replace("\n", "\r", 2),
    "no last newline": lambda text: text.rstrip(),
    "title": lambda text: "Meadows, 2026\n\n" + text,
    "padded title": lambda text: "Meadows,,,\nExported,2026-01-31,,\n,,,\n" + text,
    "comments": lambda text: "# one, two, three, four\n# five\n" + text,
    "group names": lambda text: ",grasses,,herbs\n" + text,
    "blank rows": lambda text: text.replace("\n", "\n \n") + ",,,\n" + '"","","",""\n',
    "spaces": lambda text: text.replace(",", ", "),
    "spaces in the header": lambda text: text.replace("Poa", " Poa "),
    "margin": lambda text: "".join(f",{line},\n" for line in text.splitlines()),
    "separator after each row": lambda text: text.replace("\n", ",\n").replace("s,\n", "s\n"),
    "quotes": lambda text: '"' + text.replace(",", '","').replace("\n", '"\n"')[:-1],
    "write.csv": lambda text: text.replace("site", '""'),
    "write.csv2": lambda text: semicolons(text.replace("site", '""')),
    "write.table": lambda text: text.replace("site,", "").replace(",", "\t"),
    "other spellings": lambda text: text.replace("1200", "1.2E3").replace(",15", ",+15"),
}


@pytest.mark.parametrize("partition_rows", [None, 1])
@pytest.mark.parametrize("form", SAVED)
def test_every_way_of_saving_gives_one_table(form, partition_rows, read):
    table = read(SAVED[form](CLEAN), partition_rows=partition_rows)
    assert (table.features, matrix(table)) == (["Poa", "Lolium", "Bellis"], VALUES)
    assert list(columns(table).values()) == [IDS]


def test_spaces_part_the_cells_of_a_txt_file(read, device):
    table = read(CLEAN.replace("site,", "").replace(",", "  "), "a.txt", device=device)
    assert (matrix(table), columns(table)) == (VALUES, {"id": IDS})


def test_latin_1_is_read_with_a_warning_and_other_encodings_when_named(read):
    with pytest.warns(UserWarning, match="line 2: the text is not UTF-8.* Windows-1252"):
        assert columns(read(CLEAN.encode("latin-1")))["site"] == IDS
    late = "id,a\n" + "x,1\n" * 500 + "é,2\n"
    with pytest.warns(UserWarning, match="line 502"):
        assert columns(read(late.encode("latin-1"), partition_rows=100))["id"][-1] == "é"
    assert columns(read("id,a\nЖ,1\n".encode("cp1251"), encoding="cp1251"))["id"] == ["Ж"]


def test_the_shape_is_reported(read, caplog):
    with caplog.at_level(logging.INFO, "sigsim"):
        read("A title\n" + semicolons(CLEAN))
    assert caplog.messages[0].endswith(
        "a.csv: 3 rows x 3 features ('Poa' to 'Bellis'); ids from 'site'; "
        "the table begins on line 2; decimal commas"
    )


@pytest.mark.parametrize("partition_rows", [None, 1])
@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("id,a,b\nx,1,2\n\ny,3\n", r"line 4 \(row 1\): the row has 2 cells, but the table has 3"),
        ("id,a,b\nx,1,2\ny,3,4,5\nz,1,1\n", "line 3 .* 4 cells.* must be in quotes"),
        ("id,a,b\nx,1,5,2\ny,3,4,5\n", "4 cells"),
        ("id,a,b\nx,1,2\ny,3,\n", "line 3 .*, column 'b': the value is missing"),
        ("id,a,b\nx,1,2\ny,NA,2\n", "column 'a': the value is missing"),
        ("id,a,b\nx,1,2\ny,3x,2\n", "column 'a': '3x' is not a number"),
        ("id,a,b\nx,1,2\ny,0x10,2\n", "'0x10' is not a number"),
        ("id,a,b\nx,1,2\ny,inf,2\n", "line 3 .* inf is not finite"),
        ('id,a,b\nx,1,2\ny,"1,200",2\n', "'1,200' is not a number with the decimal mark '.'"),
        ("id;a;b\nx;1,5;2\ny;1.5;2\n", "'1,5' is not a number with the decimal mark '.'"),
        ("id;a;b\nx;1.200;2\n", "1.500 could be fractions or thousands; set decimal"),
        ("id\ta\tb\nx\t1,200\t2\n", "1,500 could be fractions or thousands"),
        ('id,a,b\nx,1,2\n"y,1,2\nz,1,2\n', "line 3: a quoted cell is never closed"),
        ('id,a,b\nx,1,2\n"y" z,1,2\n', "line 3: a quote is out of place"),
        ("id,a,a\nx,1,2\n", "2 columns named 'a'"),
        ("1,2,3\n4,5,6\n", "line 1 holds numbers where a header would have names"),
        ("x,2,3\ny,5,6\n", "set header"),
        ("id,name,mw,a\nx,y,1,2\n", "unclear .* numbers: 'mw', 'a'. Columns of text: 'name'"),
        ("id,mw,f1,f2,f3\nx,1,1,2,3\n", "unclear .* 'mw' is not numbered as 'f1' is"),
        ("id,f1,f2,f3,f4\nx,1,n.d.,3,4\n", "'f2' is named like 'f4', but does not hold plain"),
        ("f1,f2,f3\n01,2,3\n4,5,6\n", "'f1' is named like 'f3'"),
        ("plot,a,b\n4,1,2\n9,3,4\n", "'plot' may not be a feature"),
        ("id,a,b,Total\nx,1,2,3\n", "'Total' may not be a feature"),
        ("q,a,b\n1,1,2\n2,3,4\n3,0,0\n", "'q' seems to number the rows"),
        ("id,a,,b\nx,1,2,3\n", "column 3 has no name"),
        ("PlotID,a,b\n101,1,2\n", "'PlotID' may not be a feature"),
        ("id,a,wet\nx,1,TRUE\n", "'wet' may not be a feature"),
        ("id,name\nx,y\n", "none holds numbers"),
        ("id,a\né,1\n".encode() + b"\xe9,2\n", "line 3: the text is not UTF-8 here"),
        ("id,a\nx,1\n".encode("utf-16")[:-1], "cut off, or is not utf-16"),
        (b"PK\x03\x04 a workbook", "is binary"),
    ],
)
def test_what_could_be_misread_is_refused(text, message, partition_rows, read):
    with pytest.raises(sigsim.InputError, match=rf"a\.csv.*{message}"):
        read(text, partition_rows=partition_rows).persist()


def test_options_settle_what_is_unclear(read):
    assert matrix(read("id;a;b\nx;1.200;2\n", decimal=",")) == [[1200, 2]]
    assert matrix(read("id;a;b\nx;1.200;2\n", decimal=".")) == [[1.2, 2]]
    assert matrix(read('id,a,b\nx,"1,200.5",1 000\n', decimal=".")) == [[1200.5, 1000]]
    assert read("1,2,3\n4,5,6\n", header=True).features == ["1", "2", "3"]
    bare = read("x,2,3\ny,5,6\n", header=False)
    assert (bare.features, matrix(bare), columns(bare)) == (
        None,
        [[2, 3], [5, 6]],
        {"1": ["x", "y"]},
    )
    table = read("Key ,name,mw,a,b,c\nx,y,9,1,2,3\n", id="key", signature=["a:b", "C"])
    assert (table.features, table.columns) == (["a", "b", "c"], ["name", "mw"])
    with pytest.raises(sigsim.InputError, match="holds strings of digits"):
        read("id,fp\nx,0110\n", signature="fp")


def test_what_is_clear_needs_no_options(read):
    assert read("sample,400,402\nx,1,2\n").features == ["400", "402"]
    assert read("species,1,2\nPoa,1,2\n", transpose=True).features == ["Poa"]
    assert read("id,name,f1,f2,f3\nx,y,1,2,3\n").columns == ["name"]
    assert columns(read("a,b\n1,2\n5,6\n")) == {"id": [0, 1]}
    assert columns(read("V1,V2,V3\nx,1,2\n")) == {"V1": ["x"]}
    assert columns(read("a,b,site\n1,2,x\n")) == {"site": ["x"]}
    assert columns(read(",id,a\n0,x,1\n")) == {"row_id": [0], "id": ["x"]}
    assert matrix(read("ID,a,b\n1,TRUE,false\n")) == [[1, 0]]


def test_a_row_of_totals_is_pointed_out(read):
    for transpose in (False, True):
        with pytest.warns(UserWarning, match="the last row of .*'Total'"):
            read(CLEAN + "Total,1215,45,4.75\n", transpose=transpose)


def test_a_columns_type_rests_on_all_of_its_cells(read):
    rows = [f"{n},1,{n},{n},{n},NA,TRUE,," for n in range(300)]
    text = "\n".join(["id,a,n,x,code,gap,flag,none,word", *rows, "1e3,1.5,+3,0.5,007,4,,,NA"])
    table = read(text, signature="a", partition_rows=50)
    assert table.npartitions > 4
    last = {name: values[-1] for name, values in columns(table).items()}
    assert last == {
        **{"id": "1e3", "n": 3, "x": 0.5, "code": "007", "gap": 4},
        **{"flag": None, "none": None, "word": "NA"},
    }
    assert len(table.where("n < 10 and x < 5 and gap is null and flag")) == 5
    assert table.to_dask_array().dtype == np.float64


CELLS = st.text(alphabet=' ,;"\n\r\tx=é', min_size=1, max_size=6).map("x{}x".format)


@given(st.lists(st.tuples(CELLS, CELLS), min_size=1, max_size=12), st.integers(1, 4))
def test_chunks_never_cut_a_quoted_cell(read, cells, partition_rows):
    stream = io.StringIO()
    rows = [(id, note, n) for n, (id, note) in enumerate([("a", "b")] * 30 + cells)]
    csv.writer(stream).writerows([("id", "note", "a"), *rows])
    table = read(stream.getvalue(), signature="a", partition_rows=partition_rows)
    found = columns(table)
    assert list(zip(found["id"], found["note"], np.ravel(matrix(table)), strict=True)) == rows


@pytest.mark.parametrize("partition_rows", [None, 1])
def test_transpose(partition_rows, read, device):
    text = "otu,s1,007,taxon\nb,1,0,k; p\na,2,5,k; q\n"
    table = read(text, transpose=True, device=device, partition_rows=partition_rows)
    assert (table.features, matrix(table)) == (["b", "a"], [[1, 2], [0, 5]])
    assert columns(table) == {"id": ["s1", "007"]}
    with pytest.raises(sigsim.InputError, match="column '007': on line 3, '5x' is not a number"):
        read(text.replace("5", "5x"), transpose=True, partition_rows=partition_rows)
    with pytest.raises(sigsim.InputError, match="the feature 'b' more than once"):
        read(text.replace("\na", "\nb"), transpose=True)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("otu,s1,s2\na,1,<0.01\nb,5,<0.01\nc,1,99\n", "column 's2': on line 2, '<0.01' is not"),
        ("No,species,s1\n1,Abies,5\n", "which of 'No', 'species' names the features"),
        (",species,s1\n0,Abies,5\n", "names the features"),
        ("gene,Length,s1\na,1200,5\n", "'Length' may not be one"),
    ],
)
def test_a_transposed_table_loses_and_gains_no_row_unsaid(text, message, read):
    with pytest.raises(sigsim.InputError, match=message):
        read(text, transpose=True)
    with pytest.warns(UserWarning, match="left out 's2', with no numbers"):
        assert matrix(read("otu,s1,s2\na,05,-\n", transpose=True)) == [[5]]


def test_no_row_passes_for_a_comment_or_a_title(read):
    assert columns(read("#id,a\n#1,5\n# a note\n2,6\n")) == {"#id": ["#1", "2"]}
    assert len(read("id,name,,a\nx,y,z,NA\nw,y,1,2\nv,y,3,4\n", signature="a")) == 3
    with pytest.raises(sigsim.InputError, match=r"line 1 .* missing"):
        read("s1,,\ns2,1,2\ns3,1,2\n", header=False).persist()
    with pytest.warns(UserWarning, match="seems to hold rows"):
        read('id\tnote\ta\nx\t"open\t1\ny\tend"\t2\n', signature="a")


def test_codes_that_look_like_exponents_stay_text(read):
    found = columns(read("id,lot,p,a\nx,12E4,1e-05,1e3\ny,7,1,1\n", signature="a"))
    assert (found["lot"], found["p"]) == (["12E4", "7"], [1e-5, 1])


def test_a_file_that_changes_is_noticed(read, tmp_path):
    table = read(CLEAN)
    (tmp_path / "a.csv").write_text(CLEAN.replace("25", "26"))
    with pytest.raises(sigsim.InputError, match="has changed since it was opened"):
        table.persist()


def test_the_limits(read, monkeypatch):
    monkeypatch.setattr(limits, "LONGEST_RECORD", 1000)
    monkeypatch.setattr(limits, "MOST_FEATURES", 50)
    body = "id,a\n" + "x,1\n" * 300
    for text, message in (
        ("a" * 1001, "line 1: the line or record is longer than the limit"),
        (body + "x" * 2000 + ",1\n", "line 302: the line or record is longer"),
        (body + '"' + "x\n" * 2000, "line 302: a quoted cell is longer"),
        ("a," * 60, "line 1: a width of 60 is over the limit of 50"),
        (body + "1," * 60, "line 302: the row has more cells than the limit"),
    ):
        with pytest.raises(sigsim.InputError, match=message):
            read(text, partition_rows=20)


def workbook(**sheets):
    book, stream = openpyxl.Workbook(), io.BytesIO()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
        sheet["B4"].number_format = "000"
    book.save(stream)
    return stream.getvalue()


def test_a_workbook(read, device):
    day = datetime.datetime(2026, 1, 31)
    rows = [
        ["Meadows"],
        [],
        [None, "ID", "a", "b", "day"],
        [None, 7, 1, 2.5, day],
        [None, "x", 3, "4"],
    ]
    table = read(workbook(data=rows), "a.xlsx", signature="a:b", device=device)
    assert matrix(table) == [[1, 2.5], [3, 4]]
    assert columns(table) == {"ID": ["007", "x"], "day": ["2026-01-31", None]}


def test_a_bad_workbook_is_named(read):
    two = workbook(one=[["id", "a"], ["x", 1]], two=[["id", "a"], ["x", 2], ["y", "=1+1"]])
    assert matrix(read(two, "a.xlsx", sheet="One")) == [[1]]
    for contents, options, message in (
        (two, {}, "has the sheets .*'one', 'two'; set sheet"),
        (two, {"sheet": "three"}, "has no sheet 'three'"),
        (two, {"sheet": "two"}, r"sheet row 3 \(row 1\), column 'a': the value is missing"),
        (two[:-50], {}, "is cut off, damaged"),
        (b"id,a\n", {}, "not an .xlsx workbook"),
    ):
        with pytest.raises(sigsim.InputError, match=message):
            read(contents, "a.xlsx", **options).persist()


def test_pandas_writes_what_is_read(tmp_path):
    frame = pd.DataFrame(np.random.default_rng(0).random((20, 4)), columns=list("abcd"))
    frame.to_csv(tmp_path / "a.csv")
    assert matrix(sigsim.read(tmp_path / "a.csv")) == frame.to_numpy().tolist()
