"""Results as Markdown: every row, or the summary of docs/performance.md."""

from statistics import mean

from benchmarks.timing.results import OURS
from benchmarks.timing.sets import SETS

HEADER = ["Row", "Speed", "Goal", "Seconds", "MB", "Quality", "Peer", "Its seconds", "Its MB"]
HEADER += ["Its quality", "Runs", "Other peers"]


def line(cells):
    return "| " + " | ".join(cells) + " |"


def head(header):
    return line(header) + "\n" + "|---" * len(header) + "|"


def times(ratio):
    return f"{ratio:.{2 if ratio < 1 else 1 if ratio < 20 else 0}f}x"


def speed(result, name):
    return ("> " if result.sides[name].is_bound else "") + times(result.ratio_to(name))


def _figures(side):
    seconds = ("> " if side.is_bound else "") + f"{side.seconds:.3g}"
    return [
        seconds + (f" for {side.units:,}" if side.units != 1 else ""),
        "" if side.megabytes is None else f"{side.megabytes:.0f}",
        "" if side.quality is None else f"{side.quality:.3f}",
    ]


def row_line(result):
    if result.ours.error:
        return line([f"`{result.name}`", f"failed: {result.ours.error}"])
    others = [
        f"{name} failed: {side.error}"
        if side.error
        else f"{name} {speed(result, name)} {_figures(side)[2]}".strip()
        for name, side in result.sides.items()
        if name not in (OURS, result.rival)
    ]
    ratio, goal, peer = "", "", [""] * 4
    if rival := result.rival:
        ratio, peer = speed(result, rival), [rival, *_figures(result.sides[rival])]
        if result.goal:
            goal = "met" if result.ratio >= result.goal else f"under {times(result.goal)}"
    ours, runs = _figures(result.ours), str(len(result.ours.runs))
    return line([f"`{result.name}`", ratio, goal, *ours, *peer, runs, "; ".join(others)])


def every_row(results):
    """The row that is furthest from its goal comes first."""
    ordered = sorted(results, key=lambda each: (each.ratio or 0) / (each.goal or 1))
    return "\n".join([head(HEADER), *map(row_line, ordered)])


def summary(results):
    """A line for each group of rows: the median and range of its ratios, and its mean quality."""
    lines = [head(["Job", "Peer", "Speed", "Quality: ours, the peer's"])]
    for group in (group for groups in SETS.values() for group in groups):
        own = [each for each in results if group.holds(each.name)]
        if failed := [each.name for each in own if each.has_failed]:
            lines.append(line([group.title, group.peer, f"failed: {', '.join(failed)}", ""]))
        elif own:
            lines.append(line([group.title, group.peer, _range(own), _qualities(own)]))
    settings = {"CPU time" if each.by_cpu else "wall-clock time" for each in results}
    most = max((each.threads for each in results), default=0)
    return "\n".join([*lines, "", f"Measured by {' and '.join(settings)}; threads: {most}."])


def _range(results):
    if not results[0].rival:
        return ", ".join(f"{r.ours.seconds:.2f} s, {r.ours.megabytes:,.0f} MB" for r in results)
    ordered = sorted(results, key=lambda each: each.ratio)
    picks = [ordered[(len(ordered) - 1) // 2], ordered[0], ordered[-1]]
    if 0 < (ordered[0].goal or 0) < 1:  # our side does more, so the question is how much longer
        middle, high, low = (f"{1 / each.ratio:.1f}" for each in picks)
        words = "takes {} times as long"
    else:
        words, (middle, low, high) = "{}", (speed(each, each.rival) for each in picks)
    if len(ordered) <= 2:
        return words.format(" and ".join([low, high][: len(ordered)]))
    return f"{words.format(middle)} ({low} to {high})"


def _qualities(results):
    pairs = [(each.ours.quality, each.sides[each.rival].quality) for each in results if each.rival]
    known = [pair for pair in pairs if None not in pair]
    return ", ".join(f"{mean(side):.3f}" for side in zip(*known, strict=True))
