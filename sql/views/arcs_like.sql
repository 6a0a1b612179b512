-- arcs_like(points): every arc, against the path through two or more values spread evenly over story time.
-- `score` is 1 less half their root-mean-square distance. `shape_score` is their correlation, whatever their level
-- and size, but damped for an arc that hardly moves.
CREATE OR REPLACE MACRO arcs_like(points) AS TABLE
WITH places AS (
    SELECT n, points::DOUBLE[] AS knots, n * (len(knots) - 1) / 16 AS x, least(floor(x), len(knots) - 2)::BIGINT AS i
    FROM range(17) AS ticks(n)
), path AS (
    SELECT n, knots[i + 1] + (knots[i + 2] - knots[i + 1]) * (x - i) AS y FROM places
), waves AS (
    SELECT k, avg(y * cos(pi() * k * (n + 0.5) / 17)) * sqrt(2) AS amplitude FROM path, range(1, 8) AS low(k) GROUP BY k
), wanted AS (
    SELECT avg(y) AS level, stddev_pop(y) AS size, (SELECT list(amplitude ORDER BY k) FROM waves) AS amplitudes FROM path
), compared AS (
    SELECT *, list_dot_product(coefficients[2:]::DOUBLE[], amplitudes) AS covariance FROM arc_spectra, wanted
)
SELECT
    batch, world_id, "character", property, perceived,
    1 - sqrt(greatest((coefficients[1] - level) ** 2 + spread ** 2 + size ** 2 - 2 * covariance, 0)) / 2 AS score,
    covariance / (nullif(size, 0) * sqrt(spread ** 2 + 0.02 ** 2)) AS shape_score
FROM compared;
