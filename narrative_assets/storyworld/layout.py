"""The keys of the editor's format: those that the model holds, and those without which the editor drops an element."""

EDITOR_VERSION = "0.1.9"
WILD = "wild"

_META = "creation_index creation_time modified_time"
_KEYS = {
    "world": (
        "storyworld_title about_text characters authored_properties spools encounters",
        "IFID storyworld_author meta_description language rating css_theme font_size debug_mode display_mode"
        " creation_time modified_time unique_id_seeds",
    ),
    "character": ("id name pronoun bnumber_properties", _META),
    "property": (
        "id property_name depth default_value",
        f"property_type attribution_target affected_characters {_META}",
    ),
    "spool": ("id spool_name starts_active", f"encounters {_META}"),
    "encounter": (
        "id title text_script acceptability_script desirability_script connected_spools options",
        f"earliest_turn latest_turn graph_position_x graph_position_y {_META}",
    ),
    "option": ("id text_script visibility_script performability_script reactions", ""),
    "reaction": ("id text_script desirability_script consequence_id after_effects", ""),
}

MODELLED = {kind: frozenset(modelled.split()) for kind, (modelled, _) in _KEYS.items()}
REQUIRED = {kind: frozenset(f"{modelled} {others}".split()) for kind, (modelled, others) in _KEYS.items()}

# Keys that authors put on the wrong element, expecting them to act.
MISPLACED = {
    "world": ("endings",),
    "encounter": ("reactions", "after_effects", "effects", "consequence_id", "choices"),
    "option": ("after_effects", "effects", "consequence_id", "acceptability_script"),
    "reaction": ("acceptability_script", "visibility_script", "effects"),
}

# Keys of an encounter in the layouts that the editor wrote before it had scripts.
OLD_KEYS = frozenset({"main_text", "prerequisites", "desiderata"})
