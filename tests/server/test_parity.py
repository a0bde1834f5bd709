"""Every shortcut against the library that it stands in for."""

import json

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from sklearn import ensemble, linear_model, svm
from sklearn.compose import make_column_transformer
from sklearn.datasets import make_classification
from sklearn.feature_extraction import DictVectorizer
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

from modelyard.server.errors import RequestError
from modelyard.server.frameworks.rowwise import is_rowwise
from modelyard.server.frameworks.shortcuts import find_shortcut
from tests.support.model_server import Desk, load
from tests.support.models import save_booster, save_estimator

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

ROWS, LABELS = make_classification(200, 8, n_informative=5, n_classes=3, random_state=0)
# Rounded, so that many values fall exactly on a tree's threshold.
ROWS = ROWS.round()
UNSEEN = (np.random.default_rng(0).normal(size=(3000, 8)) * 4).round() / 2
NAMES = np.array(["a", "b", "c"])[LABELS]

SHORTCUTS = [
    (ensemble.RandomForestClassifier(37, random_state=0), NAMES),
    (ensemble.RandomForestClassifier(1, random_state=0), LABELS),
    (ensemble.ExtraTreesClassifier(8, max_depth=4, random_state=0), LABELS > 0),
    (ensemble.RandomForestRegressor(20, random_state=0), LABELS * 0.3),
    (ensemble.ExtraTreesRegressor(3, random_state=0), LABELS * 0.0),
    (linear_model.LogisticRegression(), NAMES),
    (linear_model.LogisticRegression(), LABELS > 0),
    (linear_model.SGDClassifier(random_state=0), LABELS),
    (svm.LinearSVC(), LABELS > 0),
    (linear_model.LinearRegression(), np.c_[LABELS, -LABELS]),
    (linear_model.Ridge(), LABELS),
    (linear_model.Lasso(0.01), LABELS),
    (linear_model.ElasticNet(0.01), LABELS),
]
PARTLY = [
    (make_pipeline(StandardScaler(), ensemble.RandomForestClassifier(5, random_state=0)), LABELS),
    (make_pipeline(linear_model.LogisticRegression()), LABELS),
    (ensemble.RandomForestRegressor(5, random_state=0), np.c_[LABELS, -LABELS]),
]


def samples():
    yield from (UNSEEN[:1], UNSEEN[:32].astype(np.float32), UNSEEN[:32].astype(np.int64))
    yield from (UNSEEN[:800], UNSEEN[800:1800], UNSEEN)
    for odd in (np.nan, np.inf, -np.inf, 1e300):
        rows = UNSEEN[:64].copy()
        rows[::3, 2] = odd
        yield rows


def assert_same(model, output, library):
    for rows in samples():
        try:
            expected = library(rows)
        except ValueError:
            with pytest.raises(RequestError):
                model.predict(model.prepare(rows), (output,))
            continue
        [result] = model.predict(model.prepare(rows), (output,))
        if expected.dtype.kind == "f":
            np.testing.assert_allclose(result.array, expected, rtol=1e-12, atol=1e-15, strict=True)
        else:
            np.testing.assert_array_equal(result.array, expected, strict=True)


@pytest.mark.parametrize(("estimator", "target"), SHORTCUTS + PARTLY, ids=lambda value: type(value).__name__)
def test_scikit_learn(tmp_path, estimator, target):
    save_estimator(tmp_path, estimator.fit(ROWS, target))
    if any(estimator is other for other, _ in SHORTCUTS):
        assert find_shortcut(estimator)["predict"](UNSEEN[:1]) is not None
    model = load(tmp_path)
    for method in ("predict", "predict_proba"):
        if hasattr(estimator, method):
            assert_same(model, method, getattr(estimator, method))


