"""Do arc queries, which shortlist by low Fourier coefficients, find what comparing every path finds?"""

import sys
import time

import numpy as np
import polars as pl
from numpy.typing import NDArray

import narrative_assets as na
from benchmarks.phase_corpus import SEED, WORLDS, corpus, generated
from narrative_assets.phase import criteria
from narrative_assets.phase.query import Arc, parse_arc
from narrative_assets.phase.spectra import POINTS
from narrative_assets.phase.vectors import as_rows
from narrative_assets.store.schema.dynamics import ARCS
from narrative_assets.transitions.rows import dynamics

BAR = 0.9
SHAPES = (
    "rise fall rise-fall fall-rise rise-flat fall-flat flat-rise flat-fall rise-fall-rise fall-rise-fall "
    "rise-flat-fall fall-flat-rise flat-rise-fall flat-fall-rise rise-rise-fall fall-fall-rise "
    "rise-fall-rise-fall fall-rise-fall-rise flat-rise-fall-flat rise-fall-rise-fall-rise-fall"
)


def direct_scores(paths: NDArray[np.float64], arc: Arc) -> NDArray[np.float64]:
    """Written apart from the library's, which it checks."""
    wanted = np.interp(np.linspace(0, 1, POINTS), np.linspace(0, 1, len(arc.points)), arc.points)
    if not arc.is_shape:
        return 1 - np.sqrt(((paths - wanted) ** 2).mean(axis=1)) / 2
    return paths @ (wanted - wanted.mean()) / POINTS / (wanted.std() * np.sqrt(paths.var(axis=1) + 0.02**2))


def main() -> int:
    store, _ = corpus()
    arcs = pl.concat(store.read(ARCS, batch) for batch in store.parts(ARCS))
    paths, rng = as_rows(arcs["path"], POINTS).astype(np.float64), np.random.default_rng(SEED)
    names = arcs["property"].value_counts().sort("count", "property", descending=True)["property"][:20].to_list()
    unseen = dynamics((str(n), generated(WORLDS + n)) for n in range(50)).arcs["path"].sample(50, seed=SEED).to_list()

    def drawn() -> str:
        return ",".join(map(str, rng.uniform(-0.8, 0.8, rng.integers(2, 6)).round(2)))

    groups = {
        "named shapes": SHAPES.split(),
        "2 to 5 random values": [drawn() for _ in range(50)],
        "the same, of one property": [f"{names[n % len(names)]}:{drawn()}" for n in range(50)],
        "all 17 values of an unseen world's arc": [",".join(map(str, path)) for path in unseen],
    }
    print(f"Of the direct top 10 among the {arcs.height:,} arcs of {WORLDS:,} worlds, the share that is found:\n")
    print("| Queries | Number | Search | Coefficients alone |\n|---|---|---|---|")
    shares, seconds = [], []
    with store.connect() as connection:
        for title, queries in groups.items():
            overlaps = []
            for query in queries:
                arc = parse_arc(query)
                scored = arcs.with_columns(score=direct_scores(paths, arc))
                scored = scored if arc.property is None else scored.filter(property=arc.property)
                direct = scored.group_by("world_id").agg(pl.col("score").max()).sort(-pl.col("score"), "world_id")
                start = time.process_time()
                found = {hit.world_id for hit in na.search(arc=query, home=store.root)}
                seconds.append(time.process_time() - start)
                asked = criteria.arc(store, connection, arc)
                estimated = f"SELECT world_id FROM ({asked.query}) ORDER BY score DESC, world_id LIMIT 10"
                rough = {name for (name,) in connection.execute(estimated, asked.parameters).fetchall()}
                overlaps.append([len(each.intersection(direct["world_id"][:10])) / 10 for each in (found, rough)])
            share, alone = np.mean(overlaps, axis=0)
            shares.append(share)
            print(f"| {title} | {len(queries)} | {share:.1%} | {alone:.1%} |", flush=True)
    print(f"\nMedian CPU time of a search: {1000 * np.median(seconds):.0f} ms. Its bar is {BAR:.0%} in every row.")
    return 0 if min(shares) >= BAR else 1


if __name__ == "__main__":
    sys.exit(main())
