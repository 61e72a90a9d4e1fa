"""The trees among the baselines: scikit-learn's, at its defaults."""

from collections.abc import Callable

import numpy as np

_TREES = 100
_ROWS_A_LEAF = 2_000  # past each so many rows, a leaf needs one more
_ROWS_FOR_BOOSTING, _MOST_BOOSTED = 500, 3  # boosting needs that many rows, and fits each output alone

Predict = Callable[[np.ndarray], np.ndarray]


def fit_trees(x: np.ndarray, t: np.ndarray, weights: np.ndarray, classes: bool, seed: int) -> Predict:
    """``t`` is (rows, targets), or one-hot ``classes`` that all have rows."""
    if len(x) < _ROWS_FOR_BOOSTING or t.shape[1] > _MOST_BOOSTED:
        return _extra_trees(x, t, weights, classes, seed % 2**32)
    from sklearn import ensemble  # slow to import

    given = None if (weights == 1).all() else weights
    if classes:
        early = len(x) > 10_000 and t.sum(axis=0).min() > 10  # its own rule, which a rare class would break
        model = ensemble.HistGradientBoostingClassifier(early_stopping=early, random_state=seed % 2**32)
        return model.fit(x, t.argmax(axis=1), sample_weight=given).predict_proba
    each = [
        ensemble.HistGradientBoostingRegressor(random_state=seed % 2**32).fit(x, target, sample_weight=given)
        for target in t.T
    ]
    return lambda x: np.column_stack([model.predict(x) for model in each])


def _extra_trees(x: np.ndarray, t: np.ndarray, weights: np.ndarray, classes: bool, seed: int) -> Predict:
    """The trees that ``ExtraTreesRegressor`` or ``ExtraTreesClassifier`` grows, in a third of the time.

    On a small table those spend most of it cloning and checking, once for each tree.
    """
    from sklearn import config_context, tree  # slow to import

    kind = tree.ExtraTreeClassifier if classes else tree.ExtraTreeRegressor
    options = {
        "min_samples_leaf": 1 + len(x) // _ROWS_A_LEAF,
        "max_features": "sqrt" if classes else min(x.shape[1], 50),
    }
    x, y = np.asfortranarray(x, np.float32), t.argmax(axis=1) if classes else t
    given = None if (weights == 1).all() else weights
    seeds, random, trees = np.random.RandomState(seed), np.random.RandomState(), []
    with config_context(skip_parameter_validation=True):
        for _ in range(_TREES):
            random.seed(seeds.randint(np.iinfo(np.int32).max))
            trees.append(kind(random_state=random, **options).fit(x, y, given, check_input=False).tree_)

    def predict(x: np.ndarray) -> np.ndarray:
        rows = np.ascontiguousarray(x, np.float32)
        return np.mean([grown.predict(rows) for grown in trees], axis=0).reshape(len(rows), -1)

    return predict
