import pytest

import sigsim
from reference import columns, matrix

TEXT = "#FPC1\n#num_bits=4\n3,0:2\t007\n*\tnone\n1,1:3,2:0\ttwice\tCCO\n"


@pytest.mark.parametrize("partition_rows", [None, 1])
def test_counts_and_ids(partition_rows, read, device):
    table = read(TEXT, "a.fpc", device=device, partition_rows=partition_rows)
    assert matrix(table) == [[2, 0, 0, 1], [0, 0, 0, 0], [0, 4, 0, 0]]
    assert columns(table) == {"id": ["007", "none", "twice"], "field_3": [None, None, "CCO"]}


@pytest.mark.parametrize("header", ["", "#num_bits=4294967295\n", f"#num_bits={2**64}\n"])
def test_without_a_small_width_the_indices_are_hashed_ids(header, read, device):
    table = read(f"#FPC1\n{header}{2**64 - 1}:70000,5\ta\n{2**64 - 2}\tb\n", "a.fpc", device=device)
    assert list(table.search({2**64 - 1: 70000})["score"]) == [70000 / 70001, 0]


@pytest.mark.parametrize(
    ("record", "message"),
    [
        ("1,,2\tx", "found ''"),
        ("1:-2\tx", "found '1:-2'"),
        ("1:2.5\tx", "found '1:2.5'"),
        ("*,1\tx", r"found '\*'"),
        ("\tx", "found ''"),
        ("1,2", "not followed by a tab and an id"),
        ("4\tx", "the feature id 4 is not below the width, 4"),
        (f"{2**64}\tx", "does not fit in 64 bits"),
    ],
)
def test_a_bad_record_is_named_or_skipped(record, message, read):
    text = f"{TEXT}{record}\n0\tlast\n"
    with pytest.raises(sigsim.InputError, match=rf"a\.fpc, line 6 \(row 3\): .*{message}"):
        read(text, "a.fpc").persist()
    with pytest.warns(sigsim.SkippedRowWarning, match=message):
        assert matrix(read(text, "a.fpc", on_error="skip"))[3:] == [[1, 0, 0, 0]]


def test_smiles_are_counted_for_a_file_of_counts(read, rdkit):
    from rdkit.Chem.rdFingerprintGenerator import GetMorganGenerator

    counts = GetMorganGenerator(radius=1).GetSparseCountFingerprint(rdkit.MolFromSmiles("CCCCC"))
    record = ",".join(f"{id}:{n}" for id, n in counts.GetNonzeroElements().items())
    table = read(f"#FPC1\n#type=RDKit-Morgan radius=1\n{record}\ta\n", "a.fpc")
    assert list(table.search("CCCCC")["score"]) == [1]
