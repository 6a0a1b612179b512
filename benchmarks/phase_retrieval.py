"""Does an edited copy find its original? The phase encoding beside text embeddings, counts and graph hashes."""

import argparse
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from random import Random

import numpy as np
import polars as pl
from numpy.typing import NDArray

from benchmarks.edited_copies import edited_copy, with_amounts_moved, with_options_shuffled, without_an_option
from benchmarks.phase_corpus import SEED, WORLDS, config_space, corpus, generated, phase_codes, profile
from narrative_assets.phase import text_embeddings
from narrative_assets.phase.snapshot import read_index
from narrative_assets.phase.vectors import Codes, unit
from narrative_assets.reading import read
from narrative_assets.store.files import replacing
from narrative_assets.storyworld.model import World, content_id

QUERIES = 1000
COPIES_OF_A_FILE = 20
BARS = {1: 0.85, 10: 0.95}


@dataclass(frozen=True)
class Views:
    """Some worlds as each method sees them. `text` is None where that baseline is left out."""

    phase: Codes
    profile: pl.DataFrame
    text: Codes | None

    def __add__(self, other: "Views") -> "Views":
        text = None if self.text is None or other.text is None else np.vstack((self.text, other.text))
        return Views(np.vstack((self.phase, other.phase)), pl.concat([self.profile, other.profile]), text)


def views(worlds: Sequence[World], cache: Path | None) -> Views:
    seen = profile(worlds)
    return Views(phase_codes(worlds), seen, embedded(seen, cache))


def embedded(seen: pl.DataFrame, cache: Path | None) -> Codes | None:
    if cache is None:
        return None
    parts = []
    for some in seen.iter_slices(1000):
        texts = some["opening"].to_list()
        path = cache / f"{content_id(repr((text_embeddings.RECIPE, texts)).encode())}.npy"
        if not path.exists():
            with replacing(path) as temporary, temporary.open("wb") as file:
                np.save(file, text_embeddings.embed(texts))
        parts.append(np.load(path))
    return np.vstack(parts)


def similarities(queries: Views, stored: Views) -> dict[str, NDArray[np.floating]]:
    def columns(name: str) -> list[NDArray[np.floating]]:
        return [side.profile[name].to_numpy() for side in (queries, stored)]

    with np.errstate(invalid="ignore"):
        # A copy without a vector ties with every world.
        found = {"phase encoding": np.nan_to_num(unit(queries.phase)) @ unit(stored.phase).T}
    if queries.text is not None and stored.text is not None:
        found["text embeddings"] = unit(queries.text) @ unit(stored.text).T
    ours, theirs = columns("counts")
    spreads = np.maximum(theirs.std(axis=0), 1e-6)
    found["count features"] = -sum(
        (np.subtract.outer(a, b) / spread) ** 2 for a, b, spread in zip(ours.T, theirs.T, spreads, strict=True)
    )
    found["graph hash"] = np.equal.outer(*columns("graph_hash")).astype(np.float32)
    ours, theirs = columns("subtrees")
    found["graph subtree kernel"] = ours @ theirs.T
    return found


def found_within(scores: NDArray[np.floating], originals: Sequence[int], top: int) -> NDArray[np.floating]:
    """For each query, the chance that its original is among the `top` best when ties are broken at random."""
    own = scores[np.arange(len(scores)), originals][:, None]
    better, tied = (scores > own + 1e-6).sum(axis=1), (np.abs(scores - own) <= 1e-6).sum(axis=1)
    return np.clip((top - better) / tied, 0, 1)


def table(title: str, queries: Views, stored: Views, originals: Sequence[int]) -> dict[int, NDArray[np.floating]]:
    """Prints it, and gives the phase encoding's results."""
    print(f"\n{title}\n\n| Method | First | Top 10 |\n|---|---|---|")
    results = {}
    for method, scores in similarities(queries, stored).items():
        results[method] = {top: found_within(scores, originals, top) for top in BARS}
        print(f"| {method} | {' | '.join(f'{found.mean():.1%}' for found in results[method].values())} |", flush=True)
    return results["phase encoding"]


