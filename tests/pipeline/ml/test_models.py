"""Naive Bayes, the models on landmarks, and those on neighbours."""

import copy
import pickle

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from sklearn import linear_model, naive_bayes, neighbors
from sklearn.base import clone
from sklearn.metrics import adjusted_rand_score
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline

import reference
import sigsim
from reference import on_host
from sigsim import ml

RNG = np.random.default_rng(0)
KIND = RNG.integers(3, size=500)
ROWS = RNG.random((500, 20)) + RNG.random((3, 20))[KIND] / 2  # no two scores tie
VALUE, NAME = ROWS[:, :3].sum(axis=1), np.array(["low", "mid", "top"], object)[KIND]
KNOWN = np.arange(500) // 100 != 1  # a whole partition has no targets
METADATA = {"value": np.where(KNOWN, VALUE, np.nan), "name": np.where(KNOWN, NAME, None)}
CLASSIFIERS = [ml.MultinomialNB(), ml.LandmarkClassifier(30, C=100), ml.KNeighborsClassifier()]
REGRESSORS = [ml.LandmarkRegressor(alpha=0.01), ml.KNeighborsRegressor()]


def training(device):
    return sigsim.from_array(ROWS, metadata=METADATA, device=device, partition_rows=100)


@pytest.mark.filterwarnings("ignore::sigsim.SkippedRowWarning")
def test_naive_bayes_equals_scikit_learns_on_bbbp(molecules, rdkit, ml_device):
    options = {"fingerprint": "morgan-counts", "on_error": "skip", "partition_rows": 600}
    library = sigsim.read(molecules / "BBBP.csv", device=ml_device, **options).persist()
    rows, labels = on_host(library.to_dask_array(sparse=True)), on_host(library.column("p_np"))
    for settings in ({}, {"alpha": 0.1, "fit_prior": False}):
        ours = ml.MultinomialNB(**settings).fit(library, "p_np")
        theirs = naive_bayes.MultinomialNB(**settings).fit(rows.astype(float), labels)
        np.testing.assert_array_equal(ours.feature_count_, theirs.feature_count_)
        np.testing.assert_allclose(ours.feature_log_prob_, theirs.feature_log_prob_, atol=1e-12)
        found = on_host(ours.predict_proba(library))
        np.testing.assert_allclose(found, theirs.predict_proba(rows), atol=1e-9)
        joined = on_host(library.join(ours.predict(library), names="predicted"))
        assert joined["predicted"].tolist() == theirs.predict(rows).tolist()


def test_naive_bayes_on_blocks_that_lack_a_class_or_any_count(ml_device):
    rows, labels = [[2, 0], [1, 0], [0, 0], [0, 0], [0, 3]], [7, 7, 7, 9, 9]
    model = ml.MultinomialNB().fit(
        sigsim.from_array(rows, device=ml_device, partition_rows=2), labels
    )
    assert (model.feature_count_.tolist(), model.class_count_.tolist()) == (
        [[3, 0], [0, 3]],
        [3, 2],
    )
    with pytest.raises(sigsim.InputError, match=r"row 1, column 0: .* naive Bayes does not accept"):
        ml.MultinomialNB().fit(sigsim.from_array([[2, 0], [-1, 0]], device=ml_device), [0, 1])


def check_landmark_models(library):
    scores = reference.scores(ROWS, ROWS[:25])
    ours = ml.LandmarkRegressor(ROWS[:25], alpha=0.1).fit(library, "value")
    theirs = linear_model.Ridge(0.1).fit(scores[KNOWN], VALUE[KNOWN])
    np.testing.assert_allclose(ours.coef_, theirs.coef_, atol=1e-6)
    np.testing.assert_allclose(on_host(ours.predict(library)), theirs.predict(scores), atol=1e-6)
    for y, labels in (("name", NAME), (np.where(KNOWN, KIND == 1, None), KIND == 1)):
        ours = ml.LandmarkClassifier(ROWS[:25], C=10).fit(library, y)
        theirs = linear_model.LogisticRegression(C=10, tol=1e-9, max_iter=9999)
        theirs.fit(scores[KNOWN], labels[KNOWN])
        assert ours.classes_.tolist() == theirs.classes_.tolist()
        found = on_host(ours.predict_proba(library))
        np.testing.assert_allclose(found, theirs.predict_proba(scores), atol=5e-3)
        joined = on_host(library.join(ours.predict(library), names="predicted"))
        assert joined["predicted"].tolist() == ours.classes_[found.argmax(axis=1)].tolist()


