-- Models on the questions and as players, with 95% intervals
SELECT
    model, left(run, 8) AS run, kind, items, score, low, high, random, majority, oracle, unreadable, failed
FROM bench_scores
ORDER BY sample, model, run, kind = 'play', kind = 'questions', kind;
