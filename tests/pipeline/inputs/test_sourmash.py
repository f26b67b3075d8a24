import gzip
import io
import json
import zipfile

import numpy as np
import pytest

import reference
import sigsim
from reference import assert_same, columns, on_host
from sigsim.inputs import limits

sourmash = pytest.importorskip("sourmash", reason="needs sourmash")

RNG = np.random.default_rng(0)
HASHES = RNG.integers(1, 2**64 // 10, 60, np.uint64)
COUNTS = RNG.integers(0, 4, (9, 60))
SCALED = np.array([10, 20, 10, 40, 10, 20, 10, 10, 20])


def signature(row, ksize=31, **options):
    options = {"n": 0, "scaled": int(SCALED[row]), "track_abundance": True} | options
    sketch = sourmash.MinHash(ksize=ksize, **options)
    sketch.set_abundances(reference.as_dicts(COUNTS[row : row + 1], HASHES)[0])
    return sourmash.SourmashSignature(sketch, name=f"genome {row}")


def saved(*signatures):
    return sourmash.signature.save_signatures_to_json(signatures)


def collection(*members):
    with zipfile.ZipFile(stream := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for number, member in enumerate(members):
            archive.writestr(f"signatures/{number}.sig.gz", gzip.compress(member))
    return stream.getvalue()


def first(count):
    return [signature(row) for row in range(count)]


def pair_scores(metric, normalize):
    scores = np.empty((9, 9))
    for target, query in np.ndindex(9, 9):
        pair = COUNTS[[target, query]] * (2**64 // int(SCALED[[target, query]].max()) >= HASHES)
        pair = pair / pair.sum(axis=1, keepdims=True) if normalize else pair
        scores[target, query] = reference.scores(*pair, metric)[0, 0]
    return scores


@pytest.mark.parametrize("partition_rows", [None, 2])
@pytest.mark.parametrize("metric", ["ruzicka", "containment"])
def test_each_pair_is_compared_at_its_larger_scaled(metric, partition_rows, read, device):
    table = read(saved(*first(9)), "a.sig", device=device, partition_rows=partition_rows)
    scores = pair_scores(metric, False)
    np.testing.assert_array_equal(on_host(table.score(table, metric=metric)), scores)
    for library in (table, table.persist()):
        for selection in ({"k": 3}, {"threshold": 0.5}):
            hits = library.neighbors(metric=metric, rows=True, **selection)
            hits = hits.assign(query_id=hits.pop("query_row"), target_id=hits.pop("target_row"))
            assert_same(hits, reference.without_self(scores, **selection))
    proportions = 1 - table.normalize().distances(metric=metric).to_numpy().T
    np.testing.assert_allclose(proportions, pair_scores(metric, True), atol=1e-12)


def test_plain_hashes_are_thinned_to_the_sketch(read, device):
    table = read(saved(*first(9)), "a.sig", device=device).where("scaled = 40")
    assert list(table.search(reference.as_dicts(COUNTS[3:4], HASHES))["score"]) == [1]


def test_ids_and_metadata(read):
    members = saved(*first(2)), saved(signature(2))
    for name, contents in (
        ("a.sig.gz", gzip.compress(saved(*first(3)))),
        ("a.sig.zip", collection(*members)),
    ):
        found = columns(read(contents, name, partition_rows=1))
        assert found["id"] == [each.md5sum() for each in first(3)]
        assert (found["name"][2], found["scaled"]) == ("genome 2", [10, 20, 10])


def test_ksize(read):
    both = saved(signature(0, 21), signature(1, 31))
    with pytest.raises(sigsim.InputError, match="ksize 21, 31; set ksize"):
        read(both, "a.sig")
    with pytest.raises(sigsim.InputError, match="no sketch of ksize 51, only of 21, 31"):
        read(both, "a.sig", ksize=51)
    library = read(both, "a.sig", ksize=21)
    assert columns(library)["name"] == ["genome 0"]
    for other, shown in (
        (signature(0), "ksize 31"),
        (signature(0, 21, seed=7), "seed=7"),
        (signature(0, 21, is_protein=True), "protein"),
    ):
        with pytest.raises(sigsim.InputError, match=f"{shown}.*DNA seed=42, ksize 21"):
            library.search(read(saved(other), "b.sig"))


def test_a_bad_file_is_named(read):
    unpaired = json.loads(saved(signature(0)))
    unpaired[0]["signatures"][0]["abundances"].pop()
    for name, contents, message in (
        ("a.sig", saved(signature(0))[:-20], "cut off or damaged"),
        ("a.sig", json.dumps(unpaired), "do not pair off"),
        ("a.sig", "other.sig", "not a sourmash signature"),
        ("a.sig", "[]", "holds no sketch"),
        ("a.sig", saved(signature(0, n=5, scaled=0)), "a fixed number of hashes"),
        ("a.zip", collection(), "is no sourmash collection"),
        ("a.zip", collection(saved(*first(9)))[:-30], "zip file is cut off"),
    ):
        with pytest.raises(sigsim.InputError, match=f"{name}.*{message}"):
            read(contents, name)


def test_the_limit_on_unpacked_json(read, monkeypatch):
    monkeypatch.setattr(limits, "UNMEASURED_BYTES", 1000)
    monkeypatch.setattr(limits, "LARGEST_DOCUMENT", 100_000)
    for padding, fits in ((50_000, True), (200_000, False)):
        text = saved(signature(0)) + b" " * padding
        for name, contents in (("a.sig.gz", gzip.compress(text)), ("a.zip", collection(text))):
            if fits:
                assert len(read(contents, name)) == 1
            else:
                with pytest.raises(sigsim.InputError, match="over the limit"):
                    read(contents, name)
