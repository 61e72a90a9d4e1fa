"""report.html and its plots."""

import io
import json
import re
import subprocess
import sys
from dataclasses import replace
from html import unescape

import matplotlib
import numpy as np
import pandas as pd
import pytest
from PIL import Image

from bptorch.data.dataset import Series
from bptorch.data.functions import FUNCTIONS
from bptorch.ensembles.record import History, Snapshot
from bptorch.errors import InputError
from bptorch.evaluation.evaluate import evaluate
from bptorch.model.window import Window
from bptorch.report import figures, plot_accuracy, style
from bptorch.report.page import Report
from bptorch.report.settings import ReportSettings

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("error")]

ODD = ["<b>t</b> */", "$p_{x$ ${cost}", "../=1+1", "强度(MPa)", '"><i>{{ 7 }}']


@pytest.fixture(autouse=True)
def coarse_pictures(monkeypatch):
    monkeypatch.setattr(figures, "DPI", 50)


def plots_of(folder, dataset, fit, command="python scripts/train.py", **settings):
    (report := Report(evaluate(dataset, fit, 0), command, ReportSettings(**settings))).write(folder)
    assert not report.failures
    assert all(len(pd.read_csv(folder / "plots" / f"{name}.csv")) for name in report.pictures)
    return {path.stem for path in (folder / "plots").iterdir()}


def test_a_browser_shows_every_picture_and_odd_names_as_text(tmp_path, make_dataset, make_fit, rendered):
    rng = np.random.default_rng(0)
    inputs = {name: rng.normal(size=60) for name in ODD[:3]} | {ODD[3]: rng.choice(["<u>a", "$b$"], 60)}
    dataset = replace(make_dataset(inputs, {ODD[4]: rng.normal(size=60)}), name="</title><s>.csv")
    command = "python scripts/train.py 'data.target=</pre><em>'"
    plots = plots_of(tmp_path, dataset, make_fit(dataset), command)
    (tmp_path / "look.html").write_text(
        """<body><script>function look(page) { document.body.textContent = JSON.stringify({
            widths: [...page.images].map(image => image.naturalWidth),
            foreign: page.querySelectorAll("b, i, u, s, em, script, link, [src]:not([src^='data:'])").length,
            overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
            title: page.title, text: page.body.textContent}) }
        </script><iframe width="360" src="report.html" onload="look(this.contentDocument)"></iframe>"""
    )
    dom = rendered((tmp_path / "look.html").as_uri())
    seen = json.loads(unescape(re.search(r"<body>(.*)</body>", dom, re.S)[1]))
    assert len(seen["widths"]) == len(plots) == 10 and all(seen["widths"])
    assert seen["foreign"] == seen["overflow"] == 0
    assert seen["title"].startswith(dataset.name)
    assert not [text for text in [*ODD, "<u>a", command] if text not in seen["text"]]


def test_classes_with_a_search_and_an_immune_history(tmp_path, flowers, make_fit, search):
    epochs = np.tile(np.arange(1.0, 6)[:, None], 2)
    history = History(epochs, dict.fromkeys(["iga/best", "iga/mean", "iga/diversity"], 1 / epochs))
    plots = plots_of(tmp_path, flowers, make_fit(flowers, search=search, history=history))
    assert plots >= {"confusion", "by_row", "fit", "importance", "search", "iga_error", "iga_diversity"}
    assert search.verdict in (tmp_path / "report.html").read_text("utf-8")


def test_a_forecast_of_two_targets_at_the_ends_of_the_float_range(tmp_path, make_dataset, make_fit, search):
    wave = np.sin(np.arange(41.0))
    known = np.append(wave[1:-1], np.nan)
    dataset = make_dataset(
        {"big (t-1)": wave[:-1] * 1e300}, {"big": known * 1e300, "small": known * 1e-300}, 2
    )
    dataset = replace(dataset, series=Series(Window(1, 1), dataset.targets, dataset.targets, dataset.cells))
    plots = plots_of(tmp_path, dataset, make_fit(dataset, search=search._replace(kind="auto")))
    assert plots >= {"forecast_1", "forecast_2", "fit_2", "response_2", "search"}


@pytest.mark.parametrize("name", ["xor", "sine"])
def test_an_experiment_is_drawn_at_each_goal(tmp_path, make_fit, name):
    dataset = FUNCTIONS[name]()
    fit = make_fit(dataset, validation=None, removals=[])
    fit = replace(fit, snapshots=[Snapshot(None, 0, fit.model), Snapshot(0.1, 9, fit.model)])
    assert plots_of(tmp_path, dataset, fit) >= {"fit_before_training", "fit_goal_0.1", "fit", "error"}


