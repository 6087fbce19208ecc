"""The result of a comparison of log-probabilities, as text, JSON and a page."""

from __future__ import annotations

import json
import math
import textwrap
from dataclasses import asdict, dataclass, field
from html import escape
from typing import Any

import numpy as np

from eqreg_llm._causes import Finding, plural
from eqreg_llm._rows import Floats
from eqreg_llm._tokens import Tokens

_FORMAT_VERSION = 1
_SHOWN = 6
_WIDTH = 100
_FIGURES = {
    "gap in log-probability": "mean {logprob_gap_mean:.2g}, max {logprob_gap_max:.2g}",
    "gap in probability": "mean {prob_gap_mean:.2g}, max {prob_gap_max:.2g}",
    "ratio by token": "{token_ratio_min:.3g} to {token_ratio_max:.3g}",
    "ratio by row": "{row_ratio_min:.3g} to {row_ratio_max:.3g}",
    "KL by k3": "{kl_k3:.2g}",
}
_LOGIT_FIGURES = {
    "KL": "mean {kl:.2g}, max {kl_max:.2g}",
    "top token agrees": "{top1_agreement:.1%}",
    "top 5 agree": "{top5_agreement:.1%}",
}
_GRID = (48, 96)
_PLOT_WIDTH, _MARGIN = 768, 48
_POLICY = "default-src 'none'; style-src 'unsafe-inline'"


@dataclass(frozen=True, eq=False, repr=False)
class LogprobDiff:
    """How a trainer and an engine differ. It is true if that is more than noise.

    Attributes:
        findings: The causes, the most specific first.
        metrics: Figures by name, as plain numbers and lists.
    """

    findings: list[Finding]
    metrics: dict[str, Any]
    _map: GapMap = field(kw_only=True)

    def __bool__(self) -> bool:
        return bool(self.findings)

    def __repr__(self) -> str:
        return f"<LogprobDiff: {', '.join(each.kind for each in self.findings) or 'noise'}>"

    def __str__(self) -> str:
        metrics = self.metrics
        verdict = "more than noise" if self else "only noise"
        lines = [f"{verdict}, in {plural(metrics['tokens'], 'token')}", ""]
        for finding in self.findings[:_SHOWN]:
            lines += textwrap.wrap(str(finding), _WIDTH, subsequent_indent="    ")
        if hidden := self.findings[_SHOWN:]:
            lines.append(f"and {len(hidden):,} more in .findings")
        if metrics["tokens"]:
            figures = {
                "level": "{level:.2g}, where noise explains {noise_level:.2g}",
                **(_LOGIT_FIGURES if "kl" in metrics else _FIGURES),
            }
            lines += [""] * bool(self)
            lines += [f"{name:<26}{form.format(**metrics)}" for name, form in figures.items()]
        return "\n".join(lines)

    def to_json(self) -> str:
        """Give the verdict, the findings and the metrics as strict JSON. NaN and inf are null."""
        report = {
            "version": _FORMAT_VERSION,
            "more_than_noise": bool(self),
            "findings": list(map(asdict, self.findings)),
            "metrics": {name: _finite(value) for name, value in self.metrics.items()},
        }
        return json.dumps(report, allow_nan=False)

    def to_html(self) -> str:
        """Give a page with the gaps by row and position, which runs no script and loads nothing."""
        return (
            '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
            f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">'
            "<title>eqreg: log-probabilities</title></head>"
            f"<body>{self._repr_html_()}</body></html>\n"
        )

    def _repr_html_(self) -> str:
        plots = self._map.to_html(self.metrics["noise_level"]) if self.metrics["tokens"] else ""
        return (
            '<div style="font: 14px/1.45 system-ui, sans-serif; color: #1c2430; background: #fff">'
            f"<pre>{escape(str(self))}</pre>{plots}</div>"
        )


def _finite(value: object) -> object:
    if isinstance(value, list):
        return list(map(_finite, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value


class GapMap:
    """The errors of a batch of any size, gathered into a small grid of rows and positions."""

    def __init__(self, tokens: Tokens) -> None:
        row, position = tokens.places.row, tokens.places.position
        self._rows, self._positions = tokens.rows, int(position.max(initial=0)) + 1
        down, across = min(self._rows, _GRID[0]), min(self._positions, _GRID[1])
        column = position * across // self._positions
        self._peaks = np.full(down * across, -1.0)
        np.maximum.at(self._peaks, row * down // self._rows * across + column, tokens.error)
        counts = np.bincount(column, minlength=across)
        self._means: Floats = np.bincount(column, tokens.error, across) / counts.clip(min=1)

    def to_html(self, noise: float) -> str:
        """Draw the grid, shaded against the level of noise, and under it the mean by position."""
        peaks = self._peaks.reshape(-1, len(self._means))
        width, height = _PLOT_WIDTH / len(self._means), min(16, 384 // len(peaks))
        # The shade is logarithmic, from a tenth of the noise to thirty times the noise.
        shades = np.log10(peaks.clip(noise / 10, noise * 30) * 10 / noise) / math.log10(300)
        cells = [
            _rect(x * width, y * height, width, height, _colour(shades[y, x]), peak)
            for (y, x), peak in np.ndenumerate(peaks)
            if peak >= 0
        ]
        top = float(self._means.max()) or 1
        bars = [
            _rect(x * width, 100 * (1 - mean / top), width, 100 * mean / top, "#5b6675", mean)
            for x, mean in enumerate(self._means)
        ]
        return (
            "<h3>Largest gap by row and position</h3>"
            f"<p>From pale at {noise / 10:.2g} to dark red at {noise * 30:.2g}. "
            "Where no token counts, it is white.</p>"
            + self._plot(cells, height * len(peaks), "row 0", f"{self._rows - 1:,}")
            + "<h3>Mean gap by position</h3>"
            + self._plot(bars, 100, f"{top:.2g}", "0")
        )

    def _plot(self, shapes: list[str], height: int, top: str, bottom: str) -> str:
        labels = [
            (-4, 10, "end", top),
            (-4, max(height, 22), "end", bottom),
            (0, height + 14, "start", "position 0"),
            (_PLOT_WIDTH, height + 14, "end", f"{self._positions - 1:,}"),
        ]
        texts = [f'<text x="{x}" y="{y}" text-anchor="{a}">{s}</text>' for x, y, a, s in labels]
        size = _PLOT_WIDTH + _MARGIN, height + 20
        return (
            f'<svg width="{size[0]}" height="{size[1]}" viewBox="-{_MARGIN} 0 {size[0]} {size[1]}" '
            f'font-size="11" shape-rendering="crispEdges">{"".join(shapes + texts)}</svg>'
        )


def _colour(shade: float) -> str:
    return f"hsl({55 * (1 - shade):.0f}, 90%, {92 - 62 * shade:.0f}%)"


def _rect(x: float, y: float, width: float, height: float, colour: str, value: float) -> str:
    return (
        f'<rect x="{x:.1f}" y="{y:.1f}" width="{width:.1f}" height="{height:.1f}" fill="{colour}">'
        f"<title>{value:.2g}</title></rect>"
    )
