"""The generator's job: prepare, warm start, reinforce, evaluate, register."""

from functools import partial

from training.generator import assessment, examples, registry, workers
from training.generator.examples import GeneratorRun
from training.generator.settings import PRESETS, GeneratorSettings
from training.runs import Results
from training.trainer import Trainer


def prepare(run: GeneratorRun) -> Results:
    """Gathers drafts from the corpus's train split, and prompts, and saves the untrained model."""
    from training.devices import set_up
    from training.generator import network
    from training.generator.warm_start import too_long

    device, found = set_up(run.settings), examples.gather(run)
    model = network.untrained(run, found, device)
    run.save("untrained", 0, partial(network.save, model, run.settings))
    return {
        "drafts from the corpus": found.from_corpus,
        "drafts written to top up": len(found.conversations) - found.from_corpus,
        "drafts too long for the context": too_long(model, found.conversations, run.settings.inference.max_model_len),
        "weights to train": sum(weight.numel() for weight in model.network.parameters() if weight.requires_grad),
    }


def warm_start(run: GeneratorRun) -> Results:
    """Supervised training on the drafts."""
    if run.settings.warm_start.num_train_epochs:
        workers.train(run, "warm_start")
    return {}


def reinforce(run: GeneratorRun) -> Results:
    """GRPO or CISPO against the judge's reward."""
    if run.settings.training.num_iterations:
        workers.train(run, "reinforcement")
    return {}


def evaluate(run: GeneratorRun) -> Results:
    """Each stage's model answers the same held-out configs."""
    from training.devices import set_up

    set_up(run.settings)
    return assessment.assess(run)


def register(run: GeneratorRun) -> Results:
    """Makes the result the default generator, if it beats the present one on those configs."""
    return registry.register(run)


def _needs(settings: GeneratorSettings) -> dict[str, str]:
    needs = dict.fromkeys(("torch", "transformers", "trl", "peft", "accelerate", "llguidance"), "train")
    return needs | ({"vllm": "vllm"} if settings.inference.engine == "vllm" else {})


TRAINER = Trainer(
    "generator",
    "A model that writes storyworld drafts, reinforced against the judge.",
    GeneratorSettings,
    PRESETS,
    (prepare, warm_start, reinforce, evaluate, register),
    _needs,
)
