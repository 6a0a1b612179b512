"""The planner's own words for every passage of a plan."""

from narrative_assets.generation.procedural.plan import Plan, option_key, result_key, telling_keys


def word(plan: Plan) -> dict[str, str]:
    """Give each passage by its key, with `title`, `about` and a `SCENE.title` for each scene."""
    texts = {"title": plan.title, "about": plan.about}
    for node in plan.nodes:
        texts[f"{node.id}.title"] = node.title
        texts.update((key, telling.text) for key, telling in telling_keys(node.id, node.tellings))
        for n, option in enumerate(node.options):
            texts[option_key(node, n)] = option.text
            for m, result in enumerate(option.results):
                texts.update((key, each.text) for key, each in telling_keys(result_key(node, n, m), result.tellings))
    return texts
