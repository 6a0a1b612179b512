"""The index against exact search, at 10,000, 100,000 and 1,000,000 vectors. Times are CPU time on one thread.

The first 10,000 vectors are those of generated worlds. The others are drawn from a mixture of Gaussians fitted to
them, so none is a near copy of another, which would make the search easy. Queries are unseen generated worlds.
"""

import math
import resource
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import TypeVar

import faiss
import numpy as np

from benchmarks.phase_corpus import BATCH_SIZE, SEED, WORLDS, corpus, generated, phase_codes
from narrative_assets.phase.encoding import DIMENSIONS
from narrative_assets.phase.index import PhaseIndex, Vectors, updated
from narrative_assets.phase.snapshot import index_path, read_index, write_index
from narrative_assets.phase.vectors import Codes, quantized, unit

T = TypeVar("T")

SIZES = (10_000, 100_000, 1_000_000)
QUERIES = 500
TIMED_EXACTLY = 50
COMPONENTS = 16
LEAST_RECALL, LEAST_SPEED_UP, MOST_BYTES = 0.95, 20, 4e9


def batches(real: Codes) -> Iterator[Codes]:
    yield from np.split(real, len(real) // BATCH_SIZE)
    vectors, rng = unit(real), np.random.default_rng(SEED)
    clusters = faiss.Kmeans(DIMENSIONS, COMPONENTS, seed=SEED)
    clusters.train(vectors)
    members = [vectors[clusters.assign(vectors)[1] == number] for number in range(COMPONENTS)]
    fits = []
    for group in members:
        variances, axes = np.linalg.eigh(np.cov(group.T))
        fits.append((group.mean(axis=0), (axes * np.sqrt(variances.clip(0))).T.astype(np.float32)))
    while True:
        counts = rng.multinomial(BATCH_SIZE, [len(group) / len(vectors) for group in members])
        noise = (rng.standard_normal((count, DIMENSIONS), np.float32) for count in counts)
        yield quantized(np.vstack([mean + drawn @ root for (mean, root), drawn in zip(fits, noise, strict=True)]))


def grown(index: PhaseIndex, source: Iterator[Codes], size: int) -> tuple[PhaseIndex, float]:
    """Each world's id is its row. Also gives the time of the update."""
    added = {
        f"{first // BATCH_SIZE:04}": Vectors("", np.arange(first, first + BATCH_SIZE, dtype=np.uint64), next(source))
        for first in range(len(index.codes), size, BATCH_SIZE)
    }
    return timed(partial(updated, index, {part.batch for part in index.manifest.parts}, added))


def timed(work: Callable[[], T]) -> tuple[T, float]:
    start = time.process_time()
    return work(), time.process_time() - start


def measured(index: PhaseIndex, queries: Codes) -> tuple[float, float, float]:
    """Recall at 10, and the median time of one query to the index and to an exact search in faiss."""
    exact = partial(faiss.knn, xb=unit(index.codes), k=10, metric=faiss.METRIC_INNER_PRODUCT)
    truth = exact(unit(queries))[1].tolist()
    slow = [timed(partial(exact, unit(query)[None]))[1] for query in queries[:TIMED_EXACTLY]]
    found, quick = zip(*(timed(partial(index.nearest, query, 10)) for query in queries), strict=True)
    shared = [{int(near.world_id, 16) for near in nears} & set(true) for nears, true in zip(found, truth, strict=True)]
    return float(np.mean([len(each) for each in shared])) / 10, float(np.median(quick)), float(np.median(slow))


def main() -> int:
    faiss.omp_set_num_threads(1)
    source = batches(read_index(corpus()[0].root).codes)
    queries = phase_codes([generated(WORLDS + number) for number in range(QUERIES)])
    print("| Vectors | Search | Recall@10 | Index, ms | Exact, ms | Speed-up | Build, s | Load, s | File, MB |")
    print("|---|---|---|---|---|---|---|---|---|")
    index, times = PhaseIndex.empty(), []
    for size in SIZES:
        index, build = grown(index, source, size)
        with tempfile.TemporaryDirectory() as folder:
            write_index(Path(folder), index)
            index, load = timed(partial(read_index, Path(folder)))
            megabytes = index_path(Path(folder)).stat().st_size / 1e6
        recall, quick, slow = measured(index, queries)
        times.append((quick, slow))
        kind = "approximate" if index.manifest.trained_on else "exact"
        searching = f"{recall:.3f} | {quick * 1e3:.2f} | {slow * 1e3:.2f} | {slow / quick:.1f}×"
        print(f"| {size:,} | {kind} | {searching} | {build:.1f} | {load:.2f} | {megabytes:.0f} |", flush=True)
    powers = [math.log(b / a) / math.log(SIZES[-1] / SIZES[-2]) for a, b in zip(*times[-2:], strict=True)]
    print(f"\nAt the end, time grows as N^{powers[0]:.2f} for the index and N^{powers[1]:.2f} for exact search.")
    index, adding = grown(index, source, SIZES[-1] + BATCH_SIZE)
    dropping = timed(partial(updated, index, {part.batch for part in index.manifest.parts[1:]}, {}))[1]
    print(f"Adding a batch takes {adding:.2f} s, and dropping or replacing one {dropping:.1f} s.")
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    print(f"Peak memory, with the exact search's own copy of the vectors: {peak / 1e9:.2f} GB.")
    return 0 if recall >= LEAST_RECALL and slow / quick >= LEAST_SPEED_UP and peak <= MOST_BYTES else 1


if __name__ == "__main__":
    sys.exit(main())