def test_landmark_models_equal_scikit_learns_on_the_similarities(ml_device):
    check_landmark_models(training(ml_device))


@pytest.mark.parametrize("workers", [1, 2])
def test_worker_order_and_empty_partitions_do_not_disturb_the_labels(workers, ml_device):
    def answers(library):
        bayes = ml.MultinomialNB().fit(library, "name")
        groups = ml.cluster(library.where("name is not null"), "kmeans", n_clusters=3)
        return bayes.feature_count_, on_host(groups), ml.pick_diverse(library, 9).tolist()

    alone = answers(training(ml_device))
    with sigsim.connect(
        workers=workers, device=ml_device, dashboard_address="127.0.0.1:0"
    ) as client:
        places = sorted(client.nthreads())
        blocks = [  # on workers A, B, A, B, A
            client.persist(da.from_array(block), workers=places[number % workers])
            for number, block in enumerate(np.split(ROWS, 5))
        ]
        library = sigsim.from_array(da.concatenate(blocks), metadata=METADATA, device=ml_device)
        counts, groups, picks = answers(library.persist())
        check_landmark_models(library)
    np.testing.assert_allclose(counts, alone[0], rtol=1e-12)
    assert adjusted_rand_score(groups, alone[1]) > 0.98
    assert (groups == alone[1]).mean() > 0.99
    assert picks == alone[2]


@pytest.mark.parametrize("weights", ["uniform", "distance", "similarity"])
def test_neighbour_models_equal_scikit_learns_on_all_distances(weights, device):
    library, distances = training(device), 1 - reference.scores(ROWS, ROWS[KNOWN])
    settings = {
        "metric": "precomputed",
        "weights": (lambda d: 1 - d) if weights == "similarity" else weights,
    }
    ours = ml.KNeighborsRegressor(7, weights=weights).fit(library, "value")
    theirs = neighbors.KNeighborsRegressor(7, **settings).fit(distances[KNOWN], VALUE[KNOWN])
    np.testing.assert_allclose(on_host(ours.predict(library)), theirs.predict(distances))
    ours = ml.KNeighborsClassifier(7, weights=weights).fit(library, "name")
    theirs = neighbors.KNeighborsClassifier(7, **settings).fit(distances[KNOWN], NAME[KNOWN])
    np.testing.assert_allclose(ours.predict_proba(ROWS), theirs.predict_proba(distances))
    assert ours.predict(ROWS).tolist() == theirs.predict(distances).tolist()
    assert ours.score(library, "name") == theirs.score(distances[KNOWN], NAME[KNOWN])
    assert ours.predict_proba(np.zeros(20)).sum() == pytest.approx(1)


def test_the_transformer_works_in_a_pipeline(device):
    last = neighbors.KNeighborsClassifier(4, metric="precomputed")
    pipeline = make_pipeline(ml.KNeighborsTransformer(4), last)
    expected = cross_val_score(ml.KNeighborsClassifier(4), ROWS, KIND)
    np.testing.assert_array_equal(cross_val_score(pipeline, ROWS, KIND), expected)
    pipeline.fit(sigsim.from_array(ROWS[:400], device=device), KIND[:400])
    assert pipeline.score(sigsim.from_array(ROWS[400:], device=device), KIND[400:]) > 0.7
    assert len(pipeline[:-1].get_feature_names_out()) == 400
    graph = ml.KNeighborsTransformer(3, mode="connectivity").fit(ROWS[:50]).transform(ROWS[:9])
    assert (graph.shape, graph.sum(), graph.diagonal().sum()) == ((9, 50), 27, 9)


