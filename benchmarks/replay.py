"""The size and the speed of a long run's report: python benchmarks/replay.py RUN [--one-repetition]

The logs of RUN, whose states are floats, are copied end to end. Each copy gets fresh noise, or it would
compress to nothing.
"""

import argparse
import json
import shutil
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
from browser import blank_page, open_replay

import raycmax
from raycmax.driver.reports.logged_run import LoggedRun
from raycmax.driver.reports.replay import replay_of

NOISE = 0.01
# Reading a pixel back waits until the canvas has been painted.
SCRUB = """() => Array.from({ length: 200 }, (_, turn) => {
    const slider = part("step"), began = performance.now();
    slider.value = (slider.max * ((turn * 77) % 200)) / 200;
    slider.dispatchEvent(new Event("input"));
    part("stages").firstChild.getContext("2d").getImageData(0, 0, 1, 1);
    return performance.now() - began;
})"""


def lengthen(run: Path, out: Path, steps: int, one_repetition: bool) -> None:
    logs = {
        name: [json.loads(line) for line in (run / f"{name}.jsonl").read_text().splitlines()]
        for name in ("steps", "repetitions", "replay")
    }
    if one_repetition:
        length = logs["repetitions"][0]["steps"]
        logs["steps"], logs["repetitions"] = logs["steps"][:length], []
        logs["replay"] = [line for line in logs["replay"] if line["step"] < length]
    shutil.copytree(run, out)
    rng, sizes = (
        np.random.default_rng(0),
        {"step": len(logs["steps"]), "repetition": len(logs["repetitions"])},
    )

    def shaken(points: Any) -> Any:
        return (points + rng.normal(0, NOISE, np.shape(points))).round(4).tolist()

    def copy_of(line: dict[str, Any], turn: int) -> dict[str, Any]:
        line = line | {name: line[name] + turn * size for name, size in sizes.items() if name in line}
        line |= {name: shaken(line[name]) for name in ("predicted", "plan", "value") if line.get(name)}
        line |= {name: shaken(line[name]) for name in ("state", "next_state", "matched") if line.get(name)}
        if marks := line.get("marks"):
            line["marks"] = {
                kind: each | {"new": shaken(each.get("new", []))} for kind, each in marks.items()
            }
        return line

    for name, lines in logs.items():
        with (out / f"{name}.jsonl").open("w") as file:
            for turn in range(-(-steps // sizes["step"])):
                file.writelines(json.dumps(copy_of(line, turn)) + "\n" for line in lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("--steps", type=int, default=100_000)
    parser.add_argument("--one-repetition", action="store_true", help="copy the first into one long one")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        lengthen(arguments.run, folder := Path(scratch) / "long", arguments.steps, arguments.one_repetition)
        began = time.process_time()
        report = raycmax.report(folder)
        print(f"page: {report.stat().st_size / 1e6:.1f} MB, {time.process_time() - began:.1f} s of CPU")
        run = LoggedRun.read(folder)
        began = time.process_time()
        size = len(json.dumps(replay_of(run)))
        print(f"of that, the replay: {size / 1e6:.1f} MB, {time.process_time() - began:.1f} s")
        with blank_page(1100, 850) as page:
            began = time.perf_counter()
            open_replay(page, report)
            print(f"opening: {time.perf_counter() - began:.1f} s")
            page.select_option("#replay-trip", index=page.locator("#replay-trip option").count() - 1)
            median, slow = np.quantile(page.evaluate(SCRUB), [0.5, 0.95])
            print(f"a jump of the slider: median {median:.0f} ms, 95% within {slow:.0f} ms")


if __name__ == "__main__":
    main()
