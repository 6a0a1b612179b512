-- For the commonest traits and beliefs: how far a play is expected to move them, and whether up or down.
SELECT
    property,
    count(DISTINCT world_id) AS worlds,
    round(sum(probability * abs(delta)) / count(DISTINCT world_id), 3) AS movement,
    round(sum(probability * delta) / count(DISTINCT world_id), 3) AS drift
FROM transitions
WHERE property NOT LIKE 'fact:%'
GROUP BY property
ORDER BY worlds DESC, property
LIMIT 20;
