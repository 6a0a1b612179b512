import numpy as np
import pytest

import narrative_assets as na
from narrative_assets.phase.circuit import overlap_circuit


def test_the_circuit_has_nine_qubits_and_only_standard_gates(narrative, samples, tmp_path):
    narrative("circuit", samples / "cistern.json", samples / "cistern.json", "-o", tmp_path / "same.qasm")
    lines = (tmp_path / "same.qasm").read_text().splitlines()
    assert lines[0] == "OPENQASM 2.0;"
    assert "P(0) = 1.000000" in lines[2]
    assert lines[3] == "qreg q[9];"
    assert [sum(line.startswith(gate) for line in lines) for gate in ("ry(", "cx ", "h ", "measure ")] == [
        511,
        510,
        1,
        1,
    ]


def exact_overlap(program):
    from qiskit import qasm2
    from qiskit.quantum_info import Statevector

    circuit = qasm2.loads(program, strict=True).remove_final_measurements(inplace=False)
    return 2 * Statevector(circuit).probabilities([circuit.num_qubits - 1])[0] - 1


@pytest.mark.real
def test_a_simulator_measures_the_score_of_the_index(built):
    from qiskit import qasm2
    from qiskit.primitives import StatevectorSampler

    first = built.rows("SELECT min(world_id) FROM worlds")[0][0]
    hits = na.search(like=first, k=70, home=built.home)
    for hit in (hits[1], hits[-1]):
        program = built("circuit", first, hit.world_id).stdout
        counts = StatevectorSampler(seed=0).run([qasm2.loads(program)], shots=40_000).result()[0].data.c.get_counts()
        assert exact_overlap(program) == pytest.approx(hit.score, abs=1e-5)
        assert 2 * counts["0"] / 40_000 - 1 == pytest.approx(hit.score, abs=0.02)


@pytest.mark.real
def test_signs_and_empty_blocks_are_prepared_rightly():
    sparse = np.array([0, 0, 0, 0, -3, 0, 4, 0], np.int8)
    assert exact_overlap(overlap_circuit(sparse, -sparse)) == pytest.approx(-1)
    assert exact_overlap(overlap_circuit(sparse, np.eye(8, dtype=np.int8)[4])) == pytest.approx(-0.6)
