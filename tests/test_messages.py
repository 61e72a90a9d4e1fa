"""Notes and errors are records. Most are seldom made, so their source is checked as well."""

import ast
import pickle
from collections import defaultdict
from pathlib import Path
from string import Formatter

import pytest

from bptorch.cli.config import ExportConfig, OptimiseConfig, PredictConfig, TrainConfig
from bptorch.errors import InputError, TooLargeError
from bptorch.messages import Message
from bptorch.settings import flattened

MAKERS = {"Message", "InputError", "TooLargeError", "DivergenceError"}


@pytest.fixture(scope="module")
def calls():
    """Each call that names a kind of message, with its place."""
    return [
        (f"{path.name}:{node.lineno}", node)
        for path in (Path(__file__).parents[1] / "bptorch").rglob("*.py")
        for node in ast.walk(ast.parse(path.read_bytes()))
        if isinstance(node, ast.Call)
        and ast.unparse(node.func) in MAKERS
        and isinstance(node.args[0], ast.Constant | ast.JoinedStr)
    ]


def templates(node):
    """The texts that an expression may give. A text that is built from pieces gives None."""
    if isinstance(node, ast.IfExp):
        return templates(node.body) + templates(node.orelse)
    if isinstance(node, ast.Name | ast.Subscript | ast.Attribute):  # it is chosen elsewhere
        return []
    return [node.value if isinstance(node, ast.Constant) else None]


def test_each_has_a_kind_and_a_whole_template_whose_fields_are_given(calls):
    assert len(calls) > 250
    problems = defaultdict(list)
    for place, call in calls:
        kind, *rest = call.args
        if not (isinstance(kind, ast.Constant) and kind.value.isidentifier() and rest):
            problems["no kind"].append(place)
            continue
        given = {keyword.arg for keyword in call.keywords}
        for template in templates(rest[0]):
            if template is None:
                problems["glued"].append(place)
            elif (
                None not in given and {field for _, field, *_ in Formatter().parse(template) if field} - given
            ):
                problems["a field is not given"].append(place)
    assert not problems


def test_overrides_name_real_settings(calls):
    configs = (TrainConfig, PredictConfig, OptimiseConfig, ExportConfig)
    settings = {key.removesuffix(".name") for config in configs for key in flattened(config())} | {
        "data.name"
    }
    named = {
        key.value
        for _, call in calls
        for keyword in call.keywords
        if keyword.arg == "overrides"
        for node in ast.walk(keyword.value)
        if isinstance(node, ast.Dict)
        for key in node.keys
        if isinstance(key, ast.Constant)
    }
    assert len(named) > 20 and not named - settings


def test_values_are_shown_and_stay_text():
    note = Message(
        "kind", "{count:#row} of {names:2} hold {text}.", count=1, names=list("abc"), text="{count}"
    )
    assert note == "1 row of a, b and 1 more hold {count}."
    assert note.values["names"] == ["a", "b", "c"]


def test_an_error_keeps_its_record_on_its_way_from_another_process():
    error = TooLargeError("too_wide", "{name} is wide.", name="{x}", overrides=[{"data.drop": ["x"]}])
    copy = pickle.loads(pickle.dumps(error))
    assert isinstance(copy, InputError) and str(copy) == "{x} is wide."
    assert vars(copy.message) == vars(error.message)
