"""Turns results into the table and the chart of docs/benchmark.md."""

import re
from html import escape
from pathlib import Path

from scripts.bench.figures import Figure, Results, Sample, cores_busy, middle, peak

SECTIONS = {
    "outbox": "Outbox",
    "enqueue": "`enqueue`",
    "cdc": "Change capture",
    "sink": "Sink and verify",
    "tools": "Commands",
    "untuned": "Other inputs",
}
HEADINGS = (
    "Scenario",
    "Size",
    "Relay",
    "Peer",
    "Lead",
    "Peak MB, relay / peer",
    "Cores busy, relay / peer",
    "Target",
)
RESULTS_BLOCK = re.compile(r"(?<=<!-- results -->\n).*(?=<!-- end of results -->)", re.DOTALL)


def _number(value: float) -> str:
    rounded = float(f"{value:.3g}")
    return f"{rounded:,.0f}" if abs(rounded) >= 100 else f"{rounded:g}"


def _measured(samples: list[Sample], unit: str) -> str:
    values = [sample.value for sample in samples]
    spread = f" ({_number(min(values))}–{_number(max(values))})" if len(values) > 1 else ""
    return f"{_number(middle(samples))} {unit}{spread}"


def _target(figure: Figure) -> str:
    parts = (
        figure.least_lead and f"≥ {figure.least_lead:.2g}×",
        figure.most and f"≤ {figure.most:g} {figure.unit}",
        figure.most_mb and f"≤ {figure.most_mb:g} MB",
    )
    verdict = {True: ": met", False: ": **missed**", None: ""}[figure.met]
    return ", ".join(part for part in parts if part) + verdict


def _cores(figure: Figure) -> str:
    sides = filter(None, map(cores_busy, (figure.ours, figure.theirs))) if figure.is_rate else ()
    return " / ".join(f"{sum(side):.1f} ({' + '.join(f'{part:.1f}' for part in side)})" for side in sides)


def cells(figure: Figure) -> tuple[str, ...]:
    memory = (peak(figure.ours), peak(figure.theirs))
    return (
        figure.title,
        f"{figure.size:,}" if figure.size else "",
        _measured(figure.ours, figure.unit),
        f"{figure.peer}: {_measured(figure.theirs, figure.unit)}" if figure.theirs else "",
        f"{figure.lead:.2f}×" if figure.lead else "",
        " / ".join(f"{mb:,.0f}" for mb in memory if mb),
        _cores(figure),
        _target(figure),
    )


def _by_section(results: Results) -> dict[str, list[Figure]]:
    sections: dict[str, list[Figure]] = {}
    for name, figures in results.items():
        sections.setdefault(SECTIONS[name.partition(".")[0]], []).extend(figures)
    return sections


def markdown(results: Results) -> str:
    machines = sorted({figure.machine for figures in results.values() for figure in figures})
    lines = [
        f"Measured on {'; and on '.join(machines)}.",
        "Busy cores are the total while the clock ran, then its parts: contender + MySQL + broker.",
    ]
    for section, figures in _by_section(results).items():
        rows = (HEADINGS, ("---",) * len(HEADINGS), *map(cells, figures))
        lines += ["", f"### {section}", "", *(f"| {' | '.join(row)} |" for row in rows)]
    return "\n".join(lines) + "\n"


def chart(results: Results) -> str:
    """A bar for each rate that has Debezium as its peer, as a multiple of Debezium's."""
    left, width, line = 340, 420, 20
    sections = {
        section: [
            (one.title, one.lead) for one in figures if one.lead and one.is_rate and one.peer == "Debezium"
        ]
        for section, figures in _by_section(results).items()
    }
    scale = width / max([2.5, *(lead for bars in sections.values() for _, lead in bars)])
    y = 2 * line
    shapes = []
    for section, bars in sections.items():
        if bars:
            y += line
            shapes.append(f'<text x="10" y="{y}" font-weight="bold">{escape(section)}</text>')
        for title, lead in bars:
            y += line
            colour = "#2f7d5b" if lead >= 2 else "#c98a1b" if lead >= 1 else "#b5443c"
            shapes += [
                f'<text x="{left - 8}" y="{y}" text-anchor="end">{escape(title)}</text>',
                f'<rect x="{left}" y="{y - 12}" width="{lead * scale:.0f}" height="15" fill="{colour}"/>',
                f'<text x="{left + width + 50}" y="{y}" text-anchor="end">{lead:.1f}×</text>',
            ]
    for times in (1, 2):
        x = round(left + times * scale)
        shapes += [
            f'<path d="M{x} {2 * line + 12}V{y + 8}" stroke="#222" stroke-dasharray="3"/>',
            f'<text x="{x}" y="{2 * line + 6}" text-anchor="middle">{times}×</text>',
        ]
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{left + width + 60}" height="{y + line}"'
        ' font-family="sans-serif" font-size="13" fill="#222">\n'
        '<rect width="100%" height="100%" fill="#fff"/>\n'
        f'<text x="10" y="{line + 2}" font-size="15">Rate, as a multiple of tuned Debezium</text>\n'
        + "\n".join(shapes)
        + "\n</svg>\n"
    )


def update_page(page: Path, results: Results) -> None:
    picture = page.with_suffix(".svg")
    picture.write_text(chart(results))
    block = f"![Each path's rate as a multiple of Debezium's]({picture.name})\n\n{markdown(results)}"
    page.write_text(RESULTS_BLOCK.sub(lambda _: block, page.read_text()))
