"""report.html and its plots."""

import json
import re
import subprocess
import sys
from dataclasses import replace
from html import unescape

import matplotlib
import numpy as np
import pytest
from PIL import Image

from bptorch.data.functions import FUNCTIONS
from bptorch.evaluation.evaluate import evaluate
from bptorch.model.fitted import Window
from bptorch.record import History, Snapshot
from bptorch.report import figures, plot_accuracy
from bptorch.report.page import PlotWarning, write_report

pytestmark = pytest.mark.filterwarnings("error")  # so a plot that fails also fails its test

ODD = ["<b>t</b> */", "$p_{x$ ${cost}", "../=1+1", "强度(MPa)", '"><i>{{ 7 }}']


@pytest.fixture(autouse=True)
def coarse_pictures(monkeypatch):
    monkeypatch.setattr(figures, "DPI", 50)


def plots_of(folder, dataset, fit):
    write_report(folder, evaluate(dataset, fit, 0), "python scripts/train.py")
    return {path.stem for path in (folder / "plots").iterdir()}


def test_a_browser_shows_every_picture_and_odd_names_as_text(tmp_path, make_dataset, make_fit, rendered):
    rng = np.random.default_rng(0)
    inputs = {name: rng.normal(size=60) for name in ODD[:3]} | {ODD[3]: rng.choice(["<u>a", "$b$"], 60)}
    dataset = replace(make_dataset(inputs, {ODD[4]: rng.normal(size=60)}), name="</title><s>.csv")
    command = "python scripts/train.py 'data.target=</pre><em>'"
    write_report(tmp_path, evaluate(dataset, make_fit(dataset), 0), command)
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
    assert len(seen["widths"]) == len(list((tmp_path / "plots").iterdir())) == 9 and all(seen["widths"])
    assert seen["foreign"] == seen["overflow"] == 0
    assert seen["title"].startswith(dataset.name)
    assert all(text in seen["text"] for text in [*ODD, "<u>a", command])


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
    dataset = replace(dataset, window=Window(1, 1), last_value=dataset.targets.shift().bfill())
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
    with pytest.warns(PlotWarning, match="Predicted against actual.*ZeroDivisionError"):
        pictures = write_report(tmp_path, evaluate(curved, make_fit(curved, inputs=["a"]), 0), "")
    assert set(pictures) == {"residuals", "fit", "importance", "error", "network"}
    assert all(one.dtype == np.uint8 and one.shape[2] == 3 and one.std() > 0 for one in pictures.values())
    assert "ZeroDivisionError" in (tmp_path / "report.html").read_text("utf-8")
    assert matplotlib.rcParams["font.family"] == before


def test_text_that_no_font_has_is_left_to_the_viewer(tmp_path, monkeypatch):
    def draw(figure):
        (line,) = figures.panel(figure, "强度", "$x^$").plot([1, 2])
        figures.legend(figure, [(line, "_<b>")])

    style = figures._style() | {"font.family": ["DejaVu Sans"]}
    monkeypatch.setattr(figures, "_style", lambda: style)
    picture = figures.save_figure(tmp_path, "plot", draw)
    assert picture.path.suffix == ".svg"
    assert all(f">{text}</text>" in picture.content.decode() for text in ("强度", "$x^$", "_&lt;b&gt;"))


def test_a_plot_file_records_its_resolution(tmp_path):
    picture = figures.save_figure(tmp_path, "plot", lambda figure: figures.panel(figure, "x", "y"))
    with Image.open(picture.path) as image:
        assert image.info["dpi"] == pytest.approx((figures.DPI, figures.DPI), abs=0.1)


def test_the_report_needs_neither_torch_nor_pyplot():
    code = (
        "import sys, bptorch.report.page, bptorch.report.summary, bptorch.report.outputs; print(*sys.modules)"
    )
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert not {"torch", "lightning", "matplotlib.pyplot"} & set(modules.split())
