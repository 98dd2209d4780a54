"""Draws docs/benchmarks.png from the table "Against the peers" in docs/benchmarks.md."""

from pathlib import Path

from matplotlib.figure import Figure

DOCS = Path(__file__).parents[1] / "docs"
AHEAD, BEHIND = "#2b6cb0", "#c05621"


def ratios() -> dict[str, float]:
    section = (DOCS / "benchmarks.md").read_text().partition("## Against the peers")[2].partition("\n## ")[0]
    rows = [line.strip("| ").split(" | ") for line in section.splitlines() if line.endswith("x |")]
    return {
        f"{work.replace('`', '')}\n{data}; against {against.rpartition(',')[0]}": float(ratio[:-1])
        for work, data, _, against, ratio in rows
    }


def main() -> None:
    found = ratios()
    figure = Figure(figsize=(9, 0.45 * len(found) + 0.9), layout="constrained")
    axes = figure.subplots()
    colours = [AHEAD if ratio >= 1 else BEHIND for ratio in found.values()]
    bars = axes.barh(list(found), [ratio - 1 for ratio in found.values()], 0.6, left=1, color=colours)
    axes.bar_label(bars, [f"{ratio:g}x" for ratio in found.values()], padding=3)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set(xscale="log", xlim=(min(1, *found.values()) / 1.8, max(found.values()) * 1.8))
    axes.set_xticks([0.5, 1, 2, 5, 10, 20], ["0.5x", "1x", "2x", "5x", "10x", "20x"])
    axes.set_xlabel("streamcf's speed as a multiple of the peer's, on two cores")
    axes.minorticks_off()
    axes.tick_params("y", labelsize=8.5, length=0)
    axes.spines[["top", "right", "left"]].set_visible(False)
    axes.invert_yaxis()
    figure.savefig(DOCS / "benchmarks.png", dpi=110)


if __name__ == "__main__":
    main()
