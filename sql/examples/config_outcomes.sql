-- How did each writer's configs end, and why?
SELECT writer, model, mode, status, count(*) AS configs, min(error) AS example
FROM config_status
GROUP BY ALL
ORDER BY writer, model, mode, configs DESC;
