-- Writers compared
WITH spent AS (
    SELECT writer, model, sum(cost) AS cost, sum(prompt_tokens + completion_tokens) AS tokens FROM generations GROUP BY ALL
), judged AS (
    SELECT
        writer, model, count(*) FILTER (accepted) AS accepted, avg(accepted::INTEGER) AS rate, avg(valid_json) AS json,
        avg(schema_valid) AS schema
    FROM all_worlds
    GROUP BY ALL
)
SELECT
    judged.writer || coalesce(' (' || judged.model || ')', '') AS writer,
    json AS "valid JSON",
    schema AS "schema valid",
    rate AS "accepted",
    (tokens / nullif(accepted, 0))::BIGINT AS "tokens each",
    cost / nullif(accepted, 0) AS "cost each",
    cost AS "cost in all"
FROM judged
JOIN spent ON spent.writer = judged.writer AND spent.model IS NOT DISTINCT FROM judged.model
ORDER BY rate DESC, writer;
