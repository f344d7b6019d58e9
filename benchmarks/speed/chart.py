import matplotlib.pyplot as plt


def draw(ratios, path):
    with plt.rc_context({"svg.fonttype": "none", "svg.hashsalt": "speed", "font.size": 9}):
        figure, axes = plt.subplots(figsize=(7.5, 0.24 * len(ratios) + 0.9), layout="constrained")
        bars = axes.barh(list(ratios), list(ratios.values()), color="#3572a5", height=0.7)
        axes.bar_label(bars, fmt="%.2f", padding=3)
        axes.axvline(1, color="#333333", linewidth=0.8)
        axes.margins(x=0.08, y=0.01)
        axes.invert_yaxis()
        axes.tick_params(left=False)
        axes.spines[["top", "right", "left"]].set_visible(False)
        axes.set_xlabel("Speed against the fastest peer of each row, on one core (H.264 unless named)")
        figure.savefig(path, metadata={"Date": None, "Creator": None})
