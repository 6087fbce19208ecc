"""The page of a divergence, which needs no network and runs no script."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from html import escape

Curve = Sequence[tuple[float, float]]

_COLOURS = "#a3001b", "#0050ff", "#1c7c3c", "#b36b00", "#7030a0", "#1c2430"
_WIDTH, _HEIGHT, _LEFT, _MARGIN = 720, 300, 56, 24
_MAX_TICKS = 8
_STYLE = """
.eqreg { font: 14px/1.45 system-ui, sans-serif; color: #1c2430; background: #fff; padding: 12px }
.eqreg h1 { font-size: 19px; margin: 0 0 12px }
.eqreg h2 { font-size: 16px; margin: 22px 0 2px }
.eqreg pre { font: 13px ui-monospace, monospace; background: #f2f4f7; padding: 10px }
.eqreg svg { max-width: 100% }
.eqreg text { font-size: 11px; fill: #5b6675 }
.eqreg line { stroke: #dde1e7 }
.eqreg polyline { fill: none; stroke-width: 1.6; stroke-linejoin: round }
"""


def worst_curves(growth: Mapping[str, Curve]) -> list[tuple[str, Curve]]:
    """Pick as many curves as can be told apart, those with the widest gaps first."""
    ranked = sorted(growth.items(), key=lambda each: -max(gap for _, gap in each[1]))
    return ranked[: len(_COLOURS)]


def story(name: str, curve: Curve) -> str:
    """Say on one line how a gap went on."""
    widest = max(curve, key=lambda point: point[1])
    points = dict.fromkeys([curve[0], widest, curve[-1]])
    figures = ", ".join(f"{gap:.2g} at step {step}" for step, gap in points)
    return f"{name or 'the value'}: rel_l2 {figures}"


def render_page(headline: str, report: str, growth: Mapping[str, Curve]) -> str:
    """Write the page, in ASCII so that it can be saved in any encoding."""
    curves = worst_curves(growth)
    legend = "".join(
        f'<li style="color: {colour}">{escape(story(*each))}</li>'
        for colour, each in zip(_COLOURS, curves, strict=False)
    )
    plot = _plot([curve for _, curve in curves]) if curves else ""
    section = f"<h2>How the gap grows</h2>{plot}<ul>{legend}</ul>" if curves else ""
    page = (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        '<meta http-equiv="Content-Security-Policy" '
        "content=\"default-src 'none'; style-src 'unsafe-inline'\">"
        f'<title>eqreg: {escape(headline)}</title></head><body><div class="eqreg">'
        f"<style>{_STYLE}</style><h1>{escape(headline)}</h1><pre>{escape(report)}</pre>"
        f"{section}</div></body></html>\n"
    )
    return page.encode("ascii", "xmlcharrefreplace").decode()


def _plot(curves: Sequence[Curve]) -> str:
    """Plot gaps on a log scale, with zero on its floor and what is not finite on its ceiling."""
    steps = [step for curve in curves for step, _ in curve]
    powers = [math.log10(gap) for curve in curves for _, gap in curve if 0 < gap < math.inf]
    first, last = min(steps), max(steps)
    low, high = math.ceil(min(powers, default=0)) - 1, math.floor(max(powers, default=0)) + 1

    def x(step: float) -> float:
        return round(_LEFT + (step - first) / (last - first or 1) * (_WIDTH - _LEFT - _MARGIN), 1)

    def y(power: float) -> float:
        share = (high - min(power, high)) / (high - low)
        return round(_MARGIN + share * (_HEIGHT - 2 * _MARGIN), 1)

    parts = [
        f'<line x1="{_LEFT}" x2="{_WIDTH - _MARGIN}" y1="{y(power)}" y2="{y(power)}"/>'
        f'<text x="{_LEFT - 6}" y="{y(power) + 4}" text-anchor="end">1e{power}</text>'
        for power in range(low, high + 1, 1 + (high - low) // _MAX_TICKS)
    ]
    parts += [
        f'<text x="{x(step)}" y="{_HEIGHT - 6}" text-anchor="{anchor}">step {step}</text>'
        for step, anchor in {last: "end", first: "start"}.items()
    ]
    for colour, curve in zip(_COLOURS, curves, strict=False):
        points = [(x(step), y(math.log10(gap) if gap else low)) for step, gap in curve]
        path = " ".join(f"{across},{down}" for across, down in points)
        parts.append(f'<polyline stroke="{colour}" points="{path}"/>')
        parts.append(f'<circle fill="{colour}" r="3" cx="{points[0][0]}" cy="{points[0][1]}"/>')
    size = f'width="{_WIDTH}" viewBox="0 0 {_WIDTH} {_HEIGHT}"'
    return f'<svg {size} role="img" aria-label="rel_l2 by step">{"".join(parts)}</svg>'
