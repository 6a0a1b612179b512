-- How many accepted worlds would go if one of each group were kept, and how the rest are split.
WITH accepted AS (SELECT * FROM splits SEMI JOIN corpus USING (batch, world_id))
SELECT 'exact_duplicates', count(*) - count(DISTINCT world_id), 'Attempts and files that gave an accepted world, beyond the first for each world.'
FROM origins SEMI JOIN corpus USING (batch, world_id)
UNION ALL
SELECT 'text_duplicates', count(DISTINCT world_id) - count(DISTINCT text_group), 'Different accepted worlds, beyond one for each `text_group`.'
FROM accepted
UNION ALL
SELECT 'structure_duplicates', count(DISTINCT world_id) - count(DISTINCT structure_group), 'Different accepted worlds, beyond one for each `structure_group`.'
FROM accepted
UNION ALL
SELECT 'largest_family', max(worlds), 'The most accepted worlds that duplicates and shared configs tie to one split.'
FROM (SELECT count(DISTINCT world_id) AS worlds FROM accepted GROUP BY family)
UNION ALL
SELECT name || '_worlds', count(DISTINCT world_id), 'Different accepted worlds in the ' || name || ' split.'
FROM (VALUES ('train'), ('validation'), ('test')) AS names (name)
LEFT JOIN accepted ON split = name
GROUP BY name;
