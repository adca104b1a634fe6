"""Ray Tune looks for the best `surcharge` on icy grids. Each trial has a worker of its own.

It needs `pip install "ray[tune]"`, and uses the Ray that `ray.init` finds or starts.
"""

import tempfile

import ray
from ray import tune

import raycmax
from raycmax.worlds.grid import make_grid

WORKERS = 1


def trial(config: dict[str, float]) -> dict[str, float]:
    problem = make_grid(seed=0, size=16, ice=0.2)
    result = raycmax.run(
        problem, values="table", repetitions=5, workers=WORKERS, surcharge=config["surcharge"]
    )
    return {"cost": sum(result.charged_costs())}


def main() -> None:
    ray.init(include_dashboard=False, ignore_reinit_error=True)
    # The first bundle is the trial's own. raycmax puts its workers into the others.
    bundles = tune.PlacementGroupFactory([{"CPU": 1}] * (1 + WORKERS))
    with tempfile.TemporaryDirectory() as folder:
        results = tune.Tuner(
            tune.with_resources(trial, bundles),
            param_space={"surcharge": tune.grid_search([0.0, 0.5])},
            run_config=tune.RunConfig(storage_path=folder, verbose=0),
        ).fit()
        for result in results:
            print(f"surcharge {result.config['surcharge']}: cost {result.metrics['cost']:.2f}")


if __name__ == "__main__":
    main()
