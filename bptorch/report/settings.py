"""The ``report.*`` settings."""

from dataclasses import dataclass
from typing import Any

from bptorch.errors import InputError
from bptorch.settings import check_choice


@dataclass
class ReportSettings:
    page: bool = True  # report.html, profiler.html and plots/
    format: Any = "png"  # the plots' file format, or a list of formats
    style: str | None = None  # a matplotlib style's name or file
    weights: bool = False  # print the weights
    rivals: bool = True  # score a quadratic and a tree ensemble beside the linear baseline

    def __post_init__(self) -> None:
        if not self.formats:
            raise InputError("no_plot_format", "report.format needs png, pdf, svg, or a list of them.")
        for format in self.formats:
            check_choice("report.format", format, ("png", "pdf", "svg"))
        if self.style is not None:
            from bptorch.report.style import house_style  # matplotlib is slow to import

            house_style(self.style)  # so that a wrong style is refused before training

    @property
    def formats(self) -> list[str]:
        return [
            str(format).lower()
            for format in (self.format if isinstance(self.format, list | tuple) else [self.format])
        ]
