-- The odds of the endings sum to 1 after each choice, and before it.
SELECT world_id, option FROM choice_outcomes
GROUP BY batch, world_id, option
HAVING abs(sum(probability) - 1) > 1e-6 OR abs(sum(baseline) - 1) > 1e-6;
