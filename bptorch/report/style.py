"""One style for every plot, and the user's style on top of it."""

from functools import cache
from pathlib import Path
from typing import Any

import matplotlib
import matplotlib.style
from matplotlib.font_manager import FontProperties, fontManager
from matplotlib.rcsetup import cycler

from bptorch.errors import InputError, suggestion

FONT_SIZE = 9
# Places in the style's cycle of colours.
COLOURS = tuple(f"C{place}" for place in range(10))
BLUE, RED, GREEN = COLOURS[:3]
GREY = "#999999"
# Okabe and Ito's colours, which colour-blind readers can tell apart, and three more.
_CYCLE = (
    "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00",
    "#56b4e9", "#222222", "#8c6d31", "#7b4fb3", "#999999",
)  # fmt: skip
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
# No style may change these: names stay text, and journals refuse Type 3 fonts.
_FIXED = {
    "text.parse_math": False,
    "text.usetex": False,
    "pdf.fonttype": 42,
    "axes.formatter.use_mathtext": False,
    "figure.autolayout": False,
    "figure.constrained_layout.use": False,
    "savefig.bbox": "standard",
}


def ink() -> Any:
    """The colour of the text, in the current style."""
    return matplotlib.rcParams["text.color"]


def enlargement() -> float:
    """The current style's largest font size over ``FONT_SIZE``, and at least 1."""
    sizes = (matplotlib.rcParams[key] for key in ("axes.labelsize", "xtick.labelsize", "legend.fontsize"))
    return max(max(FontProperties(size=size).get_size_in_points() for size in sizes) / FONT_SIZE, 1)


def house_style(name: str | None = None) -> dict[Any, Any]:
    custom = _users(name) if name is not None else {}
    size = custom.get("font.size", FONT_SIZE)
    small = dict.fromkeys(["xtick.labelsize", "ytick.labelsize", "legend.fontsize"], size * 8 / FONT_SIZE)
    family = custom.get("font.family", ["sans-serif" if "font.sans-serif" in custom else "DejaVu Sans"])
    family = [*family, "DejaVu Sans", *_fallbacks(), "sans-serif"]
    return _ours() | small | custom | _FIXED | {"font.family": list(dict.fromkeys(family))}


def _users(name: str) -> dict[Any, Any]:
    library = {"default": matplotlib.rcParamsDefault, **matplotlib.style.library}
    if name not in library and not Path(name).expanduser().is_file():
        raise InputError(
            "unknown_style",
            "report.style={name} is not a file or a style of matplotlib.{suggestion}",
            name=name,
            suggestion=suggestion(str(name), library),
        )
    try:
        found = library.get(name) or matplotlib.rc_params_from_file(Path(name).expanduser(), True, False)
    except (OSError, ValueError, KeyError) as error:
        reason = str(error)[:200]
        raise InputError(
            "damaged_style",
            "report.style={name} is not a matplotlib style: {reason}",
            name=name,
            reason=reason,
        ) from error
    return {key: found[key] for key in found if not key.startswith(("backend", "interactive"))}


@cache
def _fallbacks() -> list[str]:
    installed = {font.name for font in fontManager.ttflist}
    return [name for group in _FALLBACKS for name in [family for family in group if family in installed][:1]]


@cache
def _ours() -> dict[Any, Any]:
    defaults = {key: value for key, value in matplotlib.rcParamsDefault.items() if key != "backend"}
    return defaults | {
        "font.size": FONT_SIZE,
        "text.color": "#222222",
        "svg.fonttype": "none",
        "svg.hashsalt": "bptorch",
        "axes.prop_cycle": cycler(color=_CYCLE),
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.linewidth": 0.6,
        "axes.titlesize": "medium",
        "axes.titley": 1.0,  # a fixed position avoids measuring every tick label
        "axes.formatter.limits": (-3, 6),
        "axes.formatter.offset_threshold": 5,
        "axes.axisbelow": True,
        "grid.color": "#e6e6e6",
        "grid.linewidth": 0.5,
        "xtick.major.width": 0.6,
        "ytick.major.width": 0.6,
        "lines.linewidth": 1.2,
        "lines.markersize": 3.5,
        "legend.frameon": False,
        "legend.columnspacing": 1.2,
        "legend.handlelength": 1.6,
        "legend.handletextpad": 0.5,
        "hatch.linewidth": 0.5,
    }
