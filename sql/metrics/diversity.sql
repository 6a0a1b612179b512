-- How many different things the accepted worlds were asked to be.
SELECT 'unique_configs', count(DISTINCT config_id), 'Configs that have an accepted world.' FROM corpus
UNION ALL SELECT 'unique_settings', count(DISTINCT setting), 'Different settings among the configs that have an accepted world.' FROM corpus
UNION ALL
SELECT 'unique_theme_combinations', count(DISTINCT list_sort(themes)), 'Different pairs of themes among the configs that have an accepted world.'
FROM corpus
UNION ALL
SELECT 'unique_property_sets', count(DISTINCT list_sort(axes)), 'Different sets of axes among the configs that have an accepted world.'
FROM corpus
UNION ALL SELECT 'unique_titles', count(DISTINCT title), 'Different titles among the accepted worlds.' FROM corpus;
