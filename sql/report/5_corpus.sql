-- The accepted worlds: size, topics, duplicates and splits
SELECT figure, value::BIGINT AS count
FROM corpus_metrics
JOIN (
    VALUES
        (1, 'tokens', 'tokens of JSON (estimated)'), (2, 'text_tokens', 'tokens of story text (estimated)'),
        (3, 'unique_titles', 'titles'), (4, 'unique_settings', 'settings'),
        (5, 'unique_theme_combinations', 'theme combinations'), (6, 'unique_property_sets', 'property sets'),
        (7, 'exact_duplicates', 'exact duplicates'), (8, 'text_duplicates', 'duplicates by text'),
        (9, 'structure_duplicates', 'duplicates by structure'), (10, 'largest_family', 'most worlds tied to one split'),
        (11, 'train_worlds', 'train'), (12, 'validation_worlds', 'validation'), (13, 'test_worlds', 'test')
) AS figures (place, metric, figure) USING (metric)
WHERE EXISTS (FROM corpus_metrics WHERE metric = 'accepted' AND value > 0)
ORDER BY place;
