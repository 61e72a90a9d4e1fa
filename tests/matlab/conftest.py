import pytest
from scipy.io import savemat


@pytest.fixture
def saved(tmp_path):
    def save(name="file.mat", /, **variables):
        savemat(tmp_path / name, variables, do_compression=True)
        return tmp_path / name

    return save
