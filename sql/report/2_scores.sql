-- Mean scores of all judged worlds
SELECT score, mean, target
FROM (
    UNPIVOT (
        SELECT avg(COLUMNS([
            'valid_json', 'schema_valid', 'structural_completeness', 'effect_diversity', 'secret_paths',
            'multiple_endings', 'prose', 'reward'
        ]))
        FROM worlds
    ) ON COLUMNS(*) INTO NAME score VALUE mean
)
JOIN (
    VALUES
        (1, 'valid_json', 0.95::DOUBLE), (2, 'schema_valid', 0.85), (3, 'structural_completeness', 0.9),
        (4, 'effect_diversity', 0.6), (5, 'secret_paths', 0.4), (6, 'multiple_endings', 0.8), (7, 'prose', NULL),
        (8, 'reward', 5.2)
) AS targets (place, score, target) USING (score)
ORDER BY place;
