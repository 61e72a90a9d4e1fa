"""The tree baseline: scikit-learn's extra trees or histogram gradient boosting, not tuned."""

from collections.abc import Callable

import numpy as np

_TREES = 100
_ROWS_A_LEAF = 2_000  # the minimum leaf size grows by one for each this many rows
ROWS_FOR_BOOSTING = 500  # with fewer rows, extra trees are used
_MOST_BOOSTED = 3  # outputs; boosting fits each of them separately

Predict = Callable[[np.ndarray], np.ndarray]


def uses_boosting(rows: int, outputs: int) -> bool:
    return rows >= ROWS_FOR_BOOSTING and outputs <= _MOST_BOOSTED


def fit_trees(x: np.ndarray, t: np.ndarray, weights: np.ndarray, classes: bool, seed: int) -> Predict:
    """``t`` is (rows, targets). With ``classes`` it is one-hot, and every class must have rows."""
    if not uses_boosting(len(x), t.shape[1]):
        return _extra_trees(x, t, weights, classes, seed % 2**32)
    from sklearn import ensemble  # slow to import

    sample_weight = None if (weights == 1).all() else weights
    if classes:
        # scikit-learn stops early past 10,000 rows, but its validation split fails on a rare class.
        early = len(x) > 10_000 and t.sum(axis=0).min() > 10
        model = ensemble.HistGradientBoostingClassifier(early_stopping=early, random_state=seed % 2**32)
        return model.fit(x, t.argmax(axis=1), sample_weight=sample_weight).predict_proba
    models = [
        ensemble.HistGradientBoostingRegressor(random_state=seed % 2**32).fit(
            x, target, sample_weight=sample_weight
        )
        for target in t.T
    ]
    return lambda x: np.column_stack([model.predict(x) for model in models])


def _extra_trees(x: np.ndarray, t: np.ndarray, weights: np.ndarray, classes: bool, seed: int) -> Predict:
    """Extra trees (extremely randomised trees).

    This grows the same trees as ``ExtraTreesRegressor`` or ``ExtraTreesClassifier``, in a third of the time.
    On a small table, those classes spend most of their time cloning and checking each tree.
    """
    from sklearn import config_context, tree  # slow to import

    kind = tree.ExtraTreeClassifier if classes else tree.ExtraTreeRegressor
    options = {
        "min_samples_leaf": 1 + len(x) // _ROWS_A_LEAF,
        "max_features": "sqrt" if classes else min(x.shape[1], 50),
    }
    x, y = np.asfortranarray(x, np.float32), t.argmax(axis=1) if classes else t
    sample_weight = None if (weights == 1).all() else weights
    seeds = np.random.RandomState(seed)
    random = np.random.RandomState()
    trees = []
    with config_context(skip_parameter_validation=True):
        for _ in range(_TREES):
            random.seed(seeds.randint(np.iinfo(np.int32).max))
            trees.append(
                kind(random_state=random, **options).fit(x, y, sample_weight, check_input=False).tree_
            )

    def predict(x: np.ndarray) -> np.ndarray:
        rows = np.ascontiguousarray(x, np.float32)
        return np.mean([grown.predict(rows) for grown in trees], axis=0).reshape(len(rows), -1)

    return predict
