-- How the shapes of plot differ in play.
SELECT
    structure,
    count(*) AS worlds,
    round(avg(mean_turns), 1) AS turns,
    round(avg(ending_entropy), 2) AS ending_entropy,
    round(avg(secret_reachability), 3) AS secret_reachability,
    round(avg(choice_impact), 3) AS choice_impact
FROM corpus
WHERE structure IS NOT NULL
GROUP BY structure
ORDER BY structure;
