-- Variety
SELECT replace(metric, '_', ' ') AS figure, value, method
FROM corpus_metrics
WHERE metric IN ('mean_ending_entropy', 'mean_choice_impact', 'mean_secret_reachability', 'unique_titles', 'largest_family')
ORDER BY metric;
