"""How the core's cycles fall with multipliers and with banks."""

from benchmarks.area import create_plain_design
from benchmarks.common import format_markdown_table, format_verdict, write_report
from hwlwr.design.cycles import lookup_cycles
from hwlwr.design.lwr.dimensions import Dimensions
from hwlwr.synth.estimate import estimate
from hwlwr.synth.planner import select_architecture


def create_multiplier_row(budget: int) -> list[object]:
    design = select_architecture(create_plain_design(10, 5, capacity=1000), multipliers=budget)
    cycles = lookup_cycles(design)
    ratio = cycles.total / (Dimensions(design).count_multiplications(1000) / budget + cycles.solve)
    figures = estimate(design).multipliers, cycles.scan, cycles.accumulate, cycles.solve, cycles.total
    return [budget, *(f"{figure:,}" for figure in figures), f"{ratio:.2f}", format_verdict(ratio <= 1.35)]


def create_bank_row(banks: int) -> list[object]:
    design = select_architecture(create_plain_design(10, 5, capacity=8192))
    single, banked = (
        lookup_cycles(design.replace(architecture=design.architecture.replace(banks=count)))
        for count in (1, banks)
    )
    ratio = banks * (banked.scan + banked.accumulate) / (single.scan + single.accumulate)
    figures = banked.scan, banked.accumulate, banked.total
    return [banks, *(f"{figure:,}" for figure in figures), f"{ratio:.3f}", format_verdict(ratio <= 1.1)]


def main() -> None:
    write_report(
        "cycles",
        "Cycles against multipliers and banks",
        "From the closed formula, which every verification run checks against simulation. Cores have 10 "
        "inputs, 5 outputs, 18-bit words and a 32-bit solver.",
        "## 1000 samples, `--multipliers N`",
        "The bound is the multiplications of the scan and the accumulate divided by N, plus the solve.",
        format_markdown_table(
            ["N", "Used", "Scan", "Accumulate", "Solve", "Total", "Against the bound", "≤ 1.35"],
            map(create_multiplier_row, (8, 16, 32, 64, 128)),
        ),
        "## 8192 samples, P banks like the default core's one",
        format_markdown_table(
            ["P", "Scan", "Accumulate", "Total", "Scan and accumulate against 1/P", "≤ 1.1"],
            map(create_bank_row, range(1, 9)),
        ),
    )


if __name__ == "__main__":
    main()
