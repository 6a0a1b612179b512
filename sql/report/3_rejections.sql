-- Reasons for rejection
SELECT split_part(rejection, ':', 1) AS reason, count(*) AS worlds, min(world_id) AS example
FROM worlds
WHERE NOT accepted
GROUP BY ALL
ORDER BY worlds DESC, reason;
