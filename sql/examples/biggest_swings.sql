-- The choices that move a property furthest.
SELECT world_id, via_option, character, property, perceived, value_before, value_after, delta
FROM transitions
WHERE property IS NOT NULL
ORDER BY abs(delta) DESC, world_id, via_reaction, effect_index
LIMIT 10;
