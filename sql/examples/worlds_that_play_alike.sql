-- The ten worlds that play most like the best one, whatever they are about.
SELECT world_id, title, round(score, 3) AS score, reward
FROM worlds_like((SELECT world_id FROM worlds WHERE playable ORDER BY reward DESC, world_id LIMIT 1))
JOIN worlds USING (batch, world_id)
ORDER BY score DESC, world_id
LIMIT 10;
