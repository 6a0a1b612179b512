-- What the player read at each transition of the best world: the scene, the choice, its result and the next scene.
SELECT
    via_reaction,
    edges.probability,
    here.text AS scene,
    options.text AS choice,
    reactions.text AS result,
    there.text AS next_scene
FROM edges
JOIN (SELECT batch, world_id FROM corpus ORDER BY reward DESC, world_id LIMIT 1) USING (batch, world_id)
JOIN reactions USING (batch, world_id)
JOIN options USING (batch, world_id, encounter, option)
JOIN encounters AS here USING (batch, world_id, encounter)
LEFT JOIN encounters AS there
    ON there.batch = edges.batch AND there.world_id = edges.world_id AND there.encounter = to_encounter
WHERE reaction = via_reaction
ORDER BY round(turn), here.position, options.position, reactions.position, there.position;
