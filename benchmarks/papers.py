"""The papers' agents on `lift`. As in the papers, an instance ends with its first failure."""

from statistics import mean

from common import parser, runs, table

from raycmax import RunResult

SEEDS = range(10)


def mean_steps(results: list[RunResult], index: int) -> str:
    reached = [result.repetitions[index] for result in results if len(result.repetitions) > index]
    steps = [repetition.steps for repetition in reached if repetition.outcome == "goal"]
    return f"{mean(steps):.1f} ({len(steps)})" if steps else "none"


def row(agent: str, values: str, results: list[RunResult]) -> list[object]:
    whole = [result for result in results if result.succeeded]
    endings = [result.repetitions[-1].outcome for result in results]
    total = f"{mean(sum(result.charged_costs()) for result in whole):.0f}" if whole else "none"
    failures = f"{endings.count('stuck')} / {endings.count('step-limit')}"
    return [
        f"`{agent}`",
        values,
        len(whole),
        failures,
        total,
        *(mean_steps(results, index) for index in (0, 4, 19)),
    ]


def main() -> None:
    arguments = parser(__doc__).parse_args()
    rows = []
    for values in ("neural", "table"):
        for agent in ("rtaa", "cmax", "cmaxpp", "acmaxpp"):
            results = runs(arguments, "lift", SEEDS, agent=agent, values=values, stop_on_failure=True)
            rows.append(row(agent, values, results))
    steps = [f"Steps in repetition {number}" for number in (1, 5, 20)]
    table(["Agent", "Values", "Finish all 20", "Stuck / step limit", "Their total steps", *steps], rows)
    print(f"Mean real optimum: {mean(result.optimal_cost or 0 for result in results):.1f} steps")


if __name__ == "__main__":
    main()
