import matplotlib.pyplot as plt

_WIN, _LOSS = "#3572a5", "#c4622d"
# A longer bar is cut off, or it would hide the differences between the others. Its label is its true value.
_LONGEST_BAR = 3


def draw(groups, path):
    """Draw one bar for each row. `groups` maps a title to its rows' speed-ups."""
    counts = [len(speed_ups) for speed_ups in groups.values()]
    with plt.rc_context({"svg.fonttype": "none", "svg.hashsalt": "speed", "font.size": 9}):
        size = (8.5, 0.2 * sum(counts) + 0.35 * len(counts) + 0.5)
        figure, panels = plt.subplots(
            len(groups), sharex=True, height_ratios=counts, figsize=size, layout="constrained"
        )
        for axes, (title, speed_ups) in zip(panels, groups.items(), strict=True):
            values = speed_ups.values()
            lengths = [min(value, _LONGEST_BAR) for value in values]
            colours = [_WIN if round(value, 2) >= 1 else _LOSS for value in values]
            bars = axes.barh(list(speed_ups), lengths, color=colours, height=0.7)
            axes.bar_label(bars, [f"{value:.2f}" for value in values], padding=3)
            axes.axvline(1, color="#333333", linewidth=0.8)
            axes.set_title(title, loc="left", fontsize=9, fontweight="bold", pad=3)
            axes.margins(x=0.1)
            axes.set_ylim(len(values) - 0.5, -0.5)
            axes.tick_params(left=False, bottom=axes is panels[-1])
            axes.spines[:].set_visible(False)
        panels[-1].spines["bottom"].set_visible(True)
        panels[-1].set_xlabel("Speed against the fastest peer of each row, on one core")
        figure.savefig(path, metadata={"Date": None, "Creator": None})
