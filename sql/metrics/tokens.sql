-- The size of the accepted worlds.
WITH sizes AS (
    SELECT coalesce(sum(tokens), 0) AS tokens, avg(tokens) AS mean_tokens, coalesce(sum(text_tokens), 0) AS text_tokens
    FROM signatures
    SEMI JOIN corpus USING (batch, world_id)
)
SELECT
    metric,
    value,
    what || ' An estimate: a token is up to 8 letters, up to 2 punctuation marks, a digit, a line break or a character beyond ASCII.'
FROM (
    SELECT 'tokens', tokens, 'The JSON of all accepted worlds, without indentation.' FROM sizes
    UNION ALL SELECT 'mean_tokens', mean_tokens, 'The JSON of one accepted world, without indentation.' FROM sizes
    UNION ALL SELECT 'text_tokens', text_tokens, 'The text of the encounters, options and reactions of all accepted worlds.' FROM sizes
) AS counted (metric, value, what);
