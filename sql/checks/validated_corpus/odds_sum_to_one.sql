-- The ways in which a world's plays stop have probabilities that sum to 1.
SELECT world_id FROM endings GROUP BY world_id HAVING abs(sum(probability) - 1) > 1e-6;
