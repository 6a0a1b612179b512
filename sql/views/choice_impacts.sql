-- One row per choice that a play makes, with the variants of its scene merged: how far it moves the odds of the endings
-- (the total variation distance from just before it), and the ending that it favours most.
CREATE OR REPLACE VIEW choice_impacts AS
WITH merged AS (
    SELECT
        batch,
        world_id,
        scene,
        choice,
        ending,
        first(text ORDER BY options.probability DESC, option) AS text,
        sum(options.probability) AS taken,
        sum(options.probability * outcomes.baseline) / taken AS odds_before,
        sum(options.probability * outcomes.probability) / taken AS odds_after,
        round(odds_after - odds_before, 9) AS shift,
        bool_and(outcomes.exact) AS exact,
        -- The variants are counted on different plays, so their errors add in quadrature. The odds before and after
        -- share plays, and tend to err the same way, so for them that overstates the error.
        sqrt(sum(options.probability ^ 2 * (outcomes.error ^ 2 + baseline_error ^ 2))) / taken AS error
    FROM choice_outcomes AS outcomes
    JOIN options USING (batch, world_id, encounter, option)
    GROUP BY batch, world_id, scene, choice, kind, ending
)
SELECT
    batch,
    world_id,
    scene,
    choice,
    any_value(text) AS text,
    round(least(any_value(taken), 1), 12) AS probability,
    round(sum(abs(shift)) / 2, 9) AS impact,
    first(ending ORDER BY shift DESC, ending) FILTER (shift > 0) AS favours,
    round(first(odds_before ORDER BY shift DESC, ending) FILTER (shift > 0), 9) AS odds_before,
    round(first(odds_after ORDER BY shift DESC, ending) FILTER (shift > 0), 9) AS odds_after,
    bool_and(exact) AS exact,
    round(least(sum(error) / 2, 1), 9) AS error
FROM merged
GROUP BY batch, world_id, scene, choice;
