"""Draws benchmark results."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ..common.errors import VoxtickError

SUFFIXES = (".png", ".svg", ".pdf")
COLUMNS = 3

Points = Sequence[tuple[float, float]]


@dataclass(frozen=True)
class Panel:
    x_label: str
    y_label: str
    series: Mapping[str, Points]  # by label. One with no points is left out.
    levels: Mapping[str, float] = field(default_factory=dict)  # dashed lines, such as a target or a limit
    log_x: bool = False
    log_y: bool = False
    marks: Mapping[str, float] = field(default_factory=dict)  # upright lines, by label


def check_plot_file(file: Path) -> None:
    """Refuses a file that cannot be drawn, so that this is known before a long run."""
    if file.suffix.lower() not in SUFFIXES:
        raise VoxtickError(f"a plot's name must end in one of {', '.join(SUFFIXES)}")


def plot(file: Path, title: str, panels: Sequence[Panel]) -> None:
    # It takes most of a second to import. Without pyplot it draws with Agg, and needs no display.
    from matplotlib.figure import Figure
    from matplotlib.ticker import NullLocator

    columns, rows = min(len(panels), COLUMNS), -(-len(panels) // COLUMNS)
    figure = Figure(figsize=(4.6 * columns, 0.4 + 3.6 * rows), layout="constrained")
    figure.suptitle(title, wrap=True, parse_math=False)
    for index, panel in enumerate(panels):
        axes = figure.add_subplot(rows, columns, index + 1, xlabel=panel.x_label, ylabel=panel.y_label)
        for label, points in panel.series.items():
            if points:
                axes.plot(*zip(*sorted(points), strict=True), marker="o", label=label, clip_on=False)
        for (label, level), style in zip(
            panel.levels.items(), ("--", ":", "-.") * len(panel.levels), strict=False
        ):
            axes.axhline(level, color="gray", linestyle=style, label=label)
        for label, x in panel.marks.items():
            axes.axvline(x, color="green", linewidth=6, alpha=0.25, label=label)
        if panel.log_x:
            ticks = sorted({x for points in panel.series.values() for x, _ in points})
            axes.set_xscale("log")
            axes.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
            axes.xaxis.set_minor_locator(NullLocator())
        if panel.log_y:
            axes.set_yscale("log")
        else:
            axes.set_ylim(0, 1.05 * axes.get_ylim()[1])
        axes.grid(alpha=0.3)
        if axes.lines:
            axes.legend(fontsize="small")
    try:
        figure.savefig(file, dpi=130)
    except OSError as error:
        raise VoxtickError(f"cannot write {file}: {error.strerror}") from None