@pytest.mark.parametrize(
    "parameters",
    [
        {"objective": "multi:softprob", "num_class": 3},
        {"objective": "count:poisson"},
        {"booster": "gblinear"},
    ],
    ids=str,
)
def test_xgboost(tmp_path, parameters):
    booster = xgboost.train(parameters | {"nthread": 1}, xgboost.DMatrix(ROWS, LABELS, nthread=1), 10)
    save_booster(tmp_path, booster)
    assert_same(load(tmp_path, threads=1), "predict", lambda rows: booster.predict(xgboost.DMatrix(rows)))


def train_lightgbm(rows):
    parameters = {"verbose": -1, "num_threads": 1, "min_data_per_group": 5, "min_data_in_leaf": 5}
    return lightgbm.train(parameters, lightgbm.Dataset(rows, LABELS), 10)


def test_lightgbm(tmp_path):
    booster = save_booster(tmp_path, train_lightgbm(ROWS))
    assert_same(load(tmp_path, threads=1), "predict", booster.predict)


def table(ordered=False):
    size = pd.Categorical(np.array([30, 10, 20])[(LABELS + (ROWS[:, 1] > 0)) % 3])
    kind = pd.Categorical(np.where(ROWS[:, 2] > 0, NAMES, "z"), ordered=ordered)
    return pd.DataFrame({"a number": ROWS[:, 0], "kind": kind} | ({} if ordered else {"size": size}))


def records(frame):
    return json.loads(frame[frame.columns[::-1]].to_json(orient="records"))


@pytest.mark.parametrize("ordered", [False, True])
async def test_lightgbm_categories_are_restored(tmp_path, ordered):
    frame = table(ordered)
    booster = save_booster(tmp_path, train_lightgbm(frame))
    desk = Desk(load(tmp_path))
    assert await desk.predictions(records(frame)) == booster.predict(frame).tolist()
    unknown = frame[:1].assign(kind=pd.Categorical(["new"]))
    assert await desk.predictions(records(unknown)) == booster.predict(unknown).tolist()


@pytest.mark.parametrize("pickled", [False, True])
@pytest.mark.parametrize(("known", "sent"), [(str, int), (int, str)])
def test_lightgbm_refuses_a_category_of_the_other_type(tmp_path, pickled, known, sent):
    frame = table().assign(size=lambda frame: frame["size"].cat.rename_categories(known))
    estimator = lightgbm.LGBMRegressor(n_estimators=2, n_jobs=1, verbose=-1).fit(frame, LABELS)
    save_estimator(tmp_path, estimator) if pickled else save_booster(tmp_path, estimator.booster_)
    row = {"a number": np.array([1.0]), "kind": np.array(["z"], object), "size": np.array([sent(30)], object)}
    model = load(tmp_path)

    with pytest.raises(
        RequestError, match=f"size holds {json.dumps(sent(30))}: .* is {json.dumps(known(30))}"
    ):
        model.methods["predict"](model.prepare(row))


async def test_lightgbm_takes_absent_columns_as_missing(tmp_path):
    booster = save_booster(tmp_path, train_lightgbm(pd.DataFrame(ROWS, columns=list("abcdefgh"))))
    expected = booster.predict([[np.nan, 2.0] + [np.nan] * 6])
    assert await Desk(load(tmp_path)).predictions([{"b": [2.0]}]) == expected.tolist()


async def test_a_pickled_lightgbm_knows_names_with_spaces(tmp_path):
    frame = pd.DataFrame({"a number": ROWS[:, 0], "other": ROWS[:, 1]})
    estimator = save_estimator(tmp_path, lightgbm.LGBMRegressor(n_jobs=1, verbose=-1).fit(frame, LABELS))
    assert await Desk(load(tmp_path)).predictions(records(frame)) == estimator.predict(frame).tolist()


async def test_xgboost_categories_are_restored(tmp_path):
    frame = table()
    matrix = xgboost.DMatrix(frame, LABELS, enable_categorical=True)
    expected = save_booster(tmp_path, xgboost.train({"nthread": 1}, matrix, 10)).predict(matrix).tolist()
    desk = Desk(load(tmp_path))
    assert await desk.predictions(records(frame)) == expected
    assert await desk.predictions(records(frame[5:6])) == expected[5:6]


