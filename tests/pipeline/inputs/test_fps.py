import gzip
from functools import partial

import numpy as np
import pytest

import sigsim
from reference import on_host, write_fps

TEXT = b'#FPS1\n#num_bits=12\n0108\tfirst one \nFF0f\t007\n0000\t#3, "q"\n'


@pytest.fixture
def read(read):
    return partial(read, name="a.fps")


@pytest.mark.parametrize("partition_rows", [None, 1])
@pytest.mark.parametrize(
    "change",
    [
        lambda text: text,
        lambda text: text.replace(b"\n", b"\r\n"),
        lambda text: b"\xef\xbb\xbf" + text,
        lambda text: text.replace(b"\n", b"\n\n") + b" \t\n",
        lambda text: text.replace(b"#FPS1\n", b""),
        lambda text: text.replace(b"\n", b"\r"),
        lambda text: text.decode().encode("utf-16"),
        gzip.compress,
    ],
)
def test_bits_and_ids(change, partition_rows, read, device):
    library = read(change(TEXT), device=device, partition_rows=partition_rows)
    bits = on_host(library.to_dask_array())
    assert [np.flatnonzero(row).tolist() for row in bits] == [[0, 11], list(range(12)), []]
    assert on_host(library.column("id")).tolist() == ["first one ", "007", '#3, "q"']


def test_without_a_header_the_width_is_the_first_records(read):
    assert read(b"0108\ta\n").width == 16
    assert read(b"\xef\xbb\xbf0108\ta\n", width=12).search([1] * 12)["score"][0] == 2 / 12


def test_further_fields_are_metadata(read):
    library = read(b"01\ta\tCCO\t1.50\n02\tb\n03\tc\t\n", name="a.fps.gz")
    assert library.columns == ["field_3", "field_4"]
    assert on_host(library.column("field_3")).tolist() == ["CCO", None, ""]
    assert on_host(library.column("field_4")).tolist() == ["1.50", None, None]


def test_a_header_alone_is_an_empty_table(read, device):
    library = read(b"#FPS1\n#num_bits=8\n", device=device)
    assert len(library) == 0
    assert library.search([1] * 8).empty


def test_a_missing_final_newline_warns(read):
    with pytest.warns(UserWarning, match="last id 'CHEM' may be cut off"):
        assert len(read(b"01\ta\n02\tCHEM")) == 2


@pytest.mark.parametrize("partition_rows", [None, 1, 2])
@pytest.mark.parametrize(
    ("record", "message"),
    [
        (b"01\tx\n", "has 2 hex digits, but its width needs 4"),
        (b"010203\tx\n", "has 6 hex digits"),
        (b"01zz\tx\n", "found 'z'"),
        (b"0102 x\n", "found ' '"),
        (b"0102\n", "not followed by a tab and an id"),
        (b"0102\t\n", "not followed by a tab and an id"),
        (b"01", "the file is cut off"),
        (b"0110\tx\n", "a bit is set beyond the width of 12"),
        (b"0102\tx\r0102\ty\n", "not CR"),
        (b"#FPS1\n", "header line comes after"),
    ],
)
def test_a_bad_record_is_named(record, message, partition_rows, read, device):
    library = read(TEXT + b"\n" + record, device=device, partition_rows=partition_rows)
    with pytest.raises(sigsim.InputError, match=rf"a\.fps, line 7 \(row 3\): .*{message}"):
        library.persist()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (b"", "no fingerprints"),
        (b"#FPS1\n#num_bits=10", "line 2: the file is cut off"),
        (b"#num_bits=-1\n", "num_bits must be a positive number"),
        (b"#FPC1\n1,2\ta\n", "line 1: the file is FPC1, but its name says FPS1"),
        (b"#num_bits=99999999999\n", "over the limit of 16,777,216"),
        ("01\té\n".encode() + b"02\t\xe9\n", "line 2: the text is not UTF-8"),
    ],
)
def test_a_bad_file_is_named(text, message, read):
    with pytest.raises(sigsim.InputError, match=rf"a\.fps.*{message}"):
        read(text)


def test_a_cut_off_gzip_file_is_refused(read, tmp_path):
    text = write_fps(tmp_path / "b.fps", np.random.default_rng(0).random((500, 64)) < 0.5)
    with pytest.raises(sigsim.InputError, match=r"line \d\d+: the gzip file is cut off"):
        read(gzip.compress(text.read_bytes())[:-500], name="a.fps.gz")


def test_a_width_that_contradicts_the_header_is_refused(read):
    with pytest.raises(sigsim.InputError, match="num_bits=12, but the width is 16"):
        read(TEXT, width=16)