@pytest.mark.parametrize("model", CLASSIFIERS + REGRESSORS, ids=lambda model: type(model).__name__)
def test_a_model_clones_pickles_and_aligns_features_by_name(model, ml_device):
    frame, y = pd.DataFrame(ROWS).add_prefix("f"), NAME if model in CLASSIFIERS else VALUE
    model = clone(model)
    if "metric_params" in model.get_params():
        model.set_params(metric_params={"weights": np.linspace(2, 1, 20)})
    model.fit(sigsim.from_array(frame, device=ml_device, partition_rows=200), y)
    loaded = pickle.loads(pickle.dumps(model))  # noqa: S301
    score = model.score(frame, y)
    assert score > 0.5
    assert loaded.score(frame.iloc[:, ::-1], y) == pytest.approx(score)
    assert on_host(
        model.predict(sigsim.from_array(frame, device=ml_device).where("id < 0"))
    ).shape == (0,)


@pytest.mark.parametrize(
    ("model", "y", "message"),
    [
        (ml.MultinomialNB(0), KIND, "alpha must be a number from 1e-10"),
        (ml.MultinomialNB(), VALUE, "fractions, not classes"),
        (ml.MultinomialNB(), KIND[1:], "but the table has 500 rows"),
        (ml.MultinomialNB(), [1, "a"] * 250, "all numbers or all text"),
        (ml.MultinomialNB(), [None] * 500, "no row of the array has a target"),
        (ml.LandmarkClassifier(), KIND * 0, "needs two classes, but all are 0"),
        (ml.LandmarkRegressor(), VALUE * np.inf, "the target of row 0 is infinite"),
        (ml.LandmarkRegressor(ROWS[:3, :5]), VALUE, "do not match"),
        (ml.KNeighborsRegressor(), ROWS, "one target a row, not 20"),
        (ml.KNeighborsRegressor(501), VALUE, "needs at least 501 rows"),
        (ml.KNeighborsRegressor(metric_params={"k": 1}), VALUE, "no option 'k'"),
        (ml.KNeighborsTransformer(mode="near"), None, "mode must be one of"),
    ],
)
def test_bad_input(model, y, message):
    with pytest.raises(sigsim.InputError, match=message):
        model.fit(sigsim.from_array(ROWS, device="cpu"), y)


@pytest.mark.parametrize(
    ("y", "classes"),
    [
        (pd.Categorical(["z", "a"] * 250, ["z", "a"]), ["a", "z"]),
        ([2**60 + 1, None, 2**60, 2**60] * 125, [2**60, 2**60 + 1]),
    ],
)
def test_classes_are_exact_and_in_the_order_of_their_values(y, classes):
    model = ml.KNeighborsClassifier(1).fit(ROWS, y)
    assert model.classes_.tolist() == classes
    assert model.predict_proba(ROWS[0]).tolist() == [[0, 1]]


@pytest.mark.parametrize("model", REGRESSORS, ids=lambda model: type(model).__name__)
def test_predict_refuses_what_a_search_would(model):
    frame = pd.DataFrame(ROWS).add_prefix("f").assign(mw=300)
    fitted = clone(model).fit(sigsim.from_frame(frame, signature="f0:f19", device="cpu"), VALUE)
    with pytest.raises(sigsim.InputError, match="include the library's metadata 'mw'"):
        fitted.predict(frame)
    fitted = clone(model).fit(
        sigsim.from_array([{n, 99} for n in range(9)], device="cpu"), range(9)
    )
    with pytest.raises(sigsim.InputError, match="it repeats 0"):
        fitted.predict(np.array([[0, 0, 3]]))


@pytest.mark.parametrize("landmarks", [20, ROWS[:9]])
@pytest.mark.parametrize("options", [{"max_lag": 2}, {"max_lag": 0, "weights": np.arange(20)}])
def test_landmark_models_predict_in_the_training_order_of_features(landmarks, options, ml_device):
    frame = pd.DataFrame(ROWS).add_prefix("f")
    model = ml.LandmarkRegressor(landmarks, metric="xcorr", metric_params=options)
    expected = model.fit(sigsim.from_array(frame, device=ml_device), VALUE).predict(frame)
    shuffled = sigsim.from_array(frame.sample(frac=1, axis=1, random_state=0), device=ml_device)
    np.testing.assert_allclose(on_host(model.predict(shuffled)), expected)
    np.testing.assert_allclose(model.predict(ROWS), expected)


