import pandas as pd
import pytest

import sigsim
from reference import columns

IDS = ["007", "07", "7", "1e3", "NA"]
ROWS = [[n, 1] for n in range(5)]
MORE = pd.DataFrame({"key": IDS[::-1], "n": [4, 3, 2, 1, 0]})


@pytest.fixture
def table(device):
    return sigsim.from_array(ROWS, IDS, {"plot": [1, 2, 1, 2, 1]}, partition_rows=2, device=device)


def test_a_left_join_keeps_the_order(table, as_frame):
    joined = table.with_metadata(as_frame(MORE), on="key")
    assert columns(joined) == {"id": IDS, "plot": [1, 2, 1, 2, 1], "n": [0, 1, 2, 3, 4]}
    for library in (joined, joined.persist(), table.persist().with_metadata(MORE, on="key")):
        hits = library.where("n > 0").search([0, 1], k=2, columns="n")
        assert (list(hits["target_id"]), list(hits["n"])) == (["07", "7"], [1, 2])


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "parquet"])
def test_ids_that_look_like_numbers_find_their_own_rows(suffix, table, tmp_path):
    getattr(MORE, f"to_{suffix.replace('xlsx', 'excel')}")(tmp_path / f"m.{suffix}", index=False)
    assert columns(table.with_metadata(tmp_path / f"m.{suffix}", on="Key"))["n"] == [0, 1, 2, 3, 4]


def test_a_key_that_the_table_has_too_is_matched_to_that_column(table, tmp_path):
    (tmp_path / "m.csv").write_text("Plot;pH\n2;6,5\n1;4,0\n")
    assert columns(table.with_metadata(tmp_path / "m.csv", on="plot"))["pH"] == [4, 6.5, 4, 6.5, 4]


def test_files_of_metadata_agree_on_names_and_types(tmp_path):
    (tmp_path / "1.csv").write_text("id,lot\nx,1.50\n")
    (tmp_path / "2.csv").write_text("ID,Lot\ny,12b\n")
    table = sigsim.from_array(ROWS[:2], ["y", "x"]).with_metadata(tmp_path, on="id")
    assert columns(table) == {"id": ["y", "x"], "lot": ["12b", "1.50"]}


def test_times_match_whatever_their_unit():
    days = pd.to_datetime(["2026-01-01", "2026-01-02"])
    more = pd.DataFrame({"day": days.as_unit("s")[::-1], "n": [2, 1]})
    table = sigsim.from_array(ROWS[:2], days.as_unit("ns")).with_metadata(more, on="day")
    assert columns(table)["n"] == [1, 2]


def test_qiime_metadata(table, tmp_path):
    rows = "".join(f"{id}\t{n}\t{n}\n" for n, id in enumerate(IDS))
    text = f"# made by hand\n#SampleID\tsubject\tday\n#q2:types\tcategorical\tnumeric\n# x\n{rows}"
    (tmp_path / "m.tsv").write_text(text)
    found = columns(table.with_metadata(tmp_path / "m.tsv", on="sample-id"))
    assert (found["subject"], found["day"]) == (list("01234"), [0, 1, 2, 3, 4])


def test_real_metadata_in_another_order(microbiome):
    table, path = sigsim.read(microbiome / "feature-table.tsv"), microbiome / "sample-metadata.tsv"
    expected = pd.read_csv(path, sep="\t", skiprows=[1], index_col=0)["BodySite"]
    found = columns(table.with_metadata(path, on="#SampleID"))
    assert found["BodySite"] == list(expected[found["id"]])
    with pytest.raises(sigsim.InputError, match="in another order"):
        table.with_metadata(path)


def test_unmatched_rows_get_nulls_and_are_counted(table):
    with pytest.warns(UserWarning, match="2 of the 5 rows .* no match .* '007', '07'"):
        assert columns(table.with_metadata(MORE[:3], on="key"))["n"] == [None, None, 2, 3, 4]


def test_by_position_before_or_after_a_filter(table):
    filtered = table.where("plot = 1")
    assert columns(filtered.with_metadata(MORE[["n"]]))["n"] == [4, 2, 0]
    assert columns(filtered.with_metadata(MORE[["n"]][:3]))["n"] == [4, 3, 2]
    assert table.with_metadata(pd.DataFrame({"id": IDS, "n": 1})).columns == ["plot", "n"]


def test_a_name_that_is_taken_gets_a_prefix(table):
    with pytest.warns(UserWarning, match="is named 'metadata_plot'"):
        joined = table.with_metadata(MORE.rename(columns={"n": "plot"}), on="key")
    assert columns(joined)["metadata_plot"] == [0, 1, 2, 3, 4]


@pytest.mark.parametrize(
    ("metadata", "on", "message"),
    [
        (pd.concat([MORE, MORE[:1]]), "key", "more than one row for the key 'NA'"),
        (MORE.assign(key=list("abcde")), "key", "no row of the array matches column 'key'"),
        (MORE, "kye", "has no column 'kye'"),
        (MORE[["n"]][:4], None, "has 4 rows, but the array has 5"),
        (MORE, None, "column 'key' .* in another order"),
        (pd.DataFrame({"n": range(5)}, IDS[::-1]), None, "the index .* in another order"),
        ([1, 2], None, "takes a frame or a path"),
    ],
)
def test_bad_metadata(metadata, on, message, table):
    with pytest.raises(sigsim.InputError, match=message):
        table.with_metadata(metadata, on=on)
