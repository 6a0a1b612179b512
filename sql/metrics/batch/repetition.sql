-- Worlds that are not duplicates can still be made of the same sentences. This falls as a batch grows.
SELECT
    'unique_sentence_share',
    count(DISTINCT sentence) / nullif(count(*), 0),
    'Different sentences over all sentences, in the encounter texts of the accepted worlds of this batch.'
FROM (
    SELECT trim(unnest(regexp_split_to_array(text, '[.!?。！？\n]+'))) AS sentence
    FROM encounters
    SEMI JOIN corpus USING (batch, world_id)
)
WHERE sentence <> '';