def test_a_neighbour_model_outlives_the_client_of_its_fit():
    with sigsim.connect(workers=1, device="cpu", dashboard_address="127.0.0.1:0"):
        model = ml.KNeighborsClassifier(1).fit(sigsim.from_array(ROWS, device="cpu"), KIND)
    assert copy.deepcopy(model).score(ROWS, KIND) == 1
    with pytest.raises(sigsim.InputError, match="only one side is text"):
        model.score(ROWS, NAME)
    with pytest.raises(sigsim.InputError, match="positive sum"):
        model.score(ROWS, KIND, np.zeros(500))
    with pytest.raises(sigsim.InputError, match="not be negative"):
        model.score(ROWS, KIND, np.arange(500) - 1)


@pytest.mark.parametrize(
    ("model", "method", "change", "message"),
    [
        (ml.KNeighborsRegressor(2), "predict", {"n_neighbors": 7}, "needs at least 7 rows"),
        (ml.KNeighborsClassifier(2), "predict", {"weights": "x"}, "weights must be one of"),
        (ml.KNeighborsTransformer(2), "transform", {"n_neighbors": 6}, "needs at least 7 rows"),
        (ml.KNeighborsTransformer(2), "transform", {"mode": "x"}, "mode must be one of"),
    ],
)
def test_neighbours_parameters_are_checked_after_the_fit_too(model, method, change, message):
    fitted = clone(model).fit(ROWS[:6], KIND[:6]).set_params(**change)
    with pytest.raises(sigsim.InputError, match=message):
        getattr(fitted, method)(ROWS[:2])
    with pytest.raises(sigsim.InputError, match=message):
        fitted.fit(ROWS[:6], KIND[:6])


@pytest.mark.parametrize(
    "model", [ml.Ridge(), *REGRESSORS, *CLASSIFIERS], ids=lambda model: type(model).__name__
)
def test_a_fit_that_fails_leaves_the_model_as_it_was(model, ml_device):
    frame = pd.DataFrame(ROWS[:30]).add_prefix("f")
    fitted = clone(model).fit(sigsim.from_array(frame, device=ml_device), KIND[:30])
    expected = fitted.predict(frame)
    with pytest.raises(sigsim.InputError, match="shape"):
        fitted.fit(frame.iloc[:, ::-1], KIND[:3])
    np.testing.assert_array_equal(fitted.predict(frame), expected)


@pytest.mark.parametrize("index", [pd.Index(list("uvwxyz")), pd.Index(range(10, 16), name="cid")])
@pytest.mark.parametrize(
    "call",
    [
        lambda library, y: ml.Ridge().fit(library, y),
        lambda library, y: ml.MultinomialNB().fit(library, y),
        lambda library, y: ml.MultinomialNB().fit(library, KIND[:6]).score(library, KIND[:6], y),
        lambda library, y: ml.gradient(library, np.zeros(20), y),
        lambda library, y: ml.cluster(library, "hdbscan", on=y.to_frame()),
    ],
)
def test_values_labelled_by_the_ids_in_another_order_are_refused(call, index):
    library, y = sigsim.from_array(ROWS[:6], index, device="cpu"), pd.Series(range(6), index)
    call(library, y)
    with pytest.raises(sigsim.InputError, match="in another order"):
        call(library, y[::-1])


def test_a_shuffled_frames_own_column_is_paired_by_position():
    frame = pd.DataFrame({"fp": list(ROWS[:6]), "y": VALUE[:6]}).iloc[::-1].assign(id=range(6))
    library = sigsim.from_frame(frame, device="cpu")
    assert ml.KNeighborsRegressor(1).fit(library, frame["y"]).score(library, "y") == 1
