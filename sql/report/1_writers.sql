-- Worlds
SELECT
    writer || coalesce(' (' || model || ')', '') AS writer,
    count(*) AS judged,
    count(*) FILTER (playable) AS playable,
    count(*) FILTER (accepted) AS accepted,
    avg(reward) AS "mean reward"
FROM worlds
GROUP BY ALL
ORDER BY judged DESC, writer;
