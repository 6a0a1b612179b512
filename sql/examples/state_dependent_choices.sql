-- Options that lead to different encounters, depending on what the player did before.
SELECT world_id, from_encounter, via_option, list(DISTINCT to_encounter ORDER BY to_encounter) AS destinations
FROM edges
WHERE to_encounter IS NOT NULL
GROUP BY batch, world_id, from_encounter, via_option
ORDER BY len(destinations) DESC, world_id, via_option
LIMIT 10;
