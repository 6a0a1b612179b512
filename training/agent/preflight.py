"""The memory that an agent's language model needs, estimated before its run starts."""

from training import footprint
from training.agent.settings import AgentSettings
from training.footprint import Method, Need, lower

# A turn's prompt has no limit. This is room for a long scene with its commands and notes.
PROMPT_TOKENS = 1500


def memory_needs(settings: AgentSettings, accelerated: bool, bfloat16: bool) -> list[Need]:
    """Estimate the memory of playing and of an update. The small policy with no model as its scorer has none."""
    policy = settings.policy
    if policy.kind == "small" and settings.rewards.scorer != "local":
        return []
    from training import language_models

    model, own_rank = language_models.dimensions(policy.model)
    method = Method(rank=own_rank or policy.lora_rank, bfloat16=bfloat16)
    state, tokens = footprint.state_bytes(model, method), min(PROMPT_TOKENS + policy.max_tokens, model.context)
    # Scoring reads one more sequence than the group, for the outcome without a prediction.
    playing = footprint.sampling_bytes(model, method, settings.learning.group_size + 1, PROMPT_TOKENS, tokens)
    limit, otherwise = {"policy.max_tokens": policy.max_tokens}, "choose a smaller policy.model"
    advice = lower({"learning.group_size": settings.learning.group_size} | limit, otherwise)
    needs = [Need("playing", state + playing, advice)]
    if policy.kind != "small":
        passes = footprint.pass_bytes(model, method, 1, tokens, policy.max_tokens)
        needs.append(Need("the update", state + passes, lower(limit, otherwise)))
    return needs