def table_with_gaps():
    frame = table()
    frame.loc[0, "kind"] = frame.loc[1, "size"] = None
    return frame


async def assert_same_together_and_alone(folder, rows, expected):
    desk = Desk(load(folder, threads=1))
    for part in (slice(None), slice(0, 1), slice(1, 2), slice(2, 3)):
        assert await desk.predictions(rows[part]) == pytest.approx(expected[part].tolist())


@pytest.mark.parametrize(
    "estimator",
    [
        xgboost.XGBRegressor(n_estimators=5, n_jobs=1, enable_categorical=True),
        lightgbm.LGBMRegressor(n_estimators=5, n_jobs=1, verbose=-1, min_data_per_group=5),
        ensemble.HistGradientBoostingRegressor(max_iter=2),
        make_pipeline(make_column_transformer((OneHotEncoder(), ["kind", "size"])), linear_model.Ridge()),
    ],
    ids=lambda value: type(value).__name__,
)
async def test_a_pickle_takes_categories_by_value_or_as_null(tmp_path, estimator):
    frame = table_with_gaps()
    save_estimator(tmp_path, estimator.fit(frame, LABELS))
    await assert_same_together_and_alone(tmp_path, records(frame), estimator.predict(frame))
    rows = json.loads(frame.to_json(orient="values"))
    await assert_same_together_and_alone(tmp_path, rows, estimator.predict(frame))


@pytest.mark.parametrize("kind", ["gbtree", "dart"])
async def test_xgboost_takes_null_categories(tmp_path, kind):
    frame = table_with_gaps()
    matrix = xgboost.DMatrix(frame, LABELS, enable_categorical=True, nthread=1)
    booster = save_booster(tmp_path, xgboost.train({"nthread": 1, "booster": kind}, matrix, 5))
    await assert_same_together_and_alone(tmp_path, records(frame), booster.predict(matrix))


async def test_a_dict_vectorizer_gets_each_row_as_it_was_sent(tmp_path):
    rows = [{"city": "Oslo"}, {"age": 3}, {"city": "Rome", "age": 1.5}]
    estimator = make_pipeline(DictVectorizer(), linear_model.Ridge()).fit(rows, [1, 5, 2])
    await assert_same_together_and_alone(tmp_path, rows, save_estimator(tmp_path, estimator).predict(rows))


def test_a_booster_that_stopped_early_says_how_to_serve_its_best_round(tmp_path, caplog):
    booster = xgboost.train({"nthread": 1}, xgboost.DMatrix(ROWS, LABELS, nthread=1), 5)
    booster.best_iteration = 2
    save_booster(tmp_path, booster)
    load(tmp_path)
    assert "save booster[:3]" in caplog.text


def centre(rows):
    return rows - rows.mean(axis=0)


class Subclass(linear_model.LogisticRegression):
    pass


def after(step):
    return make_pipeline(step, linear_model.LogisticRegression())


@pytest.mark.parametrize(
    ("estimator", "expected"),
    [
        (after(StandardScaler()), True),
        (after(make_column_transformer((StandardScaler(), [0]), remainder="passthrough")), True),
        (GridSearchCV(after(StandardScaler()), {}, cv=2), True),
        (ensemble.GradientBoostingClassifier(n_estimators=2), True),
        (ensemble.VotingClassifier([("a", svm.SVC())]), True),
        (xgboost.XGBClassifier(n_estimators=2, n_jobs=1), True),
        (Subclass(), False),
        (after(FunctionTransformer(centre)), False),
        (after(make_column_transformer(("drop", [0]), remainder=FunctionTransformer(centre))), False),
        (ensemble.VotingClassifier([("a", svm.SVC()), ("b", after(FunctionTransformer(centre)))]), False),
        (KNeighborsClassifier(weights=centre), False),
    ],
    ids=lambda value: type(value).__name__,
)
def test_only_known_estimators_count_as_rowwise(estimator, expected):
    assert is_rowwise(estimator.fit(ROWS, LABELS)) is expected
