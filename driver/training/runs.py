"""Whole trainings of the policy learners, from Python."""

from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, cast
from zipfile import is_zipfile

import numpy as np

from raycmax.common.errors import InputError
from raycmax.common.files import replacing, require_writable, write_json
from raycmax.common.text import StrPath, file_error
from raycmax.driver.storage.checkpoint import read_checkpoint
from raycmax.driver.storage.run_folder import (
    CHECKPOINT,
    RESULT,
    open_folder,
    read_header,
    require_no_run_file,
)
from raycmax.driver.storage.trust import references_in
from raycmax.driver.training.algorithms import make_learner
from raycmax.driver.training.records import Progress
from raycmax.driver.training.spec import Environment, TrainingSpec
from raycmax.driver.training.trained_policy import TrainedPolicy
from raycmax.driver.training.trainer import Trainer
from raycmax.learner.policies.learner import Learner
from raycmax.workers.in_process import InProcessPool
from raycmax.workers.pool import open_pool
from raycmax.workers.threads import one_thread

Watch = Callable[[Progress], None]


@dataclass(frozen=True)
class Training:
    """The fields of `raycmax train --json`, and the policy."""

    mean_return: float
    success_rate: float | None
    """Both from `final_episodes` fresh episodes without exploration."""
    steps: int
    seconds: float
    settings: dict[str, Any]
    progress: list[Progress]
    findings: dict[str, Any]
    policy: TrainedPolicy

    def to_json(self) -> dict[str, Any]:
        fields = {name: value for name, value in vars(self).items() if name != "policy"}
        return fields | {"progress": list(map(asdict, self.progress))}


def train(
    algorithm: str,
    env: Environment,
    *,
    out: StrPath | None = None,
    resume: bool = False,
    watch: Watch | None = None,
    plugins: Sequence[Any] = (),
    **settings: Any,
) -> Training:
    """Learn a policy without a model.

    Args:
        env: A Gymnasium id, an environment, or a function that builds one in each process.
        out: A folder for the records and checkpoints.
        resume: Continue the training in `out`, if there is one.
        watch: Hears each progress record.
        plugins: Subclasses of `Variant` for hindsight replay, or of `Bonus` for snn4hrl.
        **settings: `steps`, `seed`, `workers`, the environment's keywords as `env_option`, and the rest.
    """
    plugins = [plugins] if isinstance(plugins, str | type) else plugins
    return follow(
        TrainingSpec.describe(algorithm, env, settings | {"plugins": plugins}),
        env,
        plugins,
        out,
        resume,
        watch,
    )


def resume_training(
    path: Path, changes: Mapping[str, Any], watch: Watch, trusted: Collection[str] = ()
) -> Training:
    stored = TrainingSpec.stored_in(path, read_header(path, training=True))
    if stored.env is None:
        advice = "continue it with raycmax.train(..., resume=True)"
        raise file_error(path, None, f"this training's environment came from Python; {advice}")
    stored.require_trusted(path, trusted)
    spec = replace(TrainingSpec.describe(stored.algorithm, stored.env, changes), env=None)
    return follow(spec, None, (), path, True, watch, stored.references())


