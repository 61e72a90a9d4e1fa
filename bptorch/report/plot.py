"""A plot that is yet to be drawn."""

from typing import NamedTuple

from bptorch.report.figures import Drawing

MOST_TARGETS = 4  # the most targets that get their own plots


class Plot(NamedTuple):
    name: str  # of its file; never the user's text
    title: str
    caption: str
    draw: Drawing
    main: bool = False  # whether TensorBoard shows it too
    wide: bool = False


def for_target(plot: Plot, names: list[str], target: int) -> Plot:
    """The plot, named after its target if there are several."""
    if len(names) == 1:
        return plot
    return plot._replace(name=f"{plot.name}_{target + 1}", title=f"{plot.title}: {names[target]}")


def portion(shown: int, total: int, noun: str) -> str:
    """A sentence on what a plot leaves out, or nothing."""
    return f" Drawn: {shown:,} of the {total:,} {noun}." if shown < total else ""
