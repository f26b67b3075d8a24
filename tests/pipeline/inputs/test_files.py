"""Compression, folders and URLs, for every format."""

import bz2
import gzip
import io
import lzma
import threading
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler

import fsspec
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import sigsim
from reference import columns, matrix
from sigsim.inputs import compression
from sigsim.library import parts

ROWS = [[1, 0, 1], [0, 1, 1]]


def saved(save):
    save(stream := io.BytesIO())
    return stream.getvalue()


def zipped(contents):
    def save(stream):
        with zipfile.ZipFile(stream, "w") as archive:
            archive.writestr("a", contents)
            archive.writestr("__MACOSX/._a", "")

    return saved(save)


FRAME = pd.DataFrame(ROWS, columns=list("abc"))
FILES = {
    "a.csv": b"a,b,c\n1,0,1\n0,1,1\n",
    "a.fps": b"#num_bits=3\n05\tx\n06\ty\n",
    "a.fpc": b"#num_bits=3\n0,2\tx\n1,2\ty\n",
    "a.npy": saved(lambda stream: np.save(stream, ROWS)),
    "a.parquet": saved(pd.DataFrame({"fp": ROWS}).to_parquet),
    "a.xlsx": saved(partial(FRAME.to_excel, index=False)),
}
PACKERS = {
    ".gz": gzip.compress,
    ".bz2": bz2.compress,
    ".xz": lzma.compress,
    ".zst": lambda contents: pa.compress(contents, "zstd", asbytes=True),
    ".zip": zipped,
}


@pytest.mark.parametrize("suffix", PACKERS)
def test_any_format_may_be_compressed(suffix, read, device):
    for name, contents in FILES.items():
        packed = PACKERS[suffix](contents)
        assert matrix(read(packed, (name + suffix).upper(), device=device)) == ROWS
        with pytest.raises(sigsim.InputError, match=rf"{name}{suffix}.*cut off or damaged"):
            read(packed[:-9], name + suffix).persist()


def test_a_compressed_file_is_inflated_once_for_all_its_pieces(read, monkeypatch):
    opened = []

    def counting(raw):
        opened.append(raw)
        return gzip.open(raw)

    monkeypatch.setitem(compression.OPENERS, "gzip", counting)
    text = "id,a\n" + "".join(f"row{n:020},{n}\n" for n in range(100_000))
    table = read(gzip.compress(text.encode(), 1), "a.csv.gz", partition_rows=10_000)
    assert np.ravel(matrix(table)).tolist() == list(range(100_000))
    assert (table.npartitions > 9, len(opened)) == (True, 1)


def test_urls(tmp_path, device):
    for name, contents in FILES.items():
        fsspec.filesystem("memory").pipe(f"{tmp_path}/{name}.gz", gzip.compress(contents))
        assert matrix(sigsim.read(f"memory://{tmp_path}/{name}*", device=device)) == ROWS
    sigsim.from_array(ROWS).write(tmp_path / "a.sigs")
    with zipfile.ZipFile(tmp_path / "all.zip", "w") as archive:
        archive.writestr("b.csv", FILES["a.csv"])
        for path in (tmp_path / "a.sigs").iterdir():
            archive.write(path, f"a.sigs/{path.name}")
    options = {"storage_options": {"fo": str(tmp_path / "all.zip")}, "device": device}
    for name in ("b.csv", "a.sigs"):
        assert matrix(sigsim.read(f"zip://{name}", **options)) == ROWS


def test_a_web_server_that_sends_only_whole_files(serve, tmp_path, monkeypatch):
    for name, contents in FILES.items():
        (tmp_path / name).write_bytes(contents)
    monkeypatch.setattr(parts, "SEGMENT_BYTES", 100)
    sigsim.from_array(ROWS).write(tmp_path / "a.sigs")
    (tmp_path / "empty.sigs").mkdir()
    fetched = []

    class Handler(SimpleHTTPRequestHandler):
        def do_GET(self):
            fetched.append(self.path)
            super().do_GET()

    site = serve(Handler, tmp_path)
    for name in [*FILES, "a.sigs", "*.csv", "a.csv?key=secret"]:
        table = sigsim.read(f"{site}/{name}")
        assert matrix(table) == ROWS
    table.write(tmp_path / "b.sigs")
    with pytest.raises(FileNotFoundError):
        sigsim.read(f"{site}/none.csv")
    with pytest.raises(sigsim.InputError, match=r"has no _manifest\.json"):
        sigsim.read(f"{site}/empty.sigs")
    assert sum("part-" in path for path in fetched) == 1
    next((tmp_path / "a.sigs").glob("*.parquet")).unlink()
    with pytest.raises(sigsim.InputError, match=r"parquet is missing"):
        sigsim.read(f"{site}/a.sigs").persist()
    assert "secret" not in (tmp_path / "b.sigs" / "_manifest.json").read_text()