def follow(
    spec: TrainingSpec,
    env: Environment | None,
    plugins: Sequence[Any],
    out: StrPath | None,
    resume: bool,
    watch: Watch | None,
    trusted: Collection[str] = (),
) -> Training:
    with ExitStack() as stack:
        folder = stack.enter_context(open_folder(out, resume, training=True))
        header = folder.header if folder else {}
        if folder and header:
            stored, named = TrainingSpec.stored_in(folder.path, header), [*trusted, *spec.references()]
            spec = stored.continued_as(spec, folder.path, header["settings"])
            # What was handed over from Python takes the place of what the folder names.
            (spec if env is None else replace(spec, env=None)).require_trusted(folder.path, named)
        stack.enter_context(one_thread())
        build, workers = spec.builder(env), spec.worker_settings()
        made: Any = stack.enter_context(closing(build())) if build else env
        learner = make_learner(
            spec.algorithm,
            made,
            spec.learner_settings(made, header.get("settings")),
            spec.plugin_classes(plugins),
        )
        trainer = Trainer(learner, InProcessPool(made))
        for path in learner.files_to_come():
            if header and path.exists() and not is_zipfile(path):
                raise file_error(path, None, "the stored training would write over this file; move it away")
        if folder and (folder.path / CHECKPOINT).exists():
            _restore(trainer, folder.path, header)
        else:
            _begin(learner, made)
        in_effect = learner.settings.model_dump(mode="json") | workers.model_dump(mode="json")
        if workers.workers:
            trainer.pool = stack.enter_context(open_pool(None if build else made, workers, build))
        if folder:
            description = {
                "agent": spec.algorithm,
                "settings": in_effect,
                "fingerprint": learner.spaces.sizes,
            }
            folder.describe(training=asdict(spec), **description)
        trainer.train(folder, watch or (lambda record: None))
        result = _conclude(trainer, in_effect)
        if folder:
            write_json(folder.path / RESULT, result.to_json())
        return result


def _begin(learner: Learner, env: Any) -> None:
    """All that can be found wrong before the first real step."""
    if learner.relabels:
        learner.task.check_at_reset(env, learner.settings.seed)
    for path in learner.files_to_come():
        require_no_run_file(path)
        require_writable(path.parent)
    learner.begin()
    if source := learner.earlier_training():
        state = read_checkpoint(source / CHECKPOINT)["trainer"]["learner"]
        try:
            learner.warm_start(state)
        except InputError as error:
            raise file_error(source, None, str(error)) from None


def _restore(trainer: Trainer, folder: Path, header: Mapping[str, Any]) -> None:
    saved, given = dict(header["fingerprint"]), trainer.learner.spaces.sizes
    if saved != given:
        raise file_error(
            folder, None, f"it was trained on an environment with {saved}, but this one has {given}"
        )
    content = read_checkpoint(folder / CHECKPOINT)
    try:
        trainer.load_state_dict(content["trainer"])
    except (KeyError, RuntimeError, TypeError, ValueError) as error:
        raise file_error(
            folder / CHECKPOINT, None, f"it does not belong to this training ({error!r})"
        ) from None


def _conclude(trainer: Trainer, settings: dict[str, Any]) -> Training:
    learner = trainer.learner
    score = trainer.evaluate(learner.settings.final_episodes)
    for path, arrays in learner.files().items():
        with replacing(path) as file:
            np.savez(file, **cast(dict[str, Any], arrays))
    return Training(
        *(score.mean_return, score.success_rate, learner.steps, trainer.seconds, settings, trainer.progress),
        learner.findings(trainer.sample),
        TrainedPolicy(learner),
    )


def load_policy(path: StrPath, env: Environment | None = None, plugins: Sequence[Any] = ()) -> TrainedPolicy:
    """The policy in a training's folder, which is only read.

    Args:
        env: Needed unless the training had a Gymnasium id, since nothing is imported on a file's say.
        plugins: The training's, for the same reason.
    """
    folder = Path(path)
    header = read_header(folder, training=True)
    spec = TrainingSpec.stored_in(folder, header)
    if env is None and ":" in (spec.env or ":"):
        raise file_error(folder, None, "its environment is one of your own; pass it to load_policy too")
    if (env is None or isinstance(env, str)) and (code := next(references_in(spec.env_option), None)):
        advice = "make the environment yourself, and pass it to load_policy"
        raise file_error(folder, None, f"its env_option {code!r} may name code; {advice}")
    build = spec.builder(env)
    with closing(build()) if build else ExitStack() as opened:
        made = opened if build else env
        settings = spec.learner_settings(made, header["settings"]).model_copy(update={"device": "cpu"})
        trainer = Trainer(
            make_learner(spec.algorithm, made, settings, spec.plugin_classes(plugins, may_import=False)),
            InProcessPool(made),
        )
    _restore(trainer, folder, header)
    return TrainedPolicy(trainer.learner)
