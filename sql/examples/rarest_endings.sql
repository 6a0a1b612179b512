-- The endings that random play is least likely to reach, with the choices that lead there.
SELECT world_id, corpus.title, encounter, probability, witness
FROM endings
JOIN corpus USING (batch, world_id)
WHERE kind = 'ending'
ORDER BY probability, world_id, encounter
LIMIT 10;
