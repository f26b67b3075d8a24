import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.linear_model import Ridge as TheirRidge
from sklearn.model_selection import cross_val_score

import sigsim
from reference import on_host
from sigsim.ml import Ridge

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")

RNG = np.random.default_rng(0)
X = RNG.normal(size=(300, 6))
Y = X @ RNG.normal(size=6) + RNG.normal(size=300) + 40


def assert_same_model(ours, theirs, tolerance=1e-6):
    np.testing.assert_allclose(ours.coef_, theirs.coef_, rtol=0, atol=tolerance)
    np.testing.assert_allclose(ours.intercept_, theirs.intercept_, rtol=0, atol=tolerance)


@pytest.mark.parametrize("name", ["lipo_morgan2_1024.fps", "lipo_counts_1024.npz"])
@pytest.mark.parametrize(("alpha", "intercept"), [(1, True), (30, False)])
def test_scikit_learns_coefficients_on_lipophilicity(name, alpha, intercept, molecules, device):
    measured = pd.read_csv(molecules / "Lipophilicity.csv")[["exp"]]
    library = sigsim.read(molecules / name, device=device, partition_rows=1500)
    rows = on_host(library.to_dask_array(dtype=np.float64))
    theirs = TheirRidge(alpha, fit_intercept=intercept).fit(rows, measured["exp"])
    library = library.with_metadata(measured)
    ours = Ridge(alpha, fit_intercept=intercept).fit(library, "exp")
    assert_same_model(ours, theirs, 1e-5)
    assert clone(ours).fit(library, measured["exp"]).coef_.tobytes() == ours.coef_.tobytes()
    joined = on_host(library.join(ours.predict(library), names="predicted"))
    np.testing.assert_allclose(joined["predicted"], theirs.predict(rows), atol=1e-5)
    assert ours.score(library, "exp") == pytest.approx(theirs.score(rows, joined["exp"]))


def test_rows_without_a_target_are_left_out_for_that_target_alone(device):
    both = pd.DataFrame({"a": np.where(X[:, 0] > 1, np.nan, Y), "b": -Y})
    library = sigsim.from_array(X, metadata=both, device=device, partition_rows=70)
    known = both["a"].notna()
    first = TheirRidge().fit(X[known], Y[known])
    assert_same_model(Ridge().fit(library, "a"), first)
    for given in (["a", "b"], both):
        model = Ridge().fit(library, given)
        expected = np.column_stack([first.predict(X), TheirRidge().fit(X, -Y).predict(X)])
        np.testing.assert_allclose(on_host(model.predict(library)), expected, atol=1e-6)
        assert 0.5 < model.score(library, given) < 1


@pytest.mark.parametrize("alpha", [0, 1])
def test_offsets_scales_and_constant_features(alpha, device):
    rows = X * [1e6, 1, 1e-4, 1, 0, 0] + [0, 1e5, 0, 0, 0, 0.1]
    ours = Ridge(alpha).fit(sigsim.from_array(rows, device=device), Y)
    theirs = TheirRidge(alpha, solver="svd").fit(rows[:, :4], Y)
    np.testing.assert_allclose(ours.coef_[:4], theirs.coef_, rtol=1e-5)
    np.testing.assert_allclose(ours.predict(rows), theirs.predict(rows[:, :4]), atol=1e-5)


@pytest.mark.parametrize(
    ("make", "alpha"),
    [
        (lambda rng: rng.normal(size=(50, 500)) * rng.uniform(1e4, 1e5, 500), 1),
        (lambda rng: rng.poisson(rng.lognormal(2, 2, 2000), (60, 2000)), 1),
        (lambda rng: rng.random((200, 1024)) < rng.uniform(0, 0.3, 1024), 1e-6),
        (lambda rng: rng.normal(size=(100, 1)) * [1e3, 1e4], 1),
    ],
    ids=["wide", "counts", "bits", "collinear"],
)
def test_coefficients_that_only_alpha_settles(make, alpha, device):
    rng = np.random.default_rng(1)
    rows = make(rng)
    target = rows[:, :2].sum(axis=1) + rng.normal(size=len(rows))
    ours = Ridge(alpha).fit(sigsim.from_array(rows, device=device), target)
    expected = TheirRidge(alpha, solver="svd").fit(rows, target).coef_
    assert np.linalg.norm(ours.coef_ - expected) < 1e-4 * np.linalg.norm(expected)


