-- One row per world and way in which it is repeated: `exact`, `text` or `structure`.
-- An exact group's size counts attempts and files. The size of any other counts different worlds.
CREATE OR REPLACE VIEW duplicates AS
SELECT batch, world_id, 'exact' AS kind, world_id AS group_id, (sum(count(*)) OVER (PARTITION BY world_id))::BIGINT AS size, 1::DOUBLE AS similarity
FROM origins
WHERE NOT is_removed(world_id)
GROUP BY batch, world_id
QUALIFY size > 1
UNION ALL
SELECT batch, world_id, kind, group_id, count(DISTINCT world_id) OVER (PARTITION BY kind, group_id) AS size, similarity
FROM (
    SELECT batch, world_id, 'text' AS kind, text_group AS group_id, text_similarity AS similarity FROM splits
    UNION ALL SELECT batch, world_id, 'structure', structure_group, structure_similarity FROM splits
)
WHERE group_id IS NOT NULL
QUALIFY size > 1;
