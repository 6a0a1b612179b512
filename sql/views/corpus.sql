-- The accepted worlds, each with what its config asked for.
CREATE OR REPLACE VIEW corpus AS
SELECT worlds.*, configs.setting, configs.themes, configs.axes, configs.structure, configs.tone
FROM worlds
LEFT JOIN configs USING (batch, config_id)
WHERE worlds.accepted;
