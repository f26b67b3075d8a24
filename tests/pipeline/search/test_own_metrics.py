import numpy as np
import pytest

import reference
import sigsim
from reference import assert_same, on_host

RNG = np.random.default_rng(0)
COUNTS = reference.families_of_counts(RNG, 2500, 400) * (np.arange(2500) != 3)[:, None]
TABLES = {
    "bits": COUNTS > 0,
    "counts": COUNTS,
    "bytes": RNG.integers(200, size=(2500, 40)),
    "wide integers": RNG.integers(2000, size=(2500, 40)),
    "fractions": RNG.integers(1, 800, size=(2500, 40)) / 8,
}
FORMULAS = {
    "I / min(Q, T)": lambda i, q, t: i / np.minimum(q, t),
    # It falls as I rises, and is neither positive nor bounded.
    "-(I - 7)**2 + abs(Q - T)**0.5 * 3": lambda i, q, t: -((i - 7) ** 2) + np.sqrt(abs(q - t)) * 3,
}


@pytest.fixture(autouse=True)
def _forget_metrics(monkeypatch):
    monkeypatch.setattr("sigsim.search.metrics._registered", {})


def own_scores(rows, queries, function):
    rows, queries = rows * 1.0, queries * 1.0
    shared = np.stack([np.minimum(rows, query).sum(axis=1) for query in queries], axis=1)
    with np.errstate(all="ignore"):
        scores = function(shared, queries.sum(axis=1), rows.sum(axis=1)[:, None])
    return np.where(np.isfinite(scores), scores, 0)


@pytest.mark.parametrize("formula", FORMULAS)
@pytest.mark.parametrize("table", TABLES)
def test_a_formula_is_exact_on_every_encoding(formula, table, device):
    sigsim.register_metric("own", formula)
    rows = TABLES[table]
    library = sigsim.from_array(rows, device=device, partition_rows=1100).persist()
    expected = own_scores(rows, rows[:20], FORMULAS[formula])
    np.testing.assert_array_equal(on_host(library.score(rows[:20], metric="own")), expected)
    for selection in ({"k": 7}, {"threshold": float(np.quantile(expected, 0.9))}):
        found = library.search(rows[:20], metric="own", **selection)
        assert_same(found, reference.hits(expected, **selection))


def test_a_formula_takes_presence_and_weights_as_the_built_in_ones_do(device):
    library, options = sigsim.from_array(COUNTS, device=device), {"weights": np.arange(400) % 9}
    for built_in, presence in (("ruzicka", False), ("jaccard", True)):
        sigsim.register_metric("own", "I / (Q + T - I)", presence=presence)  # replaces the last
        found = library.search(COUNTS[:5], metric="own", **options)
        assert_same(found, library.search(COUNTS[:5], metric=built_in, **options))


@pytest.mark.parametrize(
    ("formula", "function"),
    [
        ("(I/Q)**(1/31)", lambda i, q, t: (i / q) ** (1 / 31)),
        ("1 + log(2*I / (Q+T))\n / 21", lambda i, q, t: 1 + np.log(2 * i / (q + t)) / 21),
        ("exp(-max(Q, +T) / 50)", lambda i, q, t: np.exp(-np.maximum(q, t) / 50)),
        ("2", lambda i, q, t: i * 0 + 2),
        ("1 / 0", lambda i, q, t: i * 0),
    ],
)
def test_other_functions(formula, function, device):
    sigsim.register_metric("own", formula)
    found = on_host(sigsim.from_array(COUNTS, device=device).score(COUNTS[:5], metric="own"))
    np.testing.assert_allclose(found, own_scores(COUNTS, COUNTS[:5], function), rtol=1e-14)


@pytest.mark.parametrize(
    ("name", "formula", "message"),
    [
        ("dice", "I", "one of sigsim's metrics"),
        ("", "I", "name must be text"),
        ("own", lambda i, q, t: i, "a formula is text"),
        ("own", "i / Q", "'i' is not allowed; use I, Q, T"),
        ("own", "I ^ 2", r"'I \^ 2' is not allowed"),
        ("own", "I /", "invalid syntax"),
        ("own", "", "cannot be used"),
        ("own", "I\0", "cannot be used"),
        ("own", "min(I)", "min takes 2 values"),
        ("own", "1e999 * I", "too large for float64"),
        ("own", "True + I", "'True' is not allowed"),
        ("own", "__import__('os').getcwd()", "is not allowed"),
        ("own", "I); __trap(); (I", "cannot be used"),
        ("own", "I+" * 300 + "I", "longer than 500 characters"),
    ],
)
def test_bad_metrics_are_refused(name, formula, message):
    with pytest.raises(sigsim.InputError, match=message):
        sigsim.register_metric(name, formula)


def test_negative_values_are_refused():
    sigsim.register_metric("own", "I")
    with pytest.raises(sigsim.InputError, match="the value -1 is negative"):
        sigsim.from_array([[1, -1]]).search([1, 1], metric="own")
