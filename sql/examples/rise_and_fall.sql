-- The properties that most clearly rise and then fall in the course of a story.
SELECT world_id, title, "character", property, perceived, round(shape_score, 3) AS score
FROM arcs_like([0, 1, 0])
JOIN worlds USING (batch, world_id)
ORDER BY shape_score DESC, world_id
LIMIT 10;
