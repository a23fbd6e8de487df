"""The results as Markdown tables, and as a plot."""

from statistics import median

from matplotlib.figure import Figure


def _number(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def _ratio(value):
    return f"1/{1 / value:.0f}" if value <= 0.2 else f"{value:.3g}×"


def _verdict(row):
    if row.must is None:
        return ""
    if not row.meets(row.must):
        return "**missed**"
    return "aim met" if row.aim and row.meets(row.aim) else "met"


def _result(row, show):
    spread = f" ({show(min(row.results))} to {show(max(row.results))})"
    return f"**{show(row.result)}**{spread * (len(row.results) > 1)}"


def tables(rows):
    ratios = [["Work", "Measured", "Against", "Ratio (range)", "Must reach", "Aim", ""]]
    plain = [["Work", "Measured (range)", "Must be under", ""]]
    for row in rows:
        if row.theirs:
            figures = (f"{_number(median(side))} {row.unit}" for side in (row.ours, row.theirs))
            targets = _ratio(row.must), _ratio(row.aim)
            ratios.append([row.work, *figures, _result(row, _ratio), *targets, _verdict(row)])
        else:
            limit = f"{row.must} {row.unit}" if row.must else ""
            plain.append([row.work, f"{_result(row, _number)} {row.unit}", limit, _verdict(row)])
    return "\n\n".join(
        "\n".join(f"| {' | '.join(cells)} |" for cells in [head, ["---"] * len(head), *body])
        for head, *body in (ratios, plain)
        if body
    )


def plot(rows, path):
    """Each ratio as a share of what it must reach, so that one axis serves them all."""
    rows = [row for row in rows if row.theirs][::-1]
    figure = Figure(figsize=(10, 1.3 + 0.33 * len(rows)), layout="constrained")
    axes = figure.subplots()
    for at, row in enumerate(rows):
        power = -1 if row.more_is_better else 1
        result, aim, *rounds = (
            (v / row.must) ** power for v in (row.result, row.aim, *row.results)
        )
        bar = axes.barh(at, result, 0.6, color="#7fb2d6" if row.meets(row.must) else "#e8927c")
        (dots,) = axes.plot(rounds, [at] * len(rounds), ".", color="#1c4966", markersize=4)
        (tick,) = axes.plot(aim, at, "|", color="#1a7f37", markersize=16, markeredgewidth=2.5)
        axes.text(1.01, at, _ratio(row.result), va="center", transform=axes.get_yaxis_transform())
    limit = axes.axvline(1, color="#b42318")
    axes.set_yticks(range(len(rows)), [row.work.replace("`", "") for row in rows])
    axes.set_xlabel("Cost, as a share of the most that is allowed (less is better)")
    axes.spines[["top", "right"]].set_visible(False)
    axes.margins(y=0.02)
    labels = ["Median", "One round", "Aim", "Must reach"]
    figure.legend(
        [bar, dots, tick, limit], labels, loc="outside upper right", ncols=4, frameon=False
    )
    figure.savefig(path, dpi=110)
