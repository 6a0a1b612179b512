"""Decides whether a run's result becomes the default generator, and copies it to where the user wants it."""

import shutil
from pathlib import Path

from narrative_assets.evaluation import metrics
from narrative_assets.generation.writers.registry import default_generator, make_default
from training.checkpoints import latest_of_each_stage, whole_folder
from training.generator.assessment import evaluation_of
from training.generator.examples import GeneratorRun
from training.runs import Results


def register(run: GeneratorRun) -> Results:
    result, settings = latest_of_each_stage(run.folder)[-1].path, run.settings
    with run.store.lock("default-generator"):
        results = {"default": _contest(run, result)}
    if settings.output_dir:
        copy = Path(settings.output_dir).expanduser() / run.run_id.replace("generator", settings.project_name, 1)
        with whole_folder(copy) as temporary:
            shutil.copytree(result, temporary, dirs_exist_ok=True)
        results["copy"] = str(copy.resolve())
    return results


def _contest(run: GeneratorRun, challenger: Path) -> str:
    holder, own = default_generator(run.store), evaluation_of(run, challenger)
    if not any(figure.value for figure in metrics.figures(run.store, own) if figure.metric == "accepted"):
        return "unchanged: this checkpoint wrote no accepted world"
    if holder is None or holder == challenger:
        make_default(run.store, challenger)
        return "this checkpoint, which had no rival"
    gain = metrics.gain(run.store, own, evaluation_of(run, holder))
    outcome = f"its reward less that of {holder.parent.name} is {metrics.shown(gain)}"
    if gain.low is None or gain.low <= 0:
        return f"unchanged: {outcome}"
    make_default(run.store, challenger)
    return f"this checkpoint: {outcome}"
