"""The profiler, driven in Chromium."""

import io
import subprocess

import numpy as np
import openpyxl
import pandas as pd
import pytest
from PIL import Image
from playwright.sync_api import expect

from bptorch import BPClassifier, BPRegressor
from bptorch.tables.writing import unguarded

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def mixture():
    rng = np.random.default_rng(0)
    x = pd.DataFrame(100 * rng.dirichlet([3, 3, 3], 200), columns=["sand", "clay", "lime"])
    x = x.assign(kiln=rng.choice(["old", "new"], 200), day=rng.integers(1, 30, 200))
    y = np.exp(x.sand / 15 + rng.normal(0, 0.02 + x.day / 60)).rename("y")
    return x, BPRegressor(max_epochs=30).fit(x, y).model_


def test_pasted_rows_match_predict_and_names_stay_text(opened, case):
    profiler = opened(case.model)
    page = profiler.page
    found = profiler.paste(case.rows.iloc[:, ::-1].to_csv(sep="\t", index=False))
    if case.model.task == "regression":
        case.check(found.iloc[:, :-1])
    else:
        expected = case.model.predict(case.rows.iloc[2:3])[0]
        assert unguarded(found.iloc[2, 0]).split() == str(expected).split() and found.iloc[2, 0][0] != "="
        case.check(values := found.iloc[:, 1:-1].to_numpy(float), case.model.answers(values))
    assert found.iloc[1, -1].startswith("Empty or a code" if case.name == "coded" else ("Outside", "Unseen"))
    names = [item.name for item in case.model.inputs if item.features]
    assert page.locator(".card > label").all_text_contents() == names
    assert page.locator("#cards b, header b, #table b, img, script").count() == 2
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_intervals_and_warnings_are_the_models(opened, mixture):
    rows = mixture[0][:20].copy()
    model = mixture[1]
    rows.loc[0, ["sand", "clay", "lime"]] = 50
    found = opened(model).paste(rows.to_csv(sep=";", index=False, header=False))
    assert model.uncertainty.relative and model.uncertainty.noise.slopes.any()
    np.testing.assert_allclose(
        found[["lower_90_y", "upper_90_y"]].to_numpy(float).T, model.predict_interval(rows), 1e-6
    )
    assert "is 150. The training rows had 100." in found.warning[0] and not found.warning[1:].any()


def test_the_keyboard_moves_a_slider_a_list_and_the_rest_of_the_mixture(opened, mixture):
    model = mixture[1]
    profiler = opened(model)
    page = profiler.page
    before = profiler.answers()[0], page.locator(".line").nth(1).get_attribute("d")
    page.get_by_label("sand", exact=True).focus()
    for key in ["PageUp", "ArrowRight", *["Tab"] * 6, "ArrowUp", "ArrowDown", "Tab", "End"]:
        page.keyboard.press(key)
    typed = list(map(float, profiler.boxes()))
    kiln = model.inputs[3].categories[int(page.get_by_label("kiln").input_value())]
    assert sum(typed[:3]) == pytest.approx(100, abs=1e-3) and typed[3] == 29
    assert profiler.answers()[0] == pytest.approx(model.predict([[*typed[:3], kiln, 29]])[0], rel=1e-4)
    assert (
        profiler.answers()[0] > 1.5 * before[0]
        and page.locator(".line").nth(1).get_attribute("d") != before[1]
    )
    for name, value in (("sand", "50"), ("clay", "30"), ("lime", "20")):
        profiler.type(name, value)
    assert profiler.boxes()[:3] == ["50", "30", "20"]
    profiler.type("day", "99")
    expect(page.locator("#warning")).to_have_text("Outside the training range: day.")


def test_the_map_shows_the_prediction_where_it_is_clicked(opened, cases):
    profiler = opened(cases["targets"].model)
    page = profiler.page
    page.select_option("#output", label="cost")
    profiler.settled().locator("#map").click(position={"x": 40, "y": 60})
    value = profiler.answers()[2]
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
        ("1\t5\t3\told\t4\n1\tlots\t3\told\t4", "Row 2, clay"),
        ("sand,clay,lime,kiln,day\n1,5,2,3,old,4", "more cells than there are names"),
        ("sand\tclay\tlime\tkiln\tday\n1\t5\t2\t3\told\t4", "more cells than there are names"),
    ],
)
def test_rows_that_are_not_clear_are_refused(opened, mixture, text, message):
    page = opened(mixture[1]).page
    page.fill("#pasted", text)
    expect(page.locator("#problem")).to_contain_text(message)
    expect(page.locator("#results")).to_be_hidden()


def test_after_back_and_forward_the_prediction_is_for_the_values_on_screen(opened, mixture):
    profiler = opened(mixture[1])
    page = profiler.page
    page.uncheck("#keep")
    page.get_by_label("kiln").select_option(label="old")
    profiler.type("sand", "70")
    profiler.paste("1\t2\t3\told\t4")
    page.go_back()
    page.go_forward()
    *parts, day = map(float, profiler.boxes())
    kiln = mixture[1].inputs[3].categories[int(page.get_by_label("kiln").input_value())]
    assert profiler.answers() == pytest.approx(mixture[1].predict([[*parts, kiln, day]]), rel=1e-4)
    assert bool(page.input_value("#pasted")) == page.is_visible("#results")


