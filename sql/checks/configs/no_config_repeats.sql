-- No two configs have the same number or ask for the same story.
SELECT config_id FROM configs
QUALIFY count(*) OVER (PARTITION BY config_id) > 1
    OR count(*) OVER (PARTITION BY setting, themes, axes, characters, encounters, spools, endings, structure, tone) > 1;
