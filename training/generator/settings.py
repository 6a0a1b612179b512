"""The generator's settings. Their defaults are the `gpu` preset."""

from typing import Annotated, Literal

from msgspec import Meta
from msgspec.structs import replace

from training.settings import GPU_MODEL, Count, Natural, NonNegative, Positive, RunSettings, Section, Share, about

_WARM_UP = about("Steps over which the learning rate rises. At most half of the stage's steps are used for it.")
_AT_ONCE = about("The most sequences in one pass of one process.")
_TUNED = about("The warm start is the control at the best of these and training.temperature. Empty tries no other.")


class Environment(Section, frozen=True, kw_only=True):
    """The configs that the prompts are drawn from."""

    num_examples: Annotated[Count, about("Prompts to reinforce on. They are repeated if a step needs more.")] = 1000
    min_characters: Count = 2
    max_characters: Count = 5
    min_encounters: Count = 10
    max_encounters: Count = 30
    seed: Annotated[Natural, about("Numbers the configs: those to train on, and those held out.")] = 42


class Data(Section, frozen=True, kw_only=True):
    """The drafts for the warm start."""

    examples: Annotated[Count, about("The most drafts to take from the corpus's train split.")] = 10_000
    where: Annotated[str, about("A condition in SQL on them, as `narrative export --where` takes.")] = ""
    top_up: Annotated[bool, about("Have the procedural writer make up what the corpus lacks.")] = False


class Scratch(Section, frozen=True, kw_only=True):
    """The model that is built when there is no base model."""

    vocabulary: Annotated[int, Meta(ge=300, le=200_000)] = 32_000
    layers: Annotated[Count, about("The last is attention, and before it convolution and attention alternate.")] = 4
    width: Count = 160
    heads: Annotated[Count, about("An even number: two share their keys and values.")] = 4
    openings: Annotated[Share, about("The share of the warm start that sees only the beginnings of drafts.")] = 0.03
    prose_weight: Annotated[Share, about("Of a token of prose in the warm start, against one of structure.")] = 0.5
    sharpening_rate: Annotated[NonNegative, about("Reinforcement's learning rate for the scale of the logits.")] = 0.0

    def __post_init__(self) -> None:
        if self.heads % 2 or self.width % (2 * self.heads):
            raise ValueError("heads must be even, and width a multiple of twice the heads")


class Lora(Section, frozen=True, kw_only=True):
    """The base model's LoRA adapter."""

    rank: Annotated[Natural, about("0 trains all of the base model's weights.")] = 16
    alpha: Count = 32


class WarmStart(Section, frozen=True, kw_only=True):
    """Supervised fine-tuning on drafts."""

    num_train_epochs: Annotated[NonNegative, about("Passes over the drafts. 0 skips the warm start.")] = 3.0
    max_steps: Annotated[Count, about("It stops here, if the passes take longer.")] = 1000
    batch_size: Annotated[Count, about("Drafts in a step, over all processes.")] = 16
    per_device_train_batch_size: Annotated[Count, _AT_ONCE] = 1
    learning_rate: Positive = 1e-4
    warmup_steps: Annotated[Natural, _WARM_UP] = 50
    log_interval: Count = 10
    eval_interval: Count = 100
    save_interval: Count = 50


class Training(Section, frozen=True, kw_only=True):
    """Reinforcement learning against the judge."""

    reader: Annotated[Literal["store", "none", "embeddings"], about("The judge's reader, or the store's.")] = "store"
    algorithm: Literal["cispo", "grpo"] = "cispo"
    num_iterations: Annotated[Natural, about("Steps. 0 skips reinforcement.")] = 100
    batch_size: Annotated[Count, about("Replies in a step, over all processes.")] = 16
    group_size: Annotated[int, Meta(ge=2, le=1024), about("Replies to one prompt, which are compared.")] = 8
    per_device_train_batch_size: Annotated[Count, _AT_ONCE] = 1
    steps_per_batch: Annotated[Count, about("Steps on each batch of replies. Clipping acts from the second.")] = 1
    learning_rate: Positive = 1e-5
    warmup_steps: Annotated[Natural, _WARM_UP] = 10
    temperature: Annotated[float, Meta(gt=0, le=2), about("Here, in the evaluation, and when it writes.")] = 0.8
    top_p: Annotated[float, Meta(gt=0, le=1), about("Below 1, replies are not the policy's: a biased gradient.")] = 1.0
    min_p: Annotated[
        float,
        Meta(ge=0, lt=1),
        about("Draw only tokens with this share of the likeliest's probability, and update among the same tokens."),
    ] = 0.0
    max_tokens: Annotated[Count, about("The limit on a reply, here and in the evaluation.")] = 18_000
    kl_coef: Annotated[NonNegative, about("The penalty for leaving the warm start.")] = 0.05
    clip_range: Annotated[Positive, about("GRPO keeps its ratio this close to 1.")] = 0.2
    weight_cap: Annotated[float, Meta(ge=1, le=1e6), about("CISPO's cap on the importance weight.")] = 5.0
    grammar: Annotated[
        bool, about("Decode under the grammar of drafts: here, in the evaluation, and when it writes.")
    ] = False


