import io

import numpy as np
import pandas as pd
import pytest

import sigsim
from reference import assert_same, columns, matrix, write_fps

Chem = pytest.importorskip("rdkit.Chem", reason="needs RDKit")
from rdkit import DataStructs  # noqa: E402
from rdkit.Chem import MACCSkeys, rdFingerprintGenerator  # noqa: E402

SMILES = ["CCO", "CC(=O)Oc1ccccc1C(=O)O", "c1ccccc1O", "CCCCCCCCO"]
MOLECULES = [Chem.MolFromSmiles(each) for each in SMILES]
FRAME = pd.DataFrame({"id": list("abcd"), "SMILES": SMILES})
GENERATORS = {
    "morgan": rdFingerprintGenerator.GetMorganGenerator(radius=2),
    "atom-pairs": rdFingerprintGenerator.GetAtomPairGenerator(),
    "rdkit": rdFingerprintGenerator.GetRDKitFPGenerator(),
}
MAKERS = {"maccs": MACCSkeys.GenMACCSKeys}
for family, generator in GENERATORS.items():
    MAKERS[family] = generator.GetFingerprint
    MAKERS[f"{family}-counts"] = generator.GetCountFingerprint
    MAKERS[f"{family}-unfolded"] = generator.GetSparseCountFingerprint
BITS = [GENERATORS["morgan"].GetFingerprintAsNumPy(each).tolist() for each in MOLECULES]


@pytest.mark.parametrize("name", MAKERS)
def test_every_fingerprint_scores_as_in_rdkit_and_is_inherited(name, device, tmp_path):
    prints = [MAKERS[name](each) for each in MOLECULES]
    expected = [DataStructs.BulkTanimotoSimilarity(each, prints) for each in prints]
    sigsim.from_frame(FRAME, fingerprint=name, device=device).write(tmp_path / "a.sigs")
    library = sigsim.read(tmp_path / "a.sigs", device=device)
    for queries in (SMILES, sigsim.from_frame(FRAME).where("id != 'z'")):
        hits = library.search(queries, rows=True).sort_values(["query_row", "target_row"])
        np.testing.assert_allclose(hits["score"], np.ravel(expected), rtol=0, atol=1e-12)


def test_smiles_in_any_frame(as_frame, device):
    table = sigsim.from_frame(
        as_frame(FRAME.rename(columns={"SMILES": "s"})), smiles="s", device=device
    )
    assert (matrix(table), table.columns) == (BITS, ["s"])


@pytest.mark.parametrize("partition_rows", [None, 1])
@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("CCO\n\nc1ccccc1O\n", {"id": [0, 1]}),
        ("CCO ethyl alcohol\r\n# a note\r\nc1ccccc1O  007\r\n", {"id": ["ethyl alcohol", "007"]}),
        ("CCO\ta b\t1\nc1ccccc1O\tc\n", {"id": ["a b", "c"], "field_3": [1, None]}),
        ("CCO |$;;$| a\nc1ccccc1O\n", {"id": ["a", None]}),
        (
            "smiles zinc_id mw\nCCO 01 46\nc1ccccc1O 02 94\n",
            {"zinc_id": ["01", "02"], "mw": [46, 94]},
        ),
        ("Name\tSMILES\na b\tCCO\nc\tc1ccccc1O\n", {"Name": ["a b", "c"]}),
        ("CCO a b\t46\nc1ccccc1O c\t94\n", {"id": ["a b", "c"], "field_3": [46, 94]}),
        ("Name SMILES\na CCO\nc c1ccccc1O\n", {"Name": ["a", "c"]}),
    ],
)
def test_a_smiles_file(text, expected, partition_rows, read):
    table = read(text, "a.smi", partition_rows=partition_rows)
    assert matrix(table) == [BITS[0], BITS[2]]
    assert {k: v for k, v in columns(table).items() if k.lower() != "smiles"} == expected


def test_spaces_in_a_name_do_not_shift_the_columns(read):
    with pytest.raises(sigsim.InputError, match=r"line 2 .* 4 cells"):
        read("smiles name mw\nCCO ethyl alcohol 46\n", "a.smi").persist()


