-- Variety in play: the mean of all playable worlds
SELECT figure, value
FROM corpus_metrics
JOIN (
    VALUES
        (1, 'mean_ending_entropy', 'entropy of the endings, in bits'),
        (2, 'mean_choice_impact', 'how far a choice moves their odds, from 0 to 1'),
        (3, 'mean_secret_reachability', 'share of plays that pass a gate which is closed to others')
) AS figures (place, metric, figure) USING (metric)
WHERE value IS NOT NULL
ORDER BY place;
