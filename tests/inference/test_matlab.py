import struct
import zlib

import numpy as np
import pandas as pd
import pytest

from bptorch import load, train
from bptorch.errors import InputError
from bptorch.export.formats import export
from bptorch.inference.tables import predict_table


@pytest.mark.parametrize("scaled", [True, False])
@pytest.mark.parametrize(
    "transfers",
    [
        "tansig purelin",
        "logsig logsig",
        "tansig logsig purelin tansig",
        "poslin satlins poslin",
        "tansig softmax",
    ],
)
def test_a_network_gives_matlabs_outputs(make_network, saved, transfers, scaled):
    fields, expected = make_network(*transfers.split(), scaled=scaled)
    model = load(load(saved(session={"nets": make_network.cells([fields])})).to_bytes())
    names = {}
    exec(export(model, "numpy"), names)
    for values in (model.values(make_network.x.T), names["_values"](make_network.x.T)):
        np.testing.assert_allclose(values.T, expected, rtol=1e-11, atol=1e-11)
    assert (model.task == "classification") == (transfers.endswith("softmax") and not scaled)


def test_its_inputs_are_found_by_order_in_any_kind_of_table(make_network, saved, tmp_path):
    fields, expected = make_network("tansig", "purelin")
    model = load(path := saved(net=fields, p=make_network.x, t=expected))
    frame = pd.DataFrame(make_network.x.T, columns=[*"abcd"])
    frame.assign(y=expected[0]).to_csv(tmp_path / "wide.csv", index_label="run")
    for table in (path, tmp_path / "wide.csv"):
        np.testing.assert_allclose(predict_table(model, table).values.T, expected)
    np.testing.assert_allclose(model.predict(frame).T, expected)
    (frame * 1000).to_csv(tmp_path / "wide.csv")
    with pytest.raises(InputError, match="4 inputs and no names"):
        predict_table(model, tmp_path / "wide.csv")
    with pytest.warns(UserWarning, match="does not record"):
        assert model.optimise(maximise="y1").predicted_y1[0] >= expected[0].max()


def test_a_warm_start_begins_at_the_imported_weights(make_network, saved):
    fields, expected = make_network("logsig", "purelin", "tansig", "purelin", scaled=False)
    path = saved(net=fields, other=fields)
    other = saved("data.mat", x=make_network.x, t=expected + 0.3)
    overrides = {"solver.start": path, "solver.network": "net", "data.test_last": 10, "stop.max_epochs": 30}
    still = train(
        other, overrides=overrides | {"solver.rate": 1e-12, "solver.adapt": "off", "trainer.precision": 64}
    )
    np.testing.assert_allclose(still.model.predict(make_network.x.T).T, expected, atol=1e-8)
    assert train(other, overrides=overrides | {"solver": "lm"}).metrics["test"]["rmse"] < 0.03


@pytest.mark.parametrize(
    ("transfer", "changes", "message"),
    [
        ("radbas", {}, "radial basis"),
        ("radbasn", {}, "with a radbasn layer"),
        ("tribas", {}, "with tribas"),
        ("tansig", {"layerConnect": [[1, 0], [1, 0]]}, "Elman"),
        ("tansig", {"inputConnect": [[1], [1]]}, "cascade-forward"),
        ("tansig", {"b": 3}, "damaged"),
    ],
)
def test_other_kinds_are_refused_by_name(make_network, saved, transfer, changes, message):
    with pytest.raises(InputError, match=f"'net' in file.mat is .*{message}"):
        load(saved(net=make_network(transfer, "purelin")[0] | changes))


def test_one_of_several_networks_is_chosen_by_name(make_network, saved):
    path = saved(a=make_network("tansig", "purelin")[0], b=make_network("logsig", "purelin")[0])
    assert load(path, network="b").activation == "sigmoid"
    with pytest.raises(InputError, match=r"several networks: a, b.*network=NAME"):
        load(path)


def test_a_damaged_or_huge_file_is_refused(make_network, saved):
    whole = (path := saved(net=make_network("tansig", "purelin")[0])).read_bytes()

    def packed(data):
        return whole[:128] + struct.pack("<II", 15, len(data := zlib.compress(data))) + data

    cell = struct.pack("<12I", 14, 40, 6, 8, 1, 0, 5, 8, 40_000, 40_000, 1, 0)
    for content, message in (
        (whole[:-50], "cut short"),
        (whole[:300] + b"x" + whole[301:], "damaged"),
        (packed(struct.pack("<II", 14, 2**31)), "the limit is 1,000"),
        (packed(struct.pack("<II", 14, 8) + bytes(10**7)), "damaged"),
        (packed(cell), "damaged"),
        (b"PK" * 100, "needs a .mat file"),
    ):
        path.write_bytes(content)
        with pytest.raises(InputError, match=message):
            load(path)


def script_scaling(low, high):
    return {
        "name": "mapminmax",
        "xrows": len(low),
        "xmin": np.c_[low],
        "xmax": np.c_[high],
        "ymin": -1,
        "ymax": 1,
    }


def test_scaling_that_a_script_saved_beside_the_network_is_applied(make_network, saved):
    net = make_network("tansig", "purelin", scaled=False)[0]
    unrelated = load(saved(net=net, inputps=script_scaling([0] * 4, [2] * 4)))
    assert unrelated.to_bytes() == load(saved(net=net)).to_bytes()  # its input ranges are not scaled ones
    net["inputs"][0, 0]["range"] = np.tile([-1.0, 1.0], (4, 1))
    scaled = np.random.default_rng(0).uniform(-1, 1, (9, 4))
    expected = (load(saved(net=net)).predict(scaled) + 1) * [40, 1] + [10, 0]
    settings = {
        "ps_in": script_scaling([200, 0, 0, -4], [400, 2, 2, 4]),
        "ts": script_scaling([10, 0], [90, 2]),
    }
    model = load(saved(net=net, **settings))
    np.testing.assert_allclose(model.predict((scaled + 1) * [100, 1, 1, 4] + [200, 0, 0, -4]), expected)
    assert (model.inputs[0].low, model.inputs[0].high) == pytest.approx((200, 400))
    with pytest.raises(InputError, match="settings other, ps_in, ts"):
        load(saved(net=net, **settings, other=settings["ps_in"]))
