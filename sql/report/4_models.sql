-- Configs given to models
SELECT
    model,
    mode,
    status,
    count(*) AS configs,
    sum(attempts)::BIGINT AS attempts,
    sum(prompt_tokens + completion_tokens)::BIGINT AS tokens,
    sum(cost) AS cost
FROM config_status
WHERE recipe IS NOT NULL
GROUP BY ALL
ORDER BY model, mode, configs DESC, status;
