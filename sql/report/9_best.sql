-- Best worlds
SELECT world_id, title, writer, reward FROM worlds WHERE accepted ORDER BY reward DESC, choice_impact DESC, world_id LIMIT 3;
