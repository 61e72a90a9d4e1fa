import pytest
from hydra.core.override_parser.overrides_parser import OverridesParser
from hypothesis import given, settings
from hypothesis import strategies as st
from omegaconf import OmegaConf

from bptorch.cli.config import TrainConfig
from bptorch.cli.console import FAULTS, explained
from bptorch.cli.overrides import composed, for_hydra, settings_of
from bptorch.settings import flattened

PIECES = st.sampled_from([*"\\'\"${}[](),=:? \n\t#-.1é强", "${", "???", "null", "true"])
TEXT = st.lists(PIECES, min_size=1, max_size=8).map("".join) | st.text(min_size=1)


def parsed(word, sweep=False):
    return OverridesParser.create().parse_override(for_hydra([word], TrainConfig, sweep)[0])


@settings(derandomize=True, deadline=None, max_examples=300, database=None)
@given(TEXT)
def test_any_column_name_arrives_as_it_was_typed(name):
    config = OmegaConf.create({"value": parsed(f"data.target={name}").value()})
    assert OmegaConf.create(OmegaConf.to_yaml(config)).value.strip() == name.strip()


@settings(derandomize=True, deadline=None, max_examples=60, database=None)
@given(st.sampled_from([*flattened(TrainConfig()), "solver", "data"]), TEXT)
def test_any_value_gives_settings_or_a_clear_error(key, value):
    try:
        assert isinstance(
            settings_of(composed("train", for_hydra([f"{key}={value}"], TrainConfig))), TrainConfig
        )
    except FAULTS as error:
        assert explained(error)


def test_only_bare_commas_sweep():
    assert list(parsed("data.target=产率(a,b),[c,d],1", sweep=True).sweep_string_iterator()) == [
        "'产率(a,b)'",
        "'[c,d]'",
        "'1'",
    ]
    assert parsed("data.target=a,b").value() == "a,b"


def test_the_configuration_adds_no_default_of_its_own():
    assert settings_of(composed("train", [])) == TrainConfig()


@pytest.mark.parametrize(
    ("word", "value"),
    [("solver.adapt=off", "off"), ("stop.patience=null", None), ("solver.batch_size=full", "full")],
)
def test_words_keep_their_meaning(word, value):
    assert (
        flattened(settings_of(composed("train", for_hydra([word], TrainConfig))))[word.split("=")[0]] == value
    )
