-- worlds_about(words): the worlds whose title or encounters have any of the words, scored by BM25, with those found.
CREATE OR REPLACE MACRO worlds_about(words) AS TABLE
WITH terms AS (
    SELECT min(term.word) AS word, term.pattern AS pattern FROM (SELECT unnest(_search_terms(words)) AS term) GROUP BY ALL
), passages AS NOT MATERIALIZED ( -- Read twice, since a large corpus's text does not fit in memory.
    SELECT batch, world_id, lower(concat_ws(' ', title, text)) AS passage FROM encounters
    UNION ALL
    SELECT batch, world_id, lower(title) FROM worlds WHERE playable
), sizes AS (
    SELECT batch, world_id, sum(strlen(passage)) AS size, size / avg(size) OVER () AS relative, count(*) OVER () AS total
    FROM passages
    GROUP BY batch, world_id
), matches AS (
    SELECT batch, world_id, found, count(*) AS hits
    FROM (
        -- This pattern is a constant. From a subquery of `terms`, it would be compiled again for every passage.
        SELECT batch, world_id, unnest(regexp_extract_all(
            passage, list_aggregate(list_reverse_sort([term.pattern FOR term IN _search_terms(words)]), 'string_agg', '|')
        )) AS found
        FROM passages
    )
    GROUP BY batch, world_id, found
), forms AS (
    SELECT found, arg_max(word, pattern) AS word
    FROM (SELECT DISTINCT found FROM matches) JOIN terms ON regexp_full_match(found, pattern)
    GROUP BY found
), counts AS (
    SELECT batch, world_id, word, sum(hits)::BIGINT AS times, count(*) OVER (PARTITION BY word) AS holders
    FROM matches JOIN forms USING (found)
    GROUP BY batch, world_id, word
), weights AS (
    SELECT batch, world_id, word,
        ln(1 + (total - holders + 0.5) / (holders + 0.5)) * 2.2 * times / (times + 0.3 + 0.9 * relative) AS weight
    FROM counts JOIN sizes USING (batch, world_id)
)
SELECT batch, world_id, sum(weight) AS score, list(word ORDER BY weight DESC, word) AS found
FROM weights
GROUP BY batch, world_id;
