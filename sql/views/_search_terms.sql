-- _search_terms(words): each `word` with the `pattern` that finds it. This is a part of worlds_about, and may change.
-- An English word matches the start of a word, less its plural or tense. Other scripts match anywhere, as some
-- have no spaces.
CREATE OR REPLACE MACRO _search_terms(words) AS [
    {'word': asked, 'pattern': CASE
        WHEN regexp_full_match(asked, '[a-z0-9]{1,3}') THEN '\b' || asked || 's?\b'
        WHEN regexp_matches(asked, '^[a-z0-9]') THEN '\b' || regexp_replace(asked, '^(.{4,}?)(ing|ed|ies|es|s|e|y)$', '\1')
        ELSE asked
    END}
    FOR asked IN regexp_extract_all(lower(words), '[\pL\pM\pN]+')
];
