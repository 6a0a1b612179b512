-- Where a character is most wrong about another: the belief and the truth lie on opposite sides of 0. Each world gives
-- its widest such gap, at the first step that shows it, with what the player did and read there.
WITH worst AS (
    SELECT * FROM beliefs
    WHERE depth = 1 AND character <> perceived AND belief * truth < 0
    QUALIFY row_number() OVER (PARTITION BY batch, world_id ORDER BY abs(gap) DESC, play, turn, character, perceived, axis) = 1
)
SELECT world_id, play, turn, character, perceived, axis, belief, truth, options.text AS choice, reactions.text AS result
FROM worst
JOIN (SELECT batch, world_id, play, turn, via_option AS option, via_reaction AS reaction FROM steps)
    USING (batch, world_id, play, turn)
JOIN options USING (batch, world_id, option)
JOIN reactions USING (batch, world_id, option, reaction)
ORDER BY abs(gap) DESC, world_id
LIMIT 10;