def test_an_alpha_for_each_target_and_a_target_in_a_column():
    both = np.column_stack([Y, -Y])
    assert_same_model(Ridge([1, 500]).fit(X, both), TheirRidge(np.array([1, 500])).fit(X, both))
    assert Ridge().fit(X, Y[:, None]).predict(X).shape == (300,)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((X[:0], Y[:0]), "score needs targets"),
        ((X, Y * np.nan), "score needs targets"),
        ((X, Y * np.inf), "score needs targets"),
        ((X, X), "the model has 1 targets, but y has 6"),
        ((X, Y, [1, 2]), "sample_weight needs 300 values"),
    ],
)
def test_bad_input_to_score(arguments, message):
    with pytest.raises(sigsim.InputError, match=message):
        Ridge().fit(X, Y).score(*arguments)


def test_it_warns_if_it_does_not_converge():
    with pytest.warns(ConvergenceWarning, match="in 2 steps"):
        assert Ridge(max_iter=2).fit(X, Y).n_iter_.tolist() == [2]


def test_it_follows_scikit_learns_conventions():
    with pytest.raises(NotFittedError):
        Ridge().predict(X)
    np.testing.assert_allclose(cross_val_score(Ridge(), X, Y), cross_val_score(TheirRidge(), X, Y))
    model = Ridge().set_params(alpha=3).fit(scipy.sparse.csr_matrix(X), Y)
    assert_same_model(model, TheirRidge(3).fit(X, Y))
    assert (model.n_features_in_, type(model.predict(X))) == (6, np.ndarray)
    assert len(pickle.dumps(model)) < X.nbytes / 4  # it keeps none of the table
    assert not Ridge().fit(X, np.full(300, 2.0)).coef_.any()


def test_predictions_align_features_by_name(device):
    frame = pd.DataFrame(X, columns=list("abcdef"))
    model = Ridge().fit(sigsim.from_array(frame, device=device), Y)
    assert model.feature_names_in_.tolist() == list("abcdef")
    shuffled = sigsim.from_array(frame[list("fedcba")].assign(g=7), device=device)
    np.testing.assert_allclose(on_host(model.predict(shuffled)), model.predict(X))
    with pytest.warns(UserWarning, match="lacks the features 'f'"):
        found = model.predict(frame[list("abcde")])
    np.testing.assert_allclose(found, model.predict(frame.assign(f=0)))
    with pytest.raises(sigsim.InputError, match=r"\(width 5\) do not match"):
        model.predict(X[:, :5])


def test_predictions_inherit_the_fingerprint_and_the_normalising(rdkit, device):
    frame = pd.DataFrame({"smiles": ["CCO", "CCCC", "c1ccccc1", "CCN"], "y": [0, 2, 3, 1]})
    options = {"fingerprint": "morgan-counts", "width": 64, "device": device}
    library = sigsim.from_frame(frame, radius=1, **options).normalize()
    model = Ridge(0.01).fit(library, "y")
    expected = on_host(model.predict(library))
    np.testing.assert_allclose(model.predict(list(frame["smiles"])), expected)
    np.testing.assert_allclose(on_host(model.predict(sigsim.from_frame(frame))), expected)
    with pytest.raises(sigsim.InputError, match="do not match"):
        model.predict(sigsim.from_frame(frame, radius=3, **options))


@pytest.mark.parametrize(
    ("options", "target", "message"),
    [
        ({"alpha": -1}, Y, "alpha must be a number from 0"),
        ({"alpha": [1, 2]}, Y, "2 values of alpha for 1 targets"),
        ({"tol": np.nan}, Y, "tol must be a number from 0"),
        ({"max_iter": 0}, Y, "max_iter must be a whole number"),
        ({"fit_intercept": "no"}, Y, "fit_intercept must be True or False"),
        ({}, Y * np.nan, "no row of the array has a target"),
        ({}, Y[1:], "but the array has 300 rows"),
    ],
)
def test_bad_input(options, target, message):
    with pytest.raises(sigsim.InputError, match=message):
        Ridge(**options).fit(X, target)
