-- One row per config and per recipe that has tried it, as its latest attempt left it. `pending`: none has yet.
CREATE OR REPLACE VIEW config_status AS
SELECT
    batch,
    config_id,
    writer,
    model,
    mode,
    recipe,
    coalesce(arg_max(status, attempt), 'pending') AS status,
    arg_max_null(error, attempt) AS error,
    arg_max(generation_id, attempt) AS generation_id,
    count(generation_id) AS attempts,
    sum(prompt_tokens)::BIGINT AS prompt_tokens,
    sum(completion_tokens)::BIGINT AS completion_tokens,
    sum(cost) AS cost
FROM configs
LEFT JOIN generations USING (batch, config_id)
GROUP BY batch, config_id, writer, model, mode, recipe;
