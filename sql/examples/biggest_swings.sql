-- The choices that move a trait or a belief furthest.
SELECT world_id, via_option, character, property, perceived, value_before, value_after, delta
FROM transitions
WHERE property NOT LIKE 'fact:%'
ORDER BY abs(delta) DESC, world_id, via_reaction, effect_index
LIMIT 10;
