-- The endings that random play is least likely to reach, with the choices that lead there.
SELECT
    world_id, corpus.title, scene_of(endings.encounter) AS encounter, sum(probability) AS probability,
    arg_max(witness, (probability, endings.encounter)) AS witness
FROM endings
JOIN corpus USING (batch, world_id)
WHERE kind = 'ending'
GROUP BY batch, world_id, corpus.title, scene_of(endings.encounter)
ORDER BY probability, world_id, encounter
LIMIT 10;
