"""One style for every plot, and turning a drawing into a file.

Margins are fixed in inches, since Matplotlib's layout engines cost as much as the drawing itself.
Each figure is drawn once: the same pixels go to the file, the page and TensorBoard.
"""

import io
import math
import warnings
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import matplotlib
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.font_manager import fontManager
from matplotlib.rcsetup import cycler
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator
from PIL import Image

from bptorch.files import write_atomically
from bptorch.report.text import shortened, width

Drawing = Callable[[Figure], None]

DPI = 300
# Okabe and Ito's colours, which colour-blind readers can tell apart, and three more.
COLOURS = (
    "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00",
    "#56b4e9", "#222222", "#8c6d31", "#7b4fb3", "#999999",
)  # fmt: skip
BLUE, RED, GREEN = COLOURS[:3]
INK, GREY = "#222222", "#999999"
LETTER = 0.07  # the width in inches to allow for a character

# Fonts for the scripts that DejaVu Sans lacks. The first that is installed of each group is used.
_FALLBACKS = (
    (
        "Noto Sans CJK SC", "Microsoft YaHei", "PingFang SC", "Hiragino Sans GB", "Source Han Sans SC",
        "Noto Sans SC", "SimHei", "Heiti TC", "WenQuanYi Micro Hei", "WenQuanYi Zen Hei", "Noto Sans CJK JP",
        "Microsoft JhengHei", "SimSun", "Droid Sans Fallback",
    ),
    ("Yu Gothic", "Hiragino Sans"),
    ("Malgun Gothic", "Apple SD Gothic Neo"),
    ("Arial Unicode MS",),
)  # fmt: skip
_SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


class Picture(NamedTuple):
    path: Path
    content: bytes
    pixels: np.ndarray  # (height, width, 3), at half the file's resolution


@cache
def _style() -> dict[Any, Any]:
    installed = {font.name for font in fontManager.ttflist}
    fallbacks = [name for group in _FALLBACKS for name in [one for one in group if one in installed][:1]]
    defaults = {key: value for key, value in matplotlib.rcParamsDefault.items() if key != "backend"}
    return defaults | {
        "font.family": ["DejaVu Sans", *fallbacks, "sans-serif"],
        "font.size": 9,
        "text.parse_math": False,
        "svg.fonttype": "none",
        "svg.hashsalt": "bptorch",
        "axes.prop_cycle": cycler(color=COLOURS),
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.linewidth": 0.6,
        "axes.titlesize": 9,
        "axes.titley": 1.0,  # a fixed place saves measuring every tick label
        "axes.formatter.limits": (-3, 6),
        "axes.formatter.offset_threshold": 5,
        "axes.axisbelow": True,
        "grid.color": "#e6e6e6",
        "grid.linewidth": 0.5,
        "xtick.labelsize": 8,
        "ytick.labelsize": 8,
        "xtick.major.width": 0.6,
        "ytick.major.width": 0.6,
        "lines.linewidth": 1.2,
        "lines.markersize": 3.5,
        "legend.fontsize": 8,
        "legend.frameon": False,
        "legend.columnspacing": 1.2,
        "legend.handlelength": 1.6,
        "legend.handletextpad": 0.5,
        "hatch.linewidth": 0.5,
    }


def save_figure(folder: Path, name: str, draw: Drawing) -> Picture:
    """Call ``draw`` on a new figure in the house style, and write ``name.png``.

    If no installed font has some character, the file is ``name.svg``, whose viewer draws the text.
    """
    with (
        matplotlib.rc_context(_style()),
        warnings.catch_warnings(record=True) as caught,
        np.errstate(all="ignore"),
    ):
        warnings.simplefilter("always")
        figure = Figure(dpi=DPI)
        canvas = FigureCanvasAgg(figure)
        draw(figure)
        canvas.draw()
        image = Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")
        content = io.BytesIO()
        if any("missing from" in str(warning.message) for warning in caught):
            path = folder / f"{name}.svg"
            figure.savefig(content, format="svg", metadata={"Date": None, "Creator": None})
        else:
            path = folder / f"{name}.png"
            image.save(content, format="png", dpi=(DPI, DPI), compress_level=3)
    write_atomically(path, content.getvalue())
    return Picture(path, content.getvalue(), np.array(image.reduce(2)))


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
    """Size the figure for a grid of axes, each of ``size``. Lengths are in inches; ``gap`` parts columns."""
    gap, top, rows = left if gap is None else gap, 0.24, math.ceil(count / columns)
    across, down = left + columns * (size[0] + gap) - gap + right, rows * (top + size[1] + bottom)
    figure.set_size_inches(across, down)
    made = []
    for row, column in (divmod(position, columns) for position in range(count)):
        x, y = left + column * (size[0] + gap), (rows - 1 - row) * (top + size[1] + bottom) + bottom
        axes = figure.add_axes((x / across, y / down, size[0] / across, size[1] / down), **options)
        for axis, inches in ((axes.xaxis, size[0]), (axes.yaxis, 1.5 * size[1])):
            axis.set_major_locator(MaxNLocator(min(round(inches / 0.7) + 1, 7), steps=[1, 2, 5, 10]))
        if axes.name != "3d":  # fixed places save measuring every tick label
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
    box = figure.legend([one for one, _ in entries], ["-"] * len(labels), loc="upper center", ncols=columns)
    for text, label in zip(box.get_texts(), labels, strict=True):
        text.set_text(label)


def log_y(axes: Axes) -> None:
    """A logarithmic axis, labelled without the slow typesetter of mathematics. Call it after plotting."""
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
