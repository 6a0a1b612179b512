-- scene_of(encounter): the scene that an encounter tells. A draft's variants of a scene compile to ID, ID~2, ID~3 and so on.
CREATE OR REPLACE MACRO scene_of(encounter) AS regexp_replace(encounter, '(.)~\d+$', '\1');
