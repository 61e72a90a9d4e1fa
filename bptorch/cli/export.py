"""The export command."""

from pathlib import Path

from bptorch.cli.config import ExportConfig
from bptorch.cli.console import output_file, required, run_command
from bptorch.cli.overrides import composed, for_hydra, settings_of
from bptorch.export.formats import SUFFIXES, export
from bptorch.files import write_atomically
from bptorch.inference.model import load
from bptorch.model.file import model_file

HELP = """
Write a trained model as a file that runs without bptorch.

  python scripts/export.py model=RUN/model.safetensors format=c out=model.c

  model        the model's file, its run's folder, or a .mat file
  network      the network's name, if the .mat file has several
  format       c, numpy, onnx, matlab, xlsx, formula or html (default: by the suffix of out)
  interval     such as 0.9: also compute the bounds that hold this fraction of true values
  out          the file to write (default: model, with the format's suffix)
  overwrite    true to replace an existing file
"""


def main() -> None:
    run_command(_export, HELP)


def _export(words: list[str]) -> None:
    config: ExportConfig = settings_of(composed("export", for_hydra(words, ExportConfig)))
    source = model_file(required("model", config.model, "RUN/model.safetensors"))
    by_suffix = {suffix: name for name, suffix in SUFFIXES.items()}.get(Path(config.out or "").suffix.lower())
    format = required("format", config.format or by_suffix, "c")
    content = export(load(source, config.network), format, config.interval)
    out = output_file(Path(config.out or f"model{SUFFIXES[format]}"), config.overwrite, source)
    write_atomically(out, content)
    print(f"Wrote {out}")
