import h5py
import numpy as np
import pytest
from scipy.sparse import csc_array

from bptorch.data.settings import DataSettings
from bptorch.errors import InputError
from bptorch.loading.dataset import load_dataset

X = np.random.default_rng(0).normal(size=(3, 40)) + np.c_[[0, 50, 900]]
T = X[:1] * X[1:2]


def read(path, **settings):
    dataset = load_dataset(DataSettings(path=str(path), **settings), 0)
    return dataset.inputs.to_numpy().T.tolist(), dataset.targets.to_numpy().T.tolist()


@pytest.mark.parametrize(
    ("arrays", "settings"),
    [
        ({"x": X, "t": T, "y": T + 1, "e": T - 1, "epochs": 5}, {}),
        ({"feed": X.T, "rate": T}, {}),
        ({"data": np.vstack([X, T])}, {}),
        ({"run": {"reactorInputs": X, "reactorTargets": T}}, {}),
        ({"a": X[:2], "b": X[2:], "c": T, "d": T + 1}, {"inputs": "[a,b]", "target": "c"}),
        ({"a": np.vstack([T, X]).T, "b": X}, {"sheet": "a", "target": "1"}),
        ({"p": X[:, :30], "t": T[:, :30], "p2": X[:, 30:], "t2": T[:, 30:]}, {"test_sheet": "[p2,t2]"}),
    ],
)
def test_the_arrays_are_found(saved, arrays, settings):
    assert read(saved(**arrays), **settings) == (X.tolist(), T.tolist())


def test_classes_may_be_sparse_or_text(saved, make_network):
    codes = np.arange(40) % 3
    assert read(saved(x=X, t=csc_array(np.eye(3)[codes].T)))[1] == [(codes + 1).tolist()]
    labels = np.array(["oak", "elm", "ash"])[codes].tolist()
    assert read(saved(meas=X.T, species=make_network.cells(labels)))[1] == [labels]


@pytest.mark.parametrize(
    ("arrays", "settings", "message"),
    [
        ({"a": X, "b": T, "c": T}, {}, r"a \(3×40\).*data.inputs=x"),
        ({"X": X, "Y": T, "t": np.arange(40) / 10}, {}, "Name the arrays"),
        ({"T": X[0], "P": X[1], "rate": T}, {}, "Name the arrays"),
        ({"data": X, "order": T.argsort() + 1.0}, {}, "Name the arrays"),
        ({"train_data": X.T[:30], "test_data": X.T[30:]}, {}, "Name the arrays"),
        ({"p": X[:, :30], "t": T[:, :30], "a": X[:, 30:], "b": T[:, 30:]}, {"test_sheet": "[b,a]"}, "order"),
        ({"data": X.reshape(10, 12)}, {}, "data.samples=rows"),
        ({"x": X, "t": T[:, 1:]}, {"inputs": "x", "target": "t"}, "x is 3×40, t is 1×39"),
    ],
)
def test_ambiguous_arrays_get_the_override_that_settles_them(saved, arrays, settings, message):
    with pytest.raises(InputError, match=message):
        read(saved(**arrays), **settings)


def test_version_7_3(tmp_path):
    def write(**variables):
        with h5py.File(path := tmp_path / "new.mat", "w", userblock_size=512) as file:
            for name, (kind, options) in variables.items():
                file.create_dataset(name, **options).attrs["MATLAB_class"] = np.bytes_(kind)
        with path.open("r+b") as file:
            file.write(b"MATLAB 7.3 MAT-file")
        return path

    assert read(write(x=("double", {"data": X.T}), t=("double", {"data": T.T}))) == (X.tolist(), T.tolist())
    with pytest.raises(InputError, match=r"MATLAB table.*writetable\(T,"):
        read(write(T=("table", {"data": np.uint32([1, 2])})))
    with pytest.raises(InputError, match="the limit is 1,000"):
        read(write(x=("double", {"shape": (10**5, 10**5), "dtype": float, "chunks": True})))
