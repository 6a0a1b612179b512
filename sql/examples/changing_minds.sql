-- The beliefs, of one character about another, that change most between the start and the end.
SELECT world_id, character, property, perceived, path[1] AS at_start, path[-1] AS at_end
FROM arcs
WHERE perceived IS NOT NULL
ORDER BY abs(path[-1] - path[1]) DESC, world_id, character, property, perceived
LIMIT 10;