class Inference(Section, frozen=True, kw_only=True):
    """How replies are sampled in reinforcement."""

    engine: Annotated[Literal["writer", "vllm"], about("`writer` is the local writer's decoder, or `vllm`.")] = "writer"
    max_model_len: Annotated[Count, about("The longest prompt and reply together. Longer drafts are left out.")] = (
        20_000
    )
    batch_size: Annotated[Count, about("Replies that `writer` samples at once, in each process.")] = 8
    tensor_parallel_size: Annotated[Count, about("For vLLM.")] = 1
    gpu_memory_utilization: Annotated[Share, about("vLLM's share of the card while it samples.")] = 0.5


class Logging(Section, frozen=True, kw_only=True):
    """How often reinforcement logs, evaluates and saves."""

    log_interval: Annotated[Count, about("In steps of reinforcement, as are the next two.")] = 10
    eval_interval: Count = 100
    save_interval: Count = 5
    eval_examples: Annotated[Natural, about("Drafts and prompts set aside to evaluate on during training.")] = 16


class Evaluation(Section, frozen=True, kw_only=True):
    """The final evaluation on held-out configs."""

    configs: Annotated[int, Meta(ge=2, le=100_000), about("Held-out configs for each checkpoint.")] = 200
    batch_size: Annotated[int, Meta(ge=1, le=1024), about("Replies written at once.")] = 8
    temperatures: Annotated[tuple[Annotated[float, Meta(ge=0, le=2)], ...], _TUNED] = (0.2, 0.4, 0.6, 1.0)
    tuning_configs: Annotated[int, Meta(ge=2, le=100_000), about("Other configs, on which that one is chosen.")] = 64
    without_grammar: Annotated[bool, about("With training.grammar, also evaluate trained models without it.")] = True
    untrained: Annotated[bool, about("Evaluate the starting model too. Random weights take long to earn 0.")] = True


class GeneratorSettings(RunSettings, frozen=True, kw_only=True):
    """All settings of `narrative train generator`."""

    base_model: Annotated[str, about("A Hugging Face name or a folder. Empty builds the model of [scratch].")] = (
        GPU_MODEL
    )
    processes: Annotated[Count, about("Processes that train together, one for each GPU.")] = 1
    output_dir: Annotated[str, about("A folder that gets a copy of the result. Empty keeps it in the store alone.")] = (
        ""
    )
    project_name: Annotated[str, Meta(pattern=r"^\w[\w.-]*$"), about("Begins the name of that copy.")] = "sweepweave"
    environment: Environment = Environment()
    data: Data = Data()
    scratch: Scratch = Scratch()
    lora: Lora = Lora()
    warm_start: WarmStart = WarmStart()
    training: Training = Training()
    inference: Inference = Inference()
    logging: Logging = Logging()
    evaluation: Evaluation = Evaluation()

    def __post_init__(self) -> None:
        for name, stage in (("warm_start", self.warm_start), ("training", self.training)):
            if stage.batch_size % self.processes:
                raise ValueError(f"{name}.batch_size must be a multiple of processes, {self.processes}")
        if self.training.batch_size % self.training.group_size:
            raise ValueError(f"training.batch_size must be a multiple of group_size, {self.training.group_size}")

    def at_once(self, stage: WarmStart | Training) -> int:
        """Count the sequences in one pass of one process: the most that are allowed, and that divide its share."""
        share = stage.batch_size // self.processes
        return max(size for size in range(1, min(share, stage.per_device_train_batch_size) + 1) if share % size == 0)

    @property
    def masked(self) -> bool:
        """Whether reinforcement samples under the grammar or min-p, which vLLM cannot do."""
        return self.inference.engine == "writer" and bool(self.training.grammar or self.training.min_p)


_CPU = GeneratorSettings(
    base_model="",
    environment=Environment(min_encounters=5, max_encounters=8),
    data=Data(examples=8000, top_up=True),
    warm_start=WarmStart(
        num_train_epochs=1.4,
        max_steps=2600,
        batch_size=4,
        per_device_train_batch_size=4,
        learning_rate=5e-3,
        warmup_steps=30,
        log_interval=25,
        eval_interval=250,
        save_interval=250,
    ),
    training=Training(
        per_device_train_batch_size=1,
        batch_size=64,
        num_iterations=28,
        learning_rate=3e-4,
        warmup_steps=3,
        temperature=0.3,
        max_tokens=1400,
        min_p=0.05,
        kl_coef=0.0,
        grammar=True,
    ),
    inference=Inference(max_model_len=1500, batch_size=64),
    logging=Logging(log_interval=1, eval_interval=28, save_interval=4),
    evaluation=Evaluation(
        configs=192, batch_size=64, temperatures=(0.0, 0.15, 0.5), tuning_configs=64, untrained=False
    ),
)
_SMOKE = replace(
    _CPU,
    threads=1,
    environment=Environment(num_examples=8, min_encounters=5, max_encounters=5),
    data=Data(examples=40, top_up=True),
    scratch=Scratch(vocabulary=1000, layers=2, width=32, heads=2),
    warm_start=replace(
        _CPU.warm_start,
        max_steps=12,
        batch_size=2,
        per_device_train_batch_size=1,
        warmup_steps=2,
        log_interval=1,
        eval_interval=6,
        save_interval=4,
    ),
    training=replace(_CPU.training, num_iterations=4, batch_size=4, group_size=2, warmup_steps=0, max_tokens=24),
    inference=Inference(max_model_len=2600),
    logging=Logging(log_interval=1, eval_interval=4, save_interval=2, eval_examples=2),
    evaluation=Evaluation(configs=4, temperatures=(), without_grammar=False),
)
PRESETS = {"smoke": _SMOKE, "cpu": _CPU, "gpu": GeneratorSettings(training=Training(reader="embeddings"))}
