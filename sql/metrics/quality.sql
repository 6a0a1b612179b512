-- Quality, as rows of metric, value and method.
SELECT 'configs', count(*), 'Rows of `configs`.' FROM configs
UNION ALL SELECT 'worlds', count(*), 'Rows of `worlds`, rejected ones too.' FROM worlds
UNION ALL SELECT 'accepted', count(*), 'Accepted worlds.' FROM worlds WHERE accepted
UNION ALL SELECT 'acceptance_rate', avg(accepted::INTEGER), 'Accepted worlds over judged worlds.' FROM worlds
UNION ALL
SELECT 'mean_' || name, mean, 'The mean of `worlds.' || name || '` over the worlds that have one, rejected ones too.'
FROM (
    UNPIVOT (
        SELECT avg(COLUMNS([
            'reward', 'valid_json', 'schema_valid', 'structural_completeness', 'effect_diversity', 'secret_paths',
            'multiple_endings', 'prose', 'ending_entropy', 'dead_end_rate', 'secret_reachability', 'choice_impact'
        ]))
        FROM worlds
    ) ON COLUMNS(*) INTO NAME name VALUE mean
)
ORDER BY 1;
