-- Every world that has a transition has one whole vector, and no other world has any.
WITH traced AS (SELECT DISTINCT world_id, true AS traced FROM transitions)
SELECT world_id
FROM traced
FULL JOIN phase_vectors USING (world_id)
GROUP BY world_id
HAVING count(*) > 1 OR count(traced) = 0 OR min(len(vector)) IS DISTINCT FROM 256;
