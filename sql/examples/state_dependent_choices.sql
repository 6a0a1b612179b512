-- Options that lead to different scenes, depending on what the player did before.
SELECT world_id, from_encounter, via_option, list_sort(list(DISTINCT scene_of(to_encounter))) AS destinations
FROM edges
WHERE to_encounter IS NOT NULL
GROUP BY batch, world_id, from_encounter, via_option
ORDER BY len(destinations) DESC, world_id, via_option
LIMIT 10;