def test_a_refused_box_keeps_its_message_and_hides_the_prediction_until_it_is_mended(opened, mixture):
    profiler = opened(mixture[1])
    for name, text in (("clay", "3O.5.1"), ("day", "7"), ("sand", "40")):
        profiler.type(name, text)
        assert "clay: 3O.5.1 is not a number" in profiler.page.text_content("#warning")
        assert not profiler.answers() and profiler.boxes()[1] == "3O.5.1"
    profiler.type("clay", "30")
    assert profiler.answers() and profiler.boxes() == ["40", "30", "30", "7"]


def test_a_tiny_value_is_shown_whole(opened):
    x = pd.DataFrame({"rate": np.linspace(1e-6, 9e-6, 30)})
    profiler = opened(BPRegressor(hidden=[2], max_epochs=2).fit(x, x.rate * 1e6).model_)
    for text in ("5.104e-6", "-1.23456789e-7"):
        profiler.type("rate", text)
        assert profiler.boxes() == [text]
        assert profiler.page.locator(".ends input").evaluate("box => box.scrollWidth <= box.clientWidth")


@pytest.mark.parametrize("task", ["targets", "classes"])
def test_every_output_is_shown_in_a_header_that_is_small_on_a_phone(opened, wavy, task):
    x = wavy(70)[0]
    names = [f"a rather long name for result number {k} (MPa)" for k in range(7)]
    if task == "classes":
        estimator = BPClassifier(hidden=[2], max_epochs=2).fit(x, np.resize(names, 70))
    else:
        estimator = BPRegressor(hidden=[2], max_epochs=2).fit(
            x, pd.DataFrame({n: x.a * len(x) for n in names})
        )
    profiler = opened(estimator.model_)
    profiler.type("a", "99")
    page = profiler.page
    assert len(profiler.answers()) == 7 and page.is_visible("#more") and page.text_content("#warning")
    assert page.locator("header").evaluate("header => header.scrollHeight") < 740 / 5


def test_rows_past_the_table_s_end_are_announced_and_can_be_copied(opened, mixture):
    profiler = opened(mixture[1])
    for count in (200, 201):
        assert len(profiler.paste("30\t30\t40\told\t4\n" * count)) == count
        assert profiler.page.is_visible("text=first 200 of 201 rows") == (count > 200)


def test_a_chinese_axis_label_is_turned_as_a_latin_one_is(opened, wavy):
    x, y = wavy(30)
    model = BPRegressor(hidden=[2], max_epochs=2).fit(x.set_axis(["时间", "丁丁丁", "c"], axis=1), y.y).model_
    picture = Image.open(io.BytesIO(opened(model).page.locator("#up-axis b").screenshot())).convert("L")
    ink = (255 - np.asarray(picture, float)).sum(axis=0)
    columns = np.flatnonzero(ink > 0.05 * ink.max())
    # Turned to the left, the bars at the top of these letters form one line at the left edge.
    assert ink.argmax() < columns[0] + len(columns) / 4


def test_a_round_trip_through_a_spreadsheet_with_decimal_commas(opened, mixture, program, tmp_path):
    (tmp_path / "profile/user").mkdir(parents=True)
    (tmp_path / "profile/user/registrymodifications.xcu").write_text(
        '<oor:items xmlns:oor="http://openoffice.org/2001/registry">'
        '<item oor:path="/org.openoffice.Setup/L10N">'
        '<prop oor:name="ooSetupSystemLocale"><value>de-DE</value></prop></item></oor:items>'
    )

    def convert(*words):
        options = [f"-env:UserInstallation={(tmp_path / 'profile').as_uri()}", "--headless"]
        subprocess.run([program("soffice"), *options, *words], cwd=tmp_path, check=True, timeout=300)

    rows = mixture[0][:9].round(3).assign(day=1_040)
    rows.to_excel(tmp_path / "rows.xlsx", index=False)
    convert("--convert-to", "csv:Text - txt - csv (StarCalc):9,34,76", "rows.xlsx")
    copied = (tmp_path / "rows.csv").read_text("utf-8").replace("1040", "1.040")
    assert str(rows.sand[0]).replace(".", ",") in copied
    profiler = opened(mixture[1])
    profiler.paste(copied)
    (tmp_path / "results.csv").write_text(profiler.page.input_value("#copied"), "utf-8")
    convert("--infilter=CSV:9,34,76,1,,1031", "--convert-to", "xlsx", "results.csv")
    _, *found = openpyxl.load_workbook(tmp_path / "results.xlsx").active.values
    assert [row[0] for row in found] == pytest.approx(mixture[1].predict(rows), rel=1e-6)


@pytest.mark.parametrize(("locale", "mark"), [("en-US", "."), ("de-DE", ",")])
def test_whole_numbers_get_the_browser_s_decimal_mark(opened, mixture, locale, mark):
    assert mark in opened(mixture[1], locale).paste("30\t30\t40\told\t4").predicted_y[0]
