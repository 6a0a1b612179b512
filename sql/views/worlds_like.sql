-- worlds_like(id): every world, scored from -1 to 1 by how much it plays like the one with that whole id.
CREATE OR REPLACE MACRO worlds_like(id) AS TABLE
WITH wanted AS (SELECT encoding, vector FROM phase_vectors WHERE world_id = id LIMIT 1)
SELECT batch, world_id, list_cosine_similarity(phase_vectors.vector, wanted.vector)::DOUBLE AS score
FROM phase_vectors
JOIN wanted USING (encoding);
