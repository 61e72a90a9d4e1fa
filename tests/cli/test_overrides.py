import pandas as pd
import pytest
from hydra.core.override_parser.overrides_parser import OverridesParser
from hypothesis import given, settings
from hypothesis import strategies as st
from omegaconf import OmegaConf

from bptorch.cli.config import CONF, TrainConfig
from bptorch.cli.console import FAULTS, explained
from bptorch.cli.overrides import composed, for_hydra, settings_of
from bptorch.errors import InputError
from bptorch.settings import PRUNINGS, SOLVERS, flattened
from bptorch.solvers.registry import solvers_of

PIECES = st.sampled_from([*"\\'\"${}[](),=:? \n\t#-.1é强", "${", "???", "null", "true"])
TEXT = st.lists(PIECES, min_size=1, max_size=8).map("".join) | st.text(min_size=1)


def shown(file, group):
    content = OmegaConf.to_container(OmegaConf.load(CONF / f"{file}.yaml"))
    return set(pd.json_normalize({group: content} if group else content))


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


@pytest.mark.parametrize(
    ("group", "name"), [("solver", choice) for choice in SOLVERS] + [("prune", choice) for choice in PRUNINGS]
)
def test_a_groups_file_shows_the_settings_that_it_uses_with_pythons_defaults(group, name):
    config = settings_of(composed("train", ["logger=[]", f"{group}={name}"]))
    assert flattened(config) == flattened(TrainConfig()) | {f"{group}.name": name}
    used = [f"prune.{key}" for key in PRUNINGS[name]] if group == "prune" else solvers_of(config)[0].uses
    if name != "auto":
        assert shown(f"{group}/{name}", group) == {
            f"{group}.name",
            *(key for key in used if key.startswith(group)),
        }


def test_conf_shows_every_setting():
    files = [("train", ""), *((f"solver/{name}", "solver") for name in SOLVERS), ("prune/both", "prune")]
    hidden = set(flattened(TrainConfig())).difference(*(shown(*file) for file in files))
    assert hidden == {"data.name", "callbacks", "logger"}


@pytest.mark.parametrize(
    ("key", "meant"),
    [
        ("solver.rte", "solver.rate"),
        ("hidden", "model.hidden"),
        ("stop.max_epoch", "stop.max_epochs"),
        ("trainer.max_epochs", "stop.max_epochs"),
        ("prune.tolerence", "prune.tolerance"),
        ("data_path", "data.path"),
        ("model.dropout", None),
        ("solver.weight_decay", None),
        ("trainer.strategy", None),
        ("data.weights_column", None),
    ],
)
def test_a_wrong_key_gets_a_suggestion_only_if_one_is_close(key, meant):
    with pytest.raises(InputError) as raised:
        parsed(f"{key}=1")
    assert str(raised.value) == f"There is no setting '{key}'." + (f" Did you mean {meant}?" if meant else "")


@pytest.mark.parametrize(
    ("word", "value"),
    [("solver.adapt=off", "off"), ("stop.patience=null", None), ("solver.batch_size=full", "full")],
)
def test_words_keep_their_meaning(word, value):
    assert (
        flattened(settings_of(composed("train", for_hydra([word], TrainConfig))))[word.split("=")[0]] == value
    )