def test_a_failed_plot_is_reported_and_costs_nothing_else(tmp_path, curved, make_fit, monkeypatch):
    monkeypatch.setattr(plot_accuracy, "_scatter", lambda *_: 1 / 0)
    before = matplotlib.rcParams["font.family"]
    report = Report(evaluate(curved, make_fit(curved, inputs=["a"]), 0), "", ReportSettings())
    report.write(tmp_path)
    (failure,) = report.failures
    pictures = report.main_plots
    assert re.search("Predicted against actual.*ZeroDivisionError", failure)
    assert set(pictures) == {"residuals", "fit", "importance", "error", "network"}
    assert all(np.std(Image.open(io.BytesIO(png)).convert("RGB")) > 0 for png in pictures.values())
    assert "ZeroDivisionError" in (tmp_path / "report.html").read_text("utf-8")
    assert matplotlib.rcParams["font.family"] == before


def test_text_that_no_font_has_is_left_to_the_viewer(tmp_path, monkeypatch):
    def draw(figure):
        (line,) = figures.panel(figure, "强度", "$x^$").plot([1, 2])
        figures.legend(figure, [(line, "_<b>")])

    monkeypatch.setattr(style, "_fallbacks", list)
    picture = figures.drawn(draw, ReportSettings(format=["png", "pdf"]))
    assert picture.formats == ["svg"]
    assert all(
        f">{text}</text>" in picture.content("svg").decode() for text in ("强度", "$x^$", "_&lt;b&gt;")
    )


def test_a_journals_formats_and_style_and_the_numbers_of_a_plot(tmp_path, curved, make_fit):
    (tmp_path / "own.mplstyle").write_text("axes.prop_cycle: cycler(color=['123456'])\ntext.usetex: True\n")
    fit = make_fit(curved)
    fit = replace(fit, members=[member._replace(kept_epoch=12) for member in fit.members])
    plots_of(tmp_path, curved, fit, format=["png", "PDF", "svg"], style=str(tmp_path / "own.mplstyle"))
    plots = tmp_path / "plots"
    scores = evaluate(curved, fit, 0).scores["test"]
    picture = (plots / "predicted_actual.svg").read_text("utf-8")
    assert "#123456" in picture and f"test: R² = {scores['r2']:.3f}, RMSE = {scores['rmse']:#.3g}" in picture
    assert b"/FontFile2" in (pdf := (plots / "error.pdf").read_bytes()) and b"/Type3" not in pdf
    assert "kept: epoch 12" in (plots / "error.svg").read_text("utf-8")
    with Image.open(plots / "error.png") as image:
        assert image.info["dpi"] == pytest.approx((figures.DPI, figures.DPI), abs=0.1)
    numbers, errors = (pd.read_csv(plots / f"{name}.csv") for name in ("predicted_actual", "error"))
    np.testing.assert_allclose(numbers.predicted, fit.model.predict(curved.inputs.loc[numbers.row]))
    np.testing.assert_allclose(errors.validation, 0.1 + 1 / errors.epoch)
    with pytest.raises(InputError, match="Did you mean ggplot"):
        ReportSettings(style="gplot")


def test_contours_are_of_the_strongest_pairs(tmp_path, make_dataset, make_fit):
    x = dict(zip("abcde", np.random.default_rng(0).normal(size=(5, 300)), strict=True))
    dataset = make_dataset(x, {"y": 3 * x["d"] + 2 * x["b"] + x["e"]})
    plots_of(tmp_path, dataset, fit := make_fit(dataset, nodes=60))
    numbers = pd.read_csv(tmp_path / "plots" / "contours.csv")
    assert (numbers.across + numbers.up).unique().tolist() == ["db", "de", "be"]
    row = dataset.inputs[:-20].median().to_frame().T.assign(d=numbers.x[7], b=numbers.y[7])
    assert numbers.predicted[7] == pytest.approx(fit.model.predict(row)[0])


def test_the_report_needs_neither_torch_nor_pyplot():
    code = (
        "import sys, bptorch.report.page, bptorch.report.summary, bptorch.report.outputs; print(*sys.modules)"
    )
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert not {"torch", "lightning", "matplotlib.pyplot"} & set(modules.split())
