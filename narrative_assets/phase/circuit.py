"""An OpenQASM 2.0 circuit whose one measurement gives the score of `--like` for two worlds.

It is a Hadamard test. The top qubit selects which of the two vectors the others hold, as amplitudes: seven qubits
number the 128 phases, and an eighth tells real parts from imaginary. A Hadamard gate on the top qubit makes the two
interfere, so that it reads 0 with probability (1 + score) / 2.
"""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from narrative_assets.phase.vectors import Codes, cosine


def overlap_circuit(first: Codes, second: Codes) -> str:
    """Write the OpenQASM 2.0 circuit that measures the overlap of two phase vectors."""
    halves = [codes / np.linalg.norm(codes.astype(np.float64)) for codes in (first, second)]
    amplitudes = np.concatenate(halves) / np.sqrt(2)
    top, score = len(first).bit_length() - 1, cosine(first, second)
    lines = [
        "OPENQASM 2.0;",
        'include "qelib1.inc";',
        f"// Hadamard test of two phase vectors. Their overlap is {score:.6f}, so P(0) = {(1 + score) / 2:.6f}.",
        f"qreg q[{top + 1}];",
        "creg c[1];",
        *_preparation(amplitudes, top),
        f"h q[{top}];",
        f"measure q[{top}] -> c[0];",
    ]
    return "\n".join(lines) + "\n"


def _preparation(amplitudes: NDArray[np.float64], top: int) -> Iterator[str]:
    """From the top down, each qubit is turned to split the weight that each value of those above it has been given."""
    for target in range(top, -1, -1):
        blocks = amplitudes.reshape(-1, 2, 2**target)
        # The last qubit splits single amplitudes, and gives them their signs.
        weights = np.linalg.norm(blocks, axis=2) if target else blocks[:, :, 0]
        yield from _turns(2 * np.arctan2(weights[:, 1], weights[:, 0]), target)


def _turns(angles: NDArray[np.float64], target: int) -> Iterator[str]:
    """Turn the target by `angles[n]` where the qubits above it hold n.

    A CNOT reverses the turns that follow it. Stepping through a Gray code gives each turn its own pattern of signs,
    and those patterns are the rows of a Hadamard matrix, which is its own inverse but for a factor.
    """
    count = len(angles)
    grays = [step ^ step >> 1 for step in range(count)]
    signs = (-1.0) ** np.bitwise_count(np.bitwise_and.outer(grays, np.arange(count)))
    for step, angle in enumerate(signs @ angles / count):
        yield f"ry({angle:.12f}) q[{target}];"
        if flipped := grays[step] ^ grays[(step + 1) % count]:
            yield f"cx q[{target + flipped.bit_length()}],q[{target}];"
