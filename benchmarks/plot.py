"""Draws the ratios to upstream's times, on a logarithmic axis."""

from math import log10

_LEFT, _ROW, _PER_DECADE, _LOWEST = 300, 30, 100, -4


def _x(ratio):
    return round(_LEFT + (max(log10(ratio), _LOWEST) - _LOWEST) * _PER_DECADE)


def plot_ratios(ratios, limits):
    bottom = 40 + _ROW * len(ratios)
    shapes = [f'<text x="{_LEFT}" y="18">Our figure over upstream\'s. Shorter is better; red marks the limit.</text>']
    for tick in (0.0001, 0.001, 0.01, 0.1, 1, 10):
        shapes.append(f'<path d="M{_x(tick)} 30V{bottom}" stroke="{"#333" if tick == 1 else "#ddd"}"/>')
        shapes.append(f'<text x="{_x(tick)}" y="{bottom + 16}" text-anchor="middle">{tick:g}</text>')
    for row, (name, ratio) in enumerate(ratios.items()):
        top, limit = 40 + _ROW * row, limits[name]
        shapes.append(f'<text x="{_LEFT - 8}" y="{top + 13}" text-anchor="end">{name}</text>')
        shapes.append(f'<rect x="{_LEFT}" y="{top}" width="{_x(ratio) - _LEFT}" height="18" fill="#7fb2e5"/>')
        shapes.append(f'<path d="M{_x(limit)} {top - 3}v24" stroke="#c22" stroke-width="2"/>')
        shapes.append(f'<text x="{_LEFT + 4}" y="{top + 13}">{ratio:.2g}</text>')
    frame = (
        f'xmlns="http://www.w3.org/2000/svg" width="820" height="{bottom + 26}" font-family="sans-serif" font-size="12"'
    )
    return "\n".join([f"<svg {frame}>", '<rect width="100%" height="100%" fill="#fff"/>', *shapes, "</svg>\n"])
