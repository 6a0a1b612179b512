-- One row per world and model that has reviewed it: the means over its plays, under the recipe that was used last.
-- A recipe whose requests all failed does not displace one that got answers.
CREATE OR REPLACE VIEW world_reviews AS
SELECT
    world_id,
    model,
    prompt_hash,
    recipe,
    count(*) AS plays,
    count(score) AS scored_plays,
    avg(score) AS review_score,
    avg(continuity) AS review_continuity,
    avg(choice_fit) AS review_choice_fit,
    avg(request_fit) AS review_request_fit,
    avg(prose) AS review_prose,
    avg(quotes_found) / 4 AS review_quotes_found
FROM reviews
GROUP BY world_id, model, prompt_hash, recipe
QUALIFY row_number() OVER (PARTITION BY world_id, model ORDER BY bool_or(status != 'failed') DESC, max(reviewed) DESC) = 1;
