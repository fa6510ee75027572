"""Figures as Markdown tables and as a chart."""

from __future__ import annotations

import dataclasses
import statistics
from collections.abc import Sequence

LABELS = {
    "tenon": "Tenon",
    "onnxruntime": "ONNX Runtime",
    "openvino": "OpenVINO",
    "libtensorflow": "libtensorflow",
    "tensorflow": "TensorFlow",  # From Python.
}
COLOURS = dict(zip(LABELS, ("#d95f02", "#1f78b4", "#7570b3", "#999999", "#555555")))


@dataclasses.dataclass(frozen=True)
class Figure:
    value: float
    p99: float | None = None

    def __str__(self) -> str:
        return rounded(self.value) + (f" ({rounded(self.p99)})" if self.p99 else "")


def rounded(number: float) -> str:
    return f"{number:,.0f}" if number >= 999.5 else f"{number:#.3g}".rstrip(".")


@dataclasses.dataclass
class Table:
    title: str
    higher_is_better: bool = False
    rows: dict[str, dict[str, Figure]] = dataclasses.field(default_factory=dict)

    def cost(self, figure: Figure) -> float:
        return 1 / figure.value if self.higher_is_better else figure.value

    def add(self, model: str, engine: str, figure: Figure) -> None:
        """Of an engine's several configurations, the best counts."""
        row = self.rows.setdefault(model, {})
        row[engine] = min(figure, row.get(engine, figure), key=self.cost)

    def advantage(self, model: str, peers: Sequence[str]) -> float | None:
        """How many times better Tenon is than the best of `peers`."""
        row = self.rows[model]
        costs = [self.cost(row[peer]) for peer in peers if peer in row]
        return min(costs) / self.cost(row["tenon"]) if costs and "tenon" in row else None

    def markdown(self, averaged: Sequence[str]) -> str:
        """Ends with geometric means over the rows in `averaged`."""
        engines = [name for name in LABELS if any(name in row for row in self.rows.values())]
        peers = [name for name in engines if name != "tenon"]

        def times(models: Sequence[str], against: Sequence[str]) -> str:
            ratios = [ratio for model in models if (ratio := self.advantage(model, against))]
            return f"{statistics.geometric_mean(ratios):.2f}x" if ratios else "-"

        lines = [["", *(LABELS[name] for name in engines), "Tenon against the best peer"]]
        lines.append(["---", *["---:"] * (len(engines) + 1)])
        for model, row in self.rows.items():
            cells = [str(row.get(name, "-")) for name in engines]
            lines.append([model, *cells, times([model], peers)])
        if len(models := [model for model in self.rows if model in averaged]) > 1:
            cells = [times(models, [name]) for name in engines]
            lines.append([f"geometric mean of {len(models)}", *cells, times(models, peers)])
        return f"### {self.title}\n\n" + "".join(f"| {' | '.join(line)} |\n" for line in lines)

    def svg(self) -> str:
        """A group of bars for each model, scaled to that model's longest."""
        left, width, bar, top = 130, 430, 15, 42
        parts = [f'<text x="10" y="22" font-weight="bold">{self.title}</text>']
        for model, row in self.rows.items():
            longest = max(figure.value for figure in row.values())
            parts.append(f'<text x="10" y="{top + 11}">{model}</text>')
            for engine in filter(row.__contains__, LABELS):
                length = round(width * row[engine].value / longest)
                parts.append(
                    f'<rect x="{left}" y="{top}" width="{length}" height="{bar - 2}"'
                    f' fill="{COLOURS[engine]}"/><text x="{left + length + 6}" y="{top + 11}">'
                    f"{LABELS[engine]} {row[engine]}</text>"
                )
                top += bar
            top += bar
        return (
            f'<svg xmlns="http://www.w3.org/2000/svg" width="780" height="{top}"'
            ' font-family="sans-serif" font-size="12">\n'
            '<rect width="100%" height="100%" fill="white"/>\n' + "\n".join(parts) + "\n</svg>\n"
        )
