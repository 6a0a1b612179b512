-- The story graph: one row per reaction and destination, whatever its effects.
CREATE OR REPLACE VIEW edges AS
SELECT batch, world_id, from_encounter, via_option, via_reaction, to_encounter, probability, turn, story_time
FROM transitions
WHERE effect_index = 0;
