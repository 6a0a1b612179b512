-- Mean scores of all judged worlds
SELECT score, mean, getvariable('targets')[score] AS target
FROM (
    UNPIVOT (
        SELECT avg(COLUMNS([
            'valid_json', 'schema_valid', 'structural_completeness', 'effect_diversity', 'secret_paths',
            'multiple_endings', 'prose', 'reward'
        ]))
        FROM worlds
    ) ON COLUMNS(*) INTO NAME score VALUE mean
)
ORDER BY score = 'reward', target IS NULL, list_position(map_keys(getvariable('targets')), score);