def battered(world: World, rng: Random) -> World:
    for _ in range(7):
        world = without_an_option(world, rng)
    return with_amounts_moved(with_amounts_moved(world, rng), rng)


def files_table(folder: Path, stored: Views, donors: Sequence[World], cache: Path | None) -> None:
    rng = Random(SEED)
    read_files = {path.name: read(path.read_bytes()).world for path in sorted(folder.glob("*.json"))}
    worlds = {name: world for name, world in read_files.items() if world is not None}
    copies = [edited_copy(world, rng.choice(donors), rng) for world in worlds.values() for _ in range(COPIES_OF_A_FILE)]
    own = views(list(worlds.values()), cache)
    results = table(
        f"{len(copies)} edited copies of the {len(worlds)} playable files of {len(read_files)}, added to those",
        views(copies, cache),
        own + stored,
        np.repeat(np.arange(len(worlds)), COPIES_OF_A_FILE).tolist(),
    )
    twins = unit(own.phase) @ unit(own.phase).T - 2 * np.eye(len(worlds))
    print()
    for name, share, others in zip(worlds, results[1].reshape(len(worlds), -1).mean(axis=1), twins, strict=True):
        if share < 1:
            print(f"{name}: first {share:.0%}; nearest file {list(worlds)[others.argmax()]}, at {others.max():.4f}")


def neighbours_and_noise(stored: Views, originals: Sequence[World], rng: Random) -> None:
    vectors = unit(stored.phase)
    plots = np.array([str(config_space().config(SEED, number).structure) for number in range(WORLDS)])
    scores = vectors[:QUERIES] @ vectors.T
    nearest = np.argsort(-scores, axis=1)[:, 1:11]
    alike, chance = (plots[nearest] == plots[:QUERIES, None]).mean(), (plots == plots[:QUERIES, None]).mean()
    print(
        f"\nThe ten nearest other worlds share a world's plot structure {alike:.1%} of the time; chance, {chance:.1%}."
    )
    best = np.median(np.take_along_axis(scores, nearest[:, :1], axis=1))
    print(f"Median score of two worlds: {np.median(scores):.2f}; of a world and its nearest: {best:.2f}.")
    shuffled = unit(phase_codes([with_options_shuffled(world, rng) for world in originals]))
    same = (shuffled * vectors[: len(originals)]).sum(axis=1)
    print(f"Options shuffled, and nothing else: median score {np.median(same):.4f}, lowest {same.min():.4f}.")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=Path, help="a folder of real storyworlds, for a table of their own")
    parser.add_argument("--no-text", action="store_true", help="leave out the embeddings, which take most of the time")
    options = parser.parse_args()
    store, seen = corpus()
    cache = None if options.no_text else store.root / "embedded"
    stored, rng = Views(read_index(store.root).codes, seen, embedded(seen, cache)), Random(SEED)
    originals = [generated(number) for number in range(QUERIES)]
    donors = [generated(WORLDS + number) for number in range(50)]
    copies = [edited_copy(world, rng.choice(donors), rng) for world in originals]
    results = table(f"{QUERIES:,} edited copies among {WORLDS:,} worlds", views(copies, cache), stored, range(QUERIES))
    harder = views([battered(copy, rng) for copy in copies], None)
    table("The same, with eight options removed and the amounts moved three times", harder, stored, range(QUERIES))
    if options.files:
        files_table(options.files, stored, donors, cache)
    neighbours_and_noise(stored, originals, rng)
    missed = [f"top {top}: {bar:.0%}" for top, bar in BARS.items() if results[top].mean() < bar]
    print(f"\nMissed {', '.join(missed)}." if missed else "\nBoth bars are met.")
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
