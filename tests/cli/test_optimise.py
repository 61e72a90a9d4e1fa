import pandas as pd
import pytest

from bptorch import load


def test_the_command_writes_what_python_gives(train, command):
    pd.read_csv("table.csv").rename(columns={"a": "time (h)", "b": "=1+1"}).to_csv("table.csv", index=False)
    train("run", "model.hidden=[4]")
    words = ["model=run", "minimize=2*time (h) + c", "where=[y>=0.5, =1+1<=0.25]", "out=best.csv"]
    printed = command("optimise", *words)
    found = pd.read_csv("best.csv")
    expected = load("run").optimise(minimise="2*time + c", where=["y>=0.5", "=1+1<=0.25"])
    pd.testing.assert_frame_equal(found.iloc[:, :-1], expected.iloc[:, :-1].rename(columns={"=1+1": "'=1+1"}))
    assert "y was measured from" in printed and "upper_90_y" in printed
    for more, message in (([], "best.csv exists"), (["where=c=0"], "given twice")):
        with pytest.raises(SystemExit, match=message):
            command("optimise", *words, *more)
