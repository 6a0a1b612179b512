"""The code location."""

import dagster as dg

from dagster_defs import automation, checks, corpus, generation, jobs, phase, play, trainers
from dagster_defs.resources import default_resources

defs = dg.Definitions.merge(
    *(module.defs for module in (generation, play, phase, corpus, checks, jobs, automation, trainers)),
    # A process for each step would cost twenty times the steps themselves. Stages use every core on their own.
    dg.Definitions(resources=default_resources(), executor=dg.in_process_executor),
)
