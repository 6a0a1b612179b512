-- How much of the space of configs has been used.
SELECT 'possible_configs', getvariable('possible_configs'), 'The configs that the catalogue and the settings allow.'
UNION ALL
SELECT 'config_coverage', count(*) / getvariable('possible_configs'), 'Rows of `configs` over `possible_configs`.'
FROM configs;
