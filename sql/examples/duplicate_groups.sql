-- The largest groups of duplicates, with some of their titles.
SELECT kind, group_id, size, min(similarity) AS least_similarity, list(DISTINCT title ORDER BY title)[:3] AS titles
FROM duplicates
JOIN worlds USING (batch, world_id)
GROUP BY kind, group_id, size
ORDER BY size DESC, kind, group_id
LIMIT 20;
