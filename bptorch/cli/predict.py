"""The predict command."""

from contextlib import suppress
from pathlib import Path

from bptorch.cli.config import PredictConfig
from bptorch.cli.console import output_file, required, run_command
from bptorch.cli.overrides import composed, for_hydra, settings_of
from bptorch.errors import InputError
from bptorch.inference.model import load
from bptorch.inference.tables import predict_table
from bptorch.messages import counted
from bptorch.model.file import model_file
from bptorch.model.seen_rows import SeenRows
from bptorch.report.checking import score_lines, seen_lines
from bptorch.report.text import printable
from bptorch.tables.writing import write_table

HELP = """
Predict the rows of a table with a trained model.

  python scripts/predict.py model=RUN/model.safetensors data.path=new.xlsx out=predicted.csv

  model        the model's file, its run's folder, or a .mat file
  network      the network's name, if the .mat file has several
  data.path    the table; it needs the model's inputs, by name and in any order
  data.sheet   a sheet's name or number        data.range   cells, such as B4:G129
  data.samples rows or columns                 data.encoding  such as cp1254
  out          a .csv, .tsv or .xlsx file (default: the table's name with _predicted.csv, here)
  interval     the fraction of true values that the bounds should hold (default 0.9; null for none)
  overwrite    true to replace an existing file
"""


def main() -> None:
    run_command(_predict, HELP)


def _predict(words: list[str]) -> None:
    config: PredictConfig = settings_of(composed("predict", for_hydra(words, PredictConfig)))
    source = model_file(required("model", config.model, "RUN/model.safetensors"))
    table = required("data.path", config.data.path, "new.xlsx")
    out = output_file(
        Path(config.out or f"{Path(table).stem}_predicted.csv"), config.overwrite, table, source
    )
    model = load(source, config.network)
    found = predict_table(
        model,
        table,
        config.data.sheet,
        config.data.range,
        config.interval,
        samples=config.data.samples,
        encoding=config.data.encoding,
    )
    write_table(out, found.frame)
    lines = [
        *(f"Warning: {caution}" for caution in model.cautions),
        *found.notes,
        *(scores := score_lines(model, found, config.interval)),
    ]
    # The record of the training rows may be damaged. The predictions do not need it.
    with suppress(InputError):
        lines += seen_lines(model, SeenRows.load(source), found) if scores else []
    print(*map(printable, lines), f"Wrote {counted(len(found.frame), 'row')} to {out}", sep="\n")
