"""The optimise command."""

from dataclasses import asdict
from pathlib import Path

import pandas as pd

from bptorch.cli.config import OptimiseConfig
from bptorch.cli.console import output_file, required, run_command
from bptorch.cli.overrides import composed, for_hydra, settings_of
from bptorch.errors import InputError
from bptorch.inference.model import load
from bptorch.messages import counted, listing
from bptorch.model.file import model_file
from bptorch.optimising.answer import optimise
from bptorch.report.summary import aligned
from bptorch.report.tables import Table
from bptorch.report.text import number, printable
from bptorch.tables.writing import write_table

HELP = """
Find the inputs at which a trained model gives the most, the least, or what you ask for.

  python scripts/optimise.py model=RUN maximise=yield
  python scripts/optimise.py model=RUN "minimise=0.11*cement + 0.06*slag" "where=[strength>=45, age=28]"

  model          the model's file, its run's folder, or a .mat file
  network        the network's name, if the .mat file has several
  maximise       a target, an input, a class, or a weighted sum of them
  minimise       the same
  where          conditions on those, such as [strength>=45, 2<=time<=4, catalyst=nickel]
  extrapolate    true lets the search leave the applicability domain (the region of the training rows)
  whole          the inputs that must be whole numbers (default: those that were; [] for none)
  alternatives   the most rows after the best (default 4)
  interval       the fraction of true values that the bounds should hold (default 0.9; null for none)
  out            a .csv, .tsv or .xlsx file for the rows
  overwrite      true to replace an existing file
"""


def main() -> None:
    run_command(_optimise, HELP)


def _optimise(words: list[str]) -> None:
    keys = [word.partition("=")[0] for word in words]
    for key in (key for key in keys if keys.count(key) > 1):
        raise InputError(
            "key_repeated", "{key} is given twice. Join conditions in one list: where=[a>=1, b<=2]", key=key
        )
    config: OptimiseConfig = settings_of(composed("optimise", for_hydra(words, OptimiseConfig)))
    question = asdict(config)
    source = model_file(required("model", question.pop("model"), "RUN"))
    out, overwrite, network = map(question.pop, ("out", "overwrite", "network"))
    out = out and output_file(Path(out), overwrite, source)
    frame, found = optimise(load(source, network), **question)
    if out:
        write_table(out, frame)
    gaps = [f"Warning: {gap}" if gap.warning else gap for gap in found]
    print(
        *aligned(_transposed(frame), most=250), "", *map(printable, [*frame.attrs["notes"], *gaps]), sep="\n"
    )
    for warning, rows in frame.groupby(frame.columns[-1]).groups.items():
        if warning:
            print(printable(f"Warning for {listing(_heading(row) for row in rows)}: {warning}."))
    print("These are predictions. Confirm the one that you choose by a real run.")
    if out:
        print(f"Wrote {counted(len(frame), 'row')} to {out}")


def _heading(row: int) -> str:
    return f"no. {row + 1}" if row else "best"


def _transposed(frame: pd.DataFrame) -> Table:
    """The transposed table, since there are many inputs and few rows."""
    rows = [
        [str(name), *(number(cell, 5) if isinstance(cell, float) else str(cell) for cell in cells)]
        for name, cells in frame.iloc[:, :-1].items()
    ]
    return Table(["", *map(_heading, range(len(frame)))], rows)
