"""The figures on duplicates in docs/corpus.md: `python -m tests.corpus.measure`."""

import time
from functools import partial
from random import Random

import numpy as np

from narrative_assets.duplicates.groups import group
from narrative_assets.duplicates.minhash import BANDS, similarity
from narrative_assets.settings import SpaceSettings
from tests.corpus import edits

KINDS = ("text", "structure")
COPIES = 200
EDITS = {
    "names, ids and order changed": edits.renamed,
    "2% of words replaced": partial(edits.reworded, share=0.02),
    "5% of words replaced": partial(edits.reworded, share=0.05),
    "10% of passages rewritten": partial(edits.rewritten, share=0.1),
    "half of the passages rewritten": partial(edits.rewritten, share=0.5),
    "every effect resized": edits.retuned,
    "one choice removed": edits.pruned,
    "10% of reactions gain an effect": partial(edits.rescripted, share=0.1),
    "10% of links redrawn": partial(edits.relinked, share=0.1),
    "every reaction gains an effect": partial(edits.rescripted, share=1),
    "every link redrawn": partial(edits.relinked, share=1),
}


def crowding(label, signed):
    for kind, rows in zip(KINDS, signed, strict=True):
        sizes = np.bincount(group(rows))
        closest = max(similarity(rows[:n], rows[n : n + 1]).max() for n in range(1, len(rows)))
        print(f"{label}, {kind}: {np.count_nonzero(sizes)} groups, largest {sizes.max()}, closest pair {closest:.2f}")


def recall(originals, signed):
    rng, count = Random(0), signed.shape[1]
    for name, edit in EDITS.items():
        copies = sign(edit(draft, rng) for draft in originals)
        for kind, rows, edited in zip(KINDS, signed, copies, strict=True):
            found, own = group(np.concatenate([rows, edited]))[count:], np.arange(len(originals))
            wrong = np.count_nonzero((found != own) & (found != own + count))
            print(f"{name}, {kind}: {np.mean(found == own):.1%} with their original, {wrong} with another world")


def scale(count):
    rng = np.random.default_rng(0)
    rows = rng.integers(-(2**63), 2**63, (count, BANDS))
    rows[-count // 10 :, 4:] = rows[: count // 10, 4:]
    started = time.process_time()
    groups = len(np.unique(group(rows)))
    print(
        f"{count:,} random signatures, a tenth of them copies: {groups:,} groups, {time.process_time() - started:.0f} s"
    )


def sign(drafts):
    return np.stack([edits.signatures(draft) for draft in drafts], axis=1)


if __name__ == "__main__":
    corpus = sign(edits.drafts(5000))
    crowding("1,000 worlds", corpus[:, :1000])
    crowding("5,000 worlds", corpus)
    crowding("3,000 worlds of 10 encounters", sign(edits.drafts(3000, SpaceSettings(max_encounters=10))))
    recall(list(edits.drafts(COPIES)), corpus[:, :1000])
    scale(1_000_000)
