import io

import numpy as np
import pytest

import sigsim
from reference import columns, matrix

biom = pytest.importorskip("biom", reason="needs biom-format")
h5py = pytest.importorskip("h5py", reason="needs h5py")

TABLE = biom.Table(
    np.array([[1, 0], [2, 5], [0, 0]]),
    ["o1", "o2", "o3"],
    ["007", "7"],
    [{"taxonomy": ["k", f"p{n}"]} for n in range(3)],
    [{"site": "gut", "day": "3"}, {"site": "palm", "day": "12"}],
)


def hdf5(change=lambda stored: None):
    with h5py.File(stream := io.BytesIO(), "w") as stored:
        TABLE.to_hdf5(stored, "a test")
        change(stored)
    return stream.getvalue()


TSV = TABLE.to_tsv("taxonomy", "taxonomy", "; ".join)
SAVED = [("a.biom", hdf5()), ("a.biom", TABLE.to_json("a test")), ("a.tsv", TSV), ("a.biom", TSV)]


@pytest.mark.parametrize(("name", "contents"), SAVED, ids=["hdf5", "json", "tsv", "renamed"])
def test_the_samples_are_the_rows(name, contents, read, device):
    table = read(contents, name, device=device)
    assert (table.features, matrix(table)) == (["o1", "o2", "o3"], [[1, 2, 0], [0, 5, 0]])
    metadata = {} if contents is TSV else {"site": ["gut", "palm"], "day": [3, 12]}
    assert columns(table) == {"id": ["007", "7"], **metadata}
    features = read(contents, name, transpose=True, device=device)
    assert (features.features, matrix(features)) == (["007", "7"], [[1, 0], [2, 5], [0, 0]])
    assert columns(features)["taxonomy"] == ["k; p0", "k; p1", "k; p2"]


def test_a_damaged_file_is_named(read):
    def wild_index(stored):
        stored["sample/matrix/indices"][0] = 10**9

    for contents in (hdf5()[:2000], hdf5(wild_index), b"", b"[]", b"{}", TABLE.to_json("")[:-5]):
        with pytest.raises(sigsim.InputError, match=r"a\.biom is cut off, damaged or not a BIOM"):
            read(contents, "a.biom")
