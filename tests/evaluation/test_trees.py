import numpy as np
from sklearn.ensemble import ExtraTreesClassifier, ExtraTreesRegressor

from bptorch.evaluation.trees import fit_trees


def test_the_trees_are_those_of_scikit_learn():
    random = np.random.default_rng(0)
    x, new = random.normal(size=(2, 60, 5))
    weights = random.uniform(1, 2, 60)
    targets = np.sin(x[:, :2])
    labels = np.digitize(x[:, 0], [-0.5, 0.5])
    np.testing.assert_allclose(
        fit_trees(x, targets, weights, False, 3)(new),
        ExtraTreesRegressor(random_state=3).fit(x, targets, weights).predict(new),
    )
    np.testing.assert_allclose(
        fit_trees(x, np.eye(3)[labels], np.ones(60), True, 3)(new),
        ExtraTreesClassifier(random_state=3).fit(x, labels).predict_proba(new),
    )
