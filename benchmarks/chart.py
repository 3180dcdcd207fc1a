"""Draws the map of 10,000 as an SVG bar chart. Its colours are mid-tones, which read on a light or a dark page."""

from benchmarks.cases import COMPARED, FANFOLD, MAP, Case, Results

_TEXT, _OURS, _THEIRS = "#757c85", "#2f81f7", "#8b949e"
_WIDTH, _TOP, _LINE, _BARS_AT, _LONGEST_BAR = 720, 40, 30, 130, 490


def chart(results: Results) -> str:
    size = MAP[1]
    measured = [subject for subject in COMPARED if Case(subject, *MAP) in results]
    rates = {subject: size / results[Case(subject, *MAP)].figures["seconds"] for subject in measured}
    title = f"Items a second in a map of {size:,}. Filled bars keep their results; hollow bars record nothing."
    shapes = [f"<title>{title}</title>", f'<text x="4" y="20">{title}</text>']
    for place, subject in enumerate(sorted(rates, key=rates.__getitem__, reverse=True)):
        top, length = _TOP + place * _LINE, _LONGEST_BAR * rates[subject] / max(rates.values())
        colour = _OURS if subject is FANFOLD else _THEIRS
        fill = "none" if subject.durability == "no" else colour
        label = f"{'under ' if results[Case(subject, *MAP)].is_capped else ''}{rates[subject]:,.0f}"
        shapes += [
            f'<text x="{_BARS_AT - 10}" y="{top + 15}" text-anchor="end">{subject.title}</text>',
            f'<rect x="{_BARS_AT}" y="{top}" width="{length:.1f}" height="20" fill="{fill}" stroke="{colour}"/>',
            f'<text x="{_BARS_AT + length + 8:.1f}" y="{top + 15}">{label}</text>',
        ]
    height = _TOP + len(rates) * _LINE
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{_WIDTH}" height="{height}" viewBox="0 0 {_WIDTH} {height}" '
        f'role="img" font-family="sans-serif" font-size="14" fill="{_TEXT}">'
    )
    return "\n".join([opening, *shapes, "</svg>\n"])
