-- Warning: some config has no attempt. That is so for a while when another run is topping the batch up.
SELECT config_id FROM configs ANTI JOIN generations USING (config_id);
