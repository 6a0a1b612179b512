"""Build a small corpus from Python, query it, play one of its worlds and export it.

Run it with a folder to work in: python examples/build_and_query.py my-corpus
"""

import sys
from pathlib import Path

import narrative_assets as na

folder = Path(sys.argv[1])
store = na.Store.create(folder / "store")
store.build(worlds=20)

best = store.sql("SELECT world_id, title, reward FROM corpus ORDER BY reward DESC, world_id LIMIT 3")
print(best)

world = store.world(best["world_id"][0])
for outcome in na.explore(world).outcomes:
    print(f"{outcome.encounter}: {outcome.probability:.0%} of random plays")

print("Plays alike:", [hit.title for hit in store.search(like=world, k=3)])
print("Exported:", store.export("sft", folder / "sft", where="reward > 5").rows)
