-- No attempt is stored twice.
SELECT generation_id FROM generations GROUP BY generation_id HAVING count(*) > 1;
