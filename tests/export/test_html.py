"""The profiler, driven in Chromium."""

import io

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect, sync_playwright

from bptorch import BPRegressor
from bptorch.export.formats import export
from bptorch.tables.writing import unguarded

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def browser(program):
    with sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=program("chromium"), chromium_sandbox=False)


@pytest.fixture
def opened(browser, tmp_path):
    """Opens a model's page at a phone's width. It must make no request, and raise no error."""
    page = browser.new_page(viewport={"width": 360, "height": 740}, offline=True)
    events = []
    page.on("request", lambda request: events.append(request.url))
    for kind in ("pageerror", "console", "dialog"):
        page.on(kind, lambda event: events.append(event))

    def open_page(model):
        (tmp_path / "model.html").write_bytes(export(model, "html"))
        page.goto((tmp_path / "model.html").as_uri())
        return settled(page)

    yield open_page
    page.close()
    assert events == [(tmp_path / "model.html").as_uri()]


def settled(page):
    expect(page.locator("body")).to_have_attribute("aria-busy", "false", timeout=60_000)
    return page


def pasted(page, text):
    page.fill("#pasted", text)
    copied = settled(page).input_value("#copied")
    return pd.read_csv(io.StringIO(copied), sep="\t", dtype=str, keep_default_na=False)


def answer(page):
    return float(page.locator("#answer data").first.get_attribute("value"))


@pytest.fixture(scope="module")
def mixture():
    rng = np.random.default_rng(0)
    x = pd.DataFrame(100 * rng.dirichlet([3, 3, 3], 200), columns=["sand", "clay", "lime"])
    x = x.assign(kiln=rng.choice(["old", "new"], 200), day=rng.integers(1, 30, 200))
    y = np.exp(x.sand / 15 + rng.normal(0, 0.02 + x.day / 60)).rename("y")
    return x, BPRegressor(max_epochs=30).fit(x, y).model_


def test_pasted_rows_match_predict_and_names_stay_text(opened, case):
    page = opened(case.model)
    found = pasted(page, case.rows.iloc[:, ::-1].to_csv(sep="\t", index=False))
    if case.model.task == "regression":
        case.check(found.iloc[:, :-1])
    else:
        expected = case.model.predict(case.rows.iloc[2:3])[0]
        assert unguarded(found.iloc[2, 0]).split() == str(expected).split() and found.iloc[2, 0][0] != "="
        case.check(values := found.iloc[:, 1:-1].to_numpy(float), case.model.answers(values))
    assert found.iloc[1, -1].startswith(("Outside", "Unseen"))
    names = [item.name for item in case.model.inputs if item.features]
    assert page.locator(".card > label").all_text_contents() == names
    assert page.locator("#cards b, header b, #table b, img, script").count() == 2
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_intervals_and_warnings_are_the_models(opened, mixture):
    rows = mixture[0][:20].copy()
    model = mixture[1]
    rows.loc[0, ["sand", "clay", "lime"]] = 50
    found = pasted(opened(model), rows.to_csv(sep=";", decimal=",", index=False, header=False))
    assert model.uncertainty.relative and model.uncertainty.noise.slopes.any()
    np.testing.assert_allclose(
        found[["lower_90_y", "upper_90_y"]].to_numpy(float).T, model.predict_interval(rows), 1e-6
    )
    assert "is 150. The training rows had 100." in found.warning[0] and not found.warning[1:].any()


def test_the_keyboard_moves_a_slider_a_list_and_the_rest_of_the_mixture(opened, mixture):
    page = opened(mixture[1])
    model = mixture[1]
    before = answer(page), page.locator(".line").nth(1).get_attribute("d")
    page.get_by_label("sand", exact=True).focus()
    for key in ["PageUp", "ArrowRight", *["Tab"] * 6, "ArrowUp", "ArrowDown", "Tab", "End"]:
        page.keyboard.press(key)
    typed = [float(box.input_value()) for box in settled(page).locator(".ends input").all()]
    kiln = model.inputs[3].categories[int(page.get_by_label("kiln").input_value())]
    assert sum(typed[:3]) == pytest.approx(100, abs=1e-3) and typed[3] == 29
    assert answer(page) == pytest.approx(model.predict([[*typed[:3], kiln, 29]])[0], rel=1e-4)
    assert answer(page) > 1.5 * before[0] and page.locator(".line").nth(1).get_attribute("d") != before[1]
    for name, value in (("sand", "50"), ("clay", "30"), ("lime", "20")):
        page.get_by_label(f"{name}, typed").fill(value)
        page.keyboard.press("Enter")
    assert [box.input_value() for box in page.locator(".ends input").all()[:3]] == ["50", "30", "20"]
    page.get_by_label("day, typed").fill("99")
    page.keyboard.press("Enter")
    expect(page.locator("#warning")).to_have_text("Outside the training range: day.")


def test_the_map_shows_the_prediction_where_it_is_clicked(opened, cases):
    page = opened(cases["targets"].model)
    page.select_option("#output", label="cost")
    settled(page).locator("#map").click(position={"x": 40, "y": 60})
    value = float(settled(page).locator("#answer data").nth(2).get_attribute("value"))
    band = page.evaluate("""() => {
        const map = document.getElementById("map"), scale = map.width / map.clientWidth;
        const colour = map.getContext("2d").getImageData(40 * scale, 60 * scale, 1, 1).data.slice(0, 3);
        const swatches = [...document.querySelectorAll("#key i")];
        const match = swatches.find(swatch => swatch.style.background.includes(colour.join(", ")));
        return match.parentNode.textContent
    }""")
    low, high = map(float, band.split(" to "))
    assert low <= value <= high


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("sand\tclay\n1\t2", "column lime is missing"),
        ("1,234\t2\t3\told\t4", "thousands or decimals"),
        ("1\t5 bar\t3\told\t4", "Row 1, clay"),
    ],
)
def test_rows_that_are_not_clear_are_refused(opened, mixture, text, message):
    page = opened(mixture[1])
    page.fill("#pasted", text)
    expect(page.locator("#problem")).to_contain_text(message)
    expect(page.locator("#results")).to_be_hidden()