def test_a_library_on_a_web_server_that_lists_no_folders(serve, tmp_path):
    sigsim.from_array(ROWS).write(tmp_path / "a.sigs")

    class Handler(SimpleHTTPRequestHandler):
        def list_directory(self, path):
            self.send_error(403)

    assert matrix(sigsim.read(f"{serve(Handler, tmp_path)}/a.sigs/")) == ROWS


@pytest.mark.parametrize("name", ["a.csv?key=hunter22", "a.sigs"])
@pytest.mark.parametrize(
    ("status", "error", "message"),
    [
        (404, sigsim.InputError, "does not exist|missing"),
        (410, sigsim.InputError, "does not exist|missing"),
        (403, sigsim.InputError, "answers 403 Forbidden"),
        (429, ConnectionError, "answers 429"),
        (503, ConnectionError, "answers 503 Service Unavailable"),
        (None, ConnectionError, "does not answer"),
    ],
)
def test_a_web_servers_failure_is_no_missing_file(name, status, error, message, serve, tmp_path):
    (tmp_path / "a.csv").write_bytes(FILES["a.csv"])
    sigsim.from_array(ROWS).write(tmp_path / "a.sigs")
    failing = threading.Event()

    class Handler(SimpleHTTPRequestHandler):
        def send_head(self):
            return (status and self.send_error(status)) if failing.is_set() else super().send_head()

    url = f"{serve(Handler, tmp_path)}/{name}"
    attempts = [partial(sigsim.read, url)]
    if name == "a.sigs":  # whose parts are fetched only later
        attempts.append(sigsim.read(url).persist)
    failing.set()
    for attempt in attempts:
        with pytest.raises(error, match=message) as raised:
            attempt()
        assert "hunter22" not in str(raised.value)


def test_the_files_of_a_folder_are_aligned_by_name(tmp_path, device):
    (tmp_path / "run2.csv").write_text("id,b,a\nx,1,2\n")
    (tmp_path / "run10.tsv.gz").write_bytes(gzip.compress(b"id\tc\ta\ny\t3\t4\n"))
    (tmp_path / "notes.txt").write_text("not a table")
    with pytest.warns(UserWarning, match="has 2 of the files' 3 features"):
        table = sigsim.read(tmp_path, device=device)
    assert (table.features, matrix(table)) == (["b", "a", "c"], [[1, 2, 0], [0, 4, 3]])
    assert columns(table) == {"id": ["x", "y"]}
    (tmp_path / "run11.csv").write_text("id,q\nz,1\n")
    with pytest.raises(sigsim.InputError, match=r"run11.csv.*they share no feature"):
        sigsim.read(tmp_path)


def test_files_agree_on_a_columns_name_and_type(tmp_path):
    (tmp_path / "1.csv").write_text("id,lot,a\nx,1.50,1\n")
    (tmp_path / "2.csv").write_text("ID,Lot,a\ny,12b,2\n")
    assert columns(sigsim.read(tmp_path, signature="a")) == {
        "id": ["x", "y"],
        "lot": ["1.50", "12b"],
    }


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("a.csv", {"ksize": 31}, "takes no ksize"),
        ("a.csv", {"kind": "packed"}, "cannot hold packed bits"),
        ("a.npy", {"transpose": True}, "takes no transpose"),
        ("a.fps", {"smiles": "s"}, "has no named columns"),
        ("a.csv", {"on_error": "ignore"}, "on_error must be one of"),
        ("a.csv", {"encoding": "rot13"}, "encoding must be"),
        ("a.csv", {"decimal": ";"}, "decimal must be"),
        ("a.csv", {"transpose": None}, "transpose must be True or False"),
        ("a.csv", {"header": 0}, "header must be True or False"),
    ],
)
def test_an_option_that_cannot_apply_is_refused(name, options, message, read):
    with pytest.raises(sigsim.InputError, match=message):
        read(FILES[name], name, **options)
