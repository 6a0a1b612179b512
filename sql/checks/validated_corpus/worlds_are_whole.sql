-- Each world has one row, a reason if it is rejected, and a document if it is playable.
SELECT world_id FROM worlds
QUALIFY count(*) OVER (PARTITION BY world_id) > 1
    OR accepted = (rejection IS NOT NULL)
    OR playable <> (world_id IN (SELECT world_id FROM documents));
