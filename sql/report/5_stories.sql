-- The plots and wiring of the accepted worlds (one changed link makes another causal graph)
SELECT
    substr(metric, strpos(metric, ':') + 1) AS writer,
    max(value) FILTER (starts_with(metric, 'unique_worlds:'))::BIGINT AS worlds,
    max(value) FILTER (starts_with(metric, 'unique_plots:'))::BIGINT AS plots,
    max(value) FILTER (starts_with(metric, 'largest_plot_share:')) AS "largest plot's share",
    max(value) FILTER (starts_with(metric, 'unique_causal_graphs:'))::BIGINT AS "causal graphs"
FROM corpus_metrics
GROUP BY writer
HAVING worlds IS NOT NULL
ORDER BY worlds DESC, writer;
