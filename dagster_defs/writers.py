"""The run config that chooses a writer, shared by generation and evaluation."""

import dagster as dg
from pydantic import Field

from narrative_assets.generation.writers.registry import writer_for
from narrative_assets.settings import WriterSettings
from narrative_assets.store.table_store import TableStore, default_settings

# A pool is fixed when the definitions load. It is named only if the UI's runs will ask a model, so that a limit on it
# never holds up procedural ones.
MODEL_POOL = None if default_settings().writer.name == "procedural" else "model"


class WriterFlags(dg.Config):
    """What is left empty comes from `[writer]` in narrative.toml. Run config is stored, so it never holds a key."""

    name: str | None = Field(None, description="`procedural`, `openai` or `local`.")
    model: str | None = Field(None, description="The server's name for it, a Hugging Face name, or a folder.")
    mode: str | None = Field(None, description="`draft`, `prose` or `raw`.")
    base_url: str | None = Field(None, description="An OpenAI-compatible server.")
    api_key_env: str | None = Field(None, description="The name of the environment variable that holds its key.")
    temperature: float | None = None
    max_tokens: int | None = Field(None, description="The limit on a draft or a raw file.")
    examples: int | None = Field(None, description="How many accepted worlds each prompt shows.")
    inject: list[str] | None = Field(None, description="Text files and folders from which prompts draw passages.")
    concurrency: int | None = Field(None, description="Requests under way at once.")
    batch_api: bool | None = Field(None, description="Use OpenAI's Batch API.")
    max_cost: float | None = Field(None, description="A cap on all that this store spends.")

    def settings(self, store: TableStore) -> WriterSettings:
        return writer_for(store, self.model_dump())
