-- What the judge finds most often.
SELECT severity, code, count(DISTINCT world_id) AS worlds, sum("count") AS places, any_value(fix) AS fix
FROM diagnostics
GROUP BY severity, code
ORDER BY worlds DESC, code;
