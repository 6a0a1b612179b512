-- The ten best worlds, and how much their choices matter.
SELECT world_id, title, writer, reward, encounters, endings, round(choice_impact, 3) AS choice_impact
FROM corpus
ORDER BY reward DESC, choice_impact DESC, world_id
LIMIT 10;