def sd_file(titles):
    with Chem.SDWriter(stream := io.StringIO()) as writer:
        for number, (smiles, title) in enumerate(zip(SMILES, titles, strict=True)):
            molecule = Chem.AddHs(Chem.MolFromSmiles(smiles))
            molecule.SetProp("_Name", title)
            molecule.SetProp("code", f"00{number}")
            if number == 2:
                molecule.SetProp("logP", "1.5")
                molecule.SetProp("note", "two\nlines")
            writer.SetForceV3000(number == 1)
            writer.write(molecule)
    return stream.getvalue()


@pytest.mark.parametrize("partition_rows", [None, 1])
def test_an_sd_file(partition_rows, read, device):
    text, options = sd_file(["a", "", "c", "d"]), {"partition_rows": partition_rows}
    table = read(text.replace("\n", "\r\n"), "a.sdf", device=device, **options)
    assert matrix(table) == BITS
    assert columns(table) == {
        "title": ["a", None, "c", "d"],
        "code": ["000", "001", "002", "003"],
        "logP": [None, None, 1.5, None],
        "note": [None, None, "two\nlines", None],
    }
    assert list(read(text, "a.sdf", id="CODE", **options).search("CCO", k=1)["target_id"]) == [
        "000"
    ]
    assert columns(read(sd_file([""] * 4), "a.sdf", **options))["id"] == [0, 1, 2, 3]
    line = text[: text.index("d\n     RDKit")].count("\n") + 1
    for spoilt, message in (
        (text[:-8], "the file is cut off"),
        (text[:-5] + text, "it holds two molecules"),
        (text[:-300] + "\n$$$$\n", "RDKit cannot parse the molecule"),
    ):
        with pytest.raises(sigsim.InputError, match=rf"line {line} \(row 3\): {message}"):
            read(spoilt, "a.sdf", **options).persist()


@pytest.mark.parametrize("smiles", ["", "C C", "CCÖ", "C1CC", "C(C)(C)(C)(C)C", "CCO\nN"])
def test_a_bad_smiles_is_never_cut_down_to_a_good_one(smiles, read, capfd):
    with pytest.raises(sigsim.InputError, match=r"line 3 \(row 1\): .*SMILES"):
        read(f'id,smiles\na,C\nb,"{smiles}"\n').persist()
    assert capfd.readouterr().err == ""


def test_other_settings_are_refused_with_both_shown(device):
    library = sigsim.from_frame(FRAME, width=512, device=device)
    with pytest.raises(sigsim.InputError, match=r"radius=3 fpSize=512.*radius=2 fpSize=512"):
        library.search(sigsim.from_frame(FRAME, radius=3))
    with pytest.raises(sigsim.InputError, match=r"fpSize=2048.*fpSize=512"):
        library.search(sigsim.from_frame(FRAME).persist())


def test_stored_bits_take_smiles_once_their_fingerprint_is_known(read, tmp_path):
    expected = sigsim.from_frame(FRAME).search(SMILES)
    assert_same(sigsim.from_array(BITS, FRAME["id"], fingerprint="morgan").search(SMILES), expected)
    with pytest.raises(sigsim.InputError, match="does not say of which fingerprint"):
        sigsim.from_array(BITS).search(SMILES)
    records = write_fps(tmp_path / "b.fps", np.array(BITS), list("abcd"), header=False).read_text()
    stated = (
        "#type=RDKit-Morgan/1 radius=2 fpSize=2048 useFeatures=0 useChirality=0 useBondTypes=1\n"
    )
    assert_same(read(stated + records, "a.fps").search(SMILES), expected)
    with pytest.raises(sigsim.InputError, match=r"useChirality=1.*which sigsim cannot make"):
        read(stated.replace("ity=0", "ity=1") + records, "a.fps").search(SMILES)
    with pytest.raises(sigsim.InputError, match=r"radius=2.*but the options say.*radius=3"):
        read(stated + records, "a.fps", radius=3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"fingerprint": "morgan-count"}, "did you mean 'morgan-counts'"),
        ({"fingerprint": "maccs", "radius": 2}, "radius belongs to"),
        ({"fingerprint": "maccs", "width": 1024}, "maccs has a width of 167"),
        ({"fingerprint": "morgan-unfolded", "width": 1024}, "has no width"),
        ({"radius": -1}, "radius must be"),
        ({"width": 2**30}, "over the limit"),
        ({"smiles": "SMILES", "signature": "id"}, "takes no signature"),
    ],
)
def test_bad_settings(options, message):
    with pytest.raises(sigsim.InputError, match=message):
        sigsim.from_frame(FRAME, **options)
