-- The accepted worlds and their tokens, by split and writer.
SELECT split, writer, count(*) AS worlds, sum(tokens) AS tokens, round(avg(reward), 3) AS mean_reward
FROM corpus
JOIN splits USING (batch, world_id)
JOIN signatures USING (batch, world_id)
GROUP BY ALL
ORDER BY worlds DESC, split, writer;
