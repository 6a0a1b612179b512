"""The assets of the search index."""

import dagster as dg

defs = dg.Definitions()
