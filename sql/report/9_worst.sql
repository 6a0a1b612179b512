-- Worst worlds that can be played
SELECT world_id, title, writer, reward FROM worlds WHERE playable ORDER BY reward, world_id LIMIT 3;
