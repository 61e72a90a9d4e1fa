"""Laying a plot out, and turning its drawing into files.

Margins are fixed in inches, since Matplotlib's layout engines cost as much as the drawing itself.
Each figure is drawn once: the same pixels go to the file, the page and TensorBoard. Another thread
compresses them while the next figure is drawn.
"""

import io
import math
import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator
from PIL import Image

from bptorch.files import write_atomically
from bptorch.report.settings import ReportSettings
from bptorch.report.style import enlargement, house_style
from bptorch.report.text import shortened, width
from bptorch.tables.writing import write_csv
from bptorch.threads import one_blas_thread

Drawing = Callable[[Figure], pd.DataFrame]  # returns the numbers that it drew

DPI = 300
LETTER = 0.07  # the width in inches to allow for a character

_UNDATED = {
    "svg": {"Date": None, "Creator": None},
    "pdf": {"CreationDate": None, "Creator": None, "Producer": None},
}
_SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


class _ShownFigure(Figure):
    """A figure that a notebook can show without pyplot."""

    def _repr_png_(self) -> bytes:
        self.savefig(content := io.BytesIO(), format="png", dpi=110)
        return content.getvalue()


class Picture(NamedTuple):
    figure: Figure
    numbers: pd.DataFrame
    size: tuple[int, int]  # in pixels
    png: Future[bytes]
    preview: Future[bytes] | None  # a small PNG
    vectors: dict[str, bytes]  # by format
    formats: list[str]  # those that get a file
    legible: bool  # whether the PNG has every character

    def content(self, format: str) -> bytes:
        return self.png.result() if format == "png" else self.vectors[format]

    def write(self, folder: Path, name: str) -> None:
        for format in self.formats:
            write_atomically(folder / f"{name}.{format}", self.content(format))
        write_csv(folder / f"{name}.csv", self.numbers)


def drawn(draw: Drawing, settings: ReportSettings, previewed: bool = False) -> Picture:
    """If no installed font has some character, the only format is SVG, whose viewer draws the text."""
    with (
        matplotlib.rc_context(house_style(settings.style)),
        warnings.catch_warnings(record=True) as caught,
        np.errstate(all="ignore"),
        one_blas_thread(),  # idle BLAS threads would take the core that compresses the PNG files
    ):
        warnings.simplefilter("always")
        figure = _ShownFigure(dpi=DPI)
        canvas = FigureCanvasAgg(figure)
        numbers = draw(figure)
        figure.set_size_inches(*figure.get_size_inches() * enlargement())
        canvas.draw()
        image = Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")
        legible = not any("missing from" in str(warning.message) for warning in caught)
        formats = settings.formats if legible else ["svg"]
        vectors = {}
        for format in set(formats) - {"png"}:
            figure.savefig(content := io.BytesIO(), format=format, dpi=DPI, metadata=_UNDATED[format])
            vectors[format] = content.getvalue()
    pool = ThreadPoolExecutor(1)
    png = pool.submit(_png, image)
    preview = pool.submit(_preview, image) if previewed else None
    pool.shutdown(wait=False)
    return Picture(figure, numbers, image.size, png, preview, vectors, formats, legible)


def _png(image: Image.Image) -> bytes:
    image.save(content := io.BytesIO(), format="png", dpi=(DPI, DPI), compress_level=3)
    return content.getvalue()


def _preview(image: Image.Image) -> bytes:
    """A small PNG, since TensorBoard computes a checksum of every byte in Python."""
    return _png(image.reduce(2).quantize(method=Image.Quantize.FASTOCTREE))


def panels(
    figure: Figure,
    count: int = 1,
    columns: int = 1,
    size: tuple[float, float] = (3.9, 2.6),
    left: float = 0.78,
    bottom: float = 0.5,
    right: float = 0.22,
    gap: float | None = None,
    **options: Any,
) -> list[Axes]:
    """Lay out a grid of axes, each of ``size``. Lengths are in inches; ``gap`` is between columns."""
    gap = left if gap is None else gap
    top = 0.24
    rows = math.ceil(count / columns)
    across, down = left + columns * (size[0] + gap) - gap + right, rows * (top + size[1] + bottom)
    figure.set_size_inches(across, down)
    made = []
    for row, column in (divmod(position, columns) for position in range(count)):
        x, y = left + column * (size[0] + gap), (rows - 1 - row) * (top + size[1] + bottom) + bottom
        axes = figure.add_axes((x / across, y / down, size[0] / across, size[1] / down), **options)
        for axis, inches in ((axes.xaxis, size[0]), (axes.yaxis, 1.5 * size[1])):
            axis.set_major_locator(MaxNLocator(min(round(inches / 0.7) + 1, 7), steps=[1, 2, 5, 10]))
        if axes.name != "3d":  # fixed positions avoid measuring every tick label
            axes.xaxis.set_label_coords(0.5, -(bottom - 0.22) / size[1])
            axes.yaxis.set_label_coords(-(left - 0.22) / size[0], 0.5)
        made.append(axes)
    return made


def panel(figure: Figure, x: str, y: str, **layout: Any) -> Axes:
    """A figure's only axes, labelled and with a light grid."""
    (axes,) = panels(figure, **layout)
    axes.set(xlabel=x, ylabel=y)
    axes.grid(True)
    return axes


def legend(figure: Figure, entries: Sequence[tuple[Artist, str]]) -> None:
    """Add a strip with a legend above the axes, where it hides no data. Call it last."""
    labels = [shortened(label, 28) for _, label in entries]
    across, down = figure.get_size_inches()
    spans = [0.45 + 0.9 * LETTER * width(label) for label in labels]
    columns = len(labels) if sum(spans) < across else max(int(across / max(spans)), 1)
    taller = down + 0.19 * math.ceil(len(labels) / columns) + (0.14 if figure.axes[0].get_title() else 0.03)
    figure.set_size_inches(across, taller)
    for axes in figure.axes:
        x, y, wide, high = axes.get_position(original=True).bounds
        axes.set_position((x, y * down / taller, wide, high * down / taller))
    # Matplotlib would skip a label that starts with an underscore.
    box = figure.legend(
        [artist for artist, _ in entries], ["-"] * len(labels), loc="upper center", ncols=columns
    )
    for text, label in zip(box.get_texts(), labels, strict=True):
        text.set_text(label)


def log_y(axes: Axes) -> None:
    """A logarithmic axis, labelled without mathtext, which is slow. Call it after plotting."""
    axes.set_yscale("log", nonpositive="mask")
    low, high = axes.get_ylim()
    if high / low > 3:
        axes.yaxis.set_major_locator(LogLocator(subs=(1,) if high / low > 200 else (1, 2, 5), numticks=8))
    else:
        axes.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:.4g}"))
    axes.yaxis.set_minor_locator(NullLocator())


def in_units(name: str, values: Any, most: int = 40) -> tuple[float, str]:
    """A power of ten to divide values by, if they are awkward to draw, and the axis label that says so."""
    sizes = np.abs(np.asarray(values, dtype=float))
    largest = sizes[np.isfinite(sizes)].max(initial=0)
    if largest == 0 or 1e-2 <= largest < 1e6:
        return 1.0, shortened(name, most)
    power = max(3 * math.floor(math.log10(largest) / 3), -306)
    return 10.0**power, f"{shortened(name, most - 8)} (×10{str(power).translate(_SUPERSCRIPTS)})"
