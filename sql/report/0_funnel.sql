-- From configs to accepted worlds
WITH asked AS ( -- A config counts once, by its best world. An imported file counts as a config.
    SELECT batch, coalesce(config_id::VARCHAR, generation_id) AS request, generation_id, status <> 'failed' AS answered
    FROM generations
    WHERE replaced IS NOT TRUE
), best AS (
    SELECT bool_or(answered) AS answered, max(valid_json) AS json, bool_or(playable) AS playable, bool_or(accepted) AS accepted,
        bool_or(accepted AND NOT is_removed(world_id)) AS kept
    FROM asked
    LEFT JOIN origins USING (batch, generation_id)
    LEFT JOIN all_worlds USING (batch, world_id)
    GROUP BY batch, request
), counts AS (
    SELECT [
        (SELECT count(*) FROM configs) + (SELECT count(*) FROM generations WHERE config_id IS NULL AND replaced IS NOT TRUE),
        count(*) FILTER (answered), count(*) FILTER (json = 1), count(*) FILTER (playable), count(*) FILTER (accepted)
    ] || CASE WHEN bool_or(accepted AND NOT kept) THEN [count(*) FILTER (kept)] ELSE [] END AS counts
    FROM best
)
SELECT unnest(['configs', 'answered', 'valid JSON', 'playable', 'accepted', 'not removed'][:len(counts)]) AS stage, unnest(counts) AS count
FROM counts
WHERE counts[1] > 0;
