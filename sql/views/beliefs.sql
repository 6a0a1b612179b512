-- One row per step of a sampled play and belief: what a character believes after that step, beside what is then true.
-- The truth of a belief about a belief is that other belief. A belief of 0 that no play moves has no rows.
CREATE OR REPLACE VIEW beliefs AS
WITH cells AS NOT MATERIALIZED (
    SELECT batch, world_id, play, turn, unnest(map_keys(state_after)) AS cell, unnest(map_values(state_after)) AS value
    FROM steps
),
held AS (
    SELECT
        cells.*,
        string_split(cell, '/') AS keys,
        array_to_string([keys[3], keys[2][2:]] || keys[4:], '/') AS truth_cell
    FROM cells
    LEFT JOIN arcs
        ON arcs.batch = cells.batch AND arcs.world_id = cells.world_id
        AND concat_ws('/', arcs.character, arcs.property, arcs.perceived) = cell
    WHERE (value <> 0 OR arcs.world_id IS NOT NULL) AND len(keys) > 2 AND starts_with(keys[2], 'p')
)
SELECT
    held.batch,
    held.world_id,
    held.play,
    held.turn,
    keys[1] AS character,
    keys[2] AS property,
    array_to_string(keys[3:], '/') AS perceived,
    keys[2][len(keys) - 1:] AS axis,
    (len(keys) - 2)::INTEGER AS depth,
    held.value AS belief,
    truths.value AS truth,
    round(held.value - truths.value, 9) AS gap
FROM held
JOIN cells AS truths
    ON truths.batch = held.batch AND truths.world_id = held.world_id
    AND truths.play = held.play AND truths.turn = held.turn AND truths.cell = truth_cell;
