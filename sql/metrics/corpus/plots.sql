-- How many different stories the accepted worlds tell: all of them, and as `metric:writer` those of each writer.
WITH told AS (
    SELECT DISTINCT world_id, plot, causal_graph, unnest(['', ':' || writer || coalesce(' (' || model || ')', '')]) AS suffix
    FROM corpus
), plots AS (
    SELECT suffix, count(DISTINCT world_id) AS worlds FROM told WHERE plot IS NOT NULL GROUP BY suffix, plot
)
SELECT 'unique_worlds' || suffix, count(DISTINCT world_id), 'Different accepted worlds.' FROM told GROUP BY suffix
UNION ALL
SELECT 'unique_plots' || suffix, count(*), 'Different values of `worlds.plot` among the accepted worlds.' FROM plots GROUP BY suffix
UNION ALL
SELECT 'largest_plot_share' || suffix, max(worlds) / sum(worlds), 'The share of the commonest plot, among the accepted worlds that name one.'
FROM plots
GROUP BY suffix
UNION ALL
SELECT 'unique_causal_graphs' || suffix, nullif(count(DISTINCT causal_graph), 0), 'Different values of `worlds.causal_graph` among the accepted worlds.'
FROM told
GROUP BY suffix;
