-- The accepted worlds: size, variety, duplicates and splits
SELECT figure, value::BIGINT AS count
FROM corpus_metrics
JOIN (
    VALUES
        (1, 'tokens', 'tokens of JSON (estimated)'), (2, 'text_tokens', 'tokens of story text (estimated)'),
        (3, 'unique_settings', 'settings'), (4, 'unique_theme_combinations', 'theme combinations'),
        (5, 'unique_property_sets', 'property sets'), (6, 'exact_duplicates', 'exact duplicates'),
        (7, 'text_duplicates', 'duplicates by text'), (8, 'structure_duplicates', 'duplicates by structure'),
        (9, 'train_worlds', 'train'), (10, 'validation_worlds', 'validation'), (11, 'test_worlds', 'test')
) AS figures (place, metric, figure) USING (metric)
WHERE EXISTS (FROM corpus_metrics WHERE metric = 'accepted' AND value > 0)
ORDER BY place;
