-- Every transition joins encounters that were reached, with a probability above 0 and at most 1.
WITH reached AS (SELECT world_id, encounter FROM encounters WHERE reach = 'reached')
SELECT edges.world_id, via_reaction
FROM edges
LEFT JOIN reached AS here ON here.world_id = edges.world_id AND here.encounter = from_encounter
LEFT JOIN reached AS there ON there.world_id = edges.world_id AND there.encounter = to_encounter
WHERE here.encounter IS NULL OR there.encounter IS DISTINCT FROM to_encounter OR probability <= 0 OR probability > 1;
