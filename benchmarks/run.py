"""Runs the studies that a TOML file describes, and prints a table for each. See docs/comparing.md."""

import argparse
import json
import sys
from contextlib import redirect_stdout
from pathlib import Path

from study import Changes, read_studies

from raycmax import InputError
from raycmax.common.files import plain, require_writable
from raycmax.driver.bench.timing import hardware
from raycmax.driver.comparison import parse_list
from raycmax.driver.experiment import parse_options


def run(given: argparse.Namespace) -> None:
    flags = parse_options(given.set, "--set") | ({"seeds": given.seeds} if given.seeds else {})
    changes = Changes(flags, [parse_list("--only", labels) for labels in given.only], given.tiny)
    studies, found = read_studies(given.file, given.names, changes), {}
    require_writable(given.out)
    screen = sys.stderr if given.json else sys.stdout
    print(hardware(), file=screen)
    for name, study in studies.items():
        with redirect_stdout(sys.stderr):
            rows = study.run(given.out, given.jobs, given.again)
        print(f"\n### {name}\n\n{study.table(rows)}", file=screen, flush=True)
        found[name] = [vars(row) | {"cells": study.cells(row)} for row in rows]
    if given.json:
        print(json.dumps({"hardware": hardware(), "studies": found}, default=plain))


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("names", nargs="*", help="some of its studies; by default all")
    parser.add_argument("--seeds", metavar="FROM:TO", help="in place of the file's")
    parser.add_argument("--set", metavar="NAME=VALUE", action="append", default=[], help="for every row")
    parser.add_argument("--only", metavar="A,B", action="append", default=[], help="rows with such a label")
    parser.add_argument("--tiny", action="store_true", help="one seed and a few steps, to try a file")
    parser.add_argument("--again", action="store_true", help="measure anew what was kept")
    parser.add_argument("--jobs", type=int, default=0, help="Ray workers; 0 stays in this process")
    parser.add_argument("--out", type=Path, default=Path("runs/benchmarks"), help="keeps finished runs")
    parser.add_argument("--json", action="store_true", help="print the cells and every trip")
    try:
        run(parser.parse_intermixed_args(arguments))
    except InputError as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
