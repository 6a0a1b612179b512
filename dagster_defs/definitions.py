"""The definitions for one store, and the code location for NARRATIVE_HOME. Importing this reads nothing."""

import os
from collections.abc import Sequence
from functools import cache

import dagster as dg

from dagster_defs.assets import corpus_definitions
from dagster_defs.automation import automation_definitions
from dagster_defs.evaluation import evaluation_definitions
from dagster_defs.namespace import Namespace
from dagster_defs.resources import resource_definitions
from dagster_defs.reviews import review_definitions
from dagster_defs.tasks import task_definitions
from dagster_defs.trainers import training_definitions


def build_definitions(
    home: str | os.PathLike[str] | None = None, key_prefix: str | Sequence[str] | None = None
) -> dg.Definitions:
    """Define the assets, checks, jobs and sensors of the store in `home`, to merge with a project's own.

    `key_prefix` goes before each asset's key. Joined by `__`, it also goes before the name of each job, op, group,
    sensor, schedule and resource. The project's executor and default IO manager stay its own.
    """
    names = Namespace.of(home, key_prefix)
    parts = (
        corpus_definitions,
        evaluation_definitions,
        review_definitions,
        task_definitions,
        training_definitions,
        automation_definitions,
    )
    return dg.Definitions.merge(resource_definitions(names), *(part(names) for part in parts))


@dg.definitions
def code_location() -> dg.Definitions:
    """Give what Dagster loads from this module. As a location of its own, it runs backfills in one process too."""
    return dg.Definitions.merge(build_definitions(), dg.Definitions(executor=dg.in_process_executor))


@cache
def __getattr__(name: str) -> dg.Definitions:
    if name != "defs":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return build_definitions()
