-- One row per run of `narrative bench` and kind, and one of the kind `questions` for all but the plays.
-- `low` and `high` are a 95% Wilson interval. A world's items are not independent, so their number is divided by the
-- design effect, which leaves at least the number of worlds. The controls are over the items that have a score.
CREATE OR REPLACE VIEW bench_scores AS
WITH by_world AS (
    SELECT
        run, model, sample, label AS kind, world_id,
        count(score) AS scored,
        count(*) FILTER (status IN ('unparsed', 'truncated', 'refused')) AS unreadable,
        count(*) - count(score) AS failed,
        sum(score) AS score,
        sum(random) FILTER (score IS NOT NULL) AS random,
        sum(majority) FILTER (score IS NOT NULL) AS majority,
        sum(oracle) FILTER (score IS NOT NULL) AS oracle,
        max(started) AS started
    FROM (SELECT *, unnest(if(kind = 'play', [kind], [kind, 'questions'])) AS label FROM bench_results)
    GROUP BY ALL
), centred AS (
    SELECT *, score - scored * sum(score) OVER same / sum(scored) OVER same AS residual
    FROM by_world
    WINDOW same AS (PARTITION BY run, kind)
), means AS (
    SELECT
        run, model, sample, kind,
        sum(scored)::BIGINT AS items,
        count(score) AS worlds,
        sum(unreadable)::BIGINT AS unreadable,
        sum(failed)::BIGINT AS failed,
        sum(score) / sum(scored) AS p,
        sum(random) / sum(scored) AS random,
        sum(majority) / sum(scored) AS majority,
        sum(oracle) / sum(scored) AS oracle,
        sum(residual ** 2) / sum(scored) ** 2 * count(score) / nullif(count(score) - 1, 0) AS variance,
        max(started) AS started
    FROM centred
    GROUP BY run, model, sample, kind
), sized AS (
    SELECT
        *,
        CASE
            WHEN variance IS NULL OR p IN (0, 1) THEN worlds
            ELSE greatest(worlds, least(items, p * (1 - p) / greatest(variance, 1e-12)))
        END AS n,
        1.959964::DOUBLE AS z,
        (p * n + z * z / 2) / (n + z * z) AS centre,
        z * sqrt(n * p * (1 - p) + z * z / 4) / (n + z * z) AS spread
    FROM means
)
SELECT
    run, model, sample, kind, items, worlds, p AS score,
    if(p = 0, 0, centre - spread) AS low,
    if(p = 1, 1, centre + spread) AS high,
    random, majority, oracle, unreadable, failed, started
FROM sized;
