-- A sampled play of the best world, with the properties that each step changed.
SELECT
    turn,
    encounters.title,
    via_option,
    [key FOR key IN map_keys(state_after) IF state_after[key] <> state_before[key]] AS changed
FROM steps
JOIN (SELECT batch, world_id FROM corpus ORDER BY reward DESC, world_id LIMIT 1) USING (batch, world_id)
JOIN encounters USING (batch, world_id)
WHERE play = 0 AND encounter = from_encounter
ORDER BY turn;
