-- arcs_like(points): every arc, against the path through two or more values spread evenly over story time.
-- `score` is 1 less half their root-mean-square distance. `shape_score` is their correlation, whatever their level
-- and size, but damped for an arc that hardly moves. Both are estimated from the low Fourier coefficients.
CREATE OR REPLACE MACRO arcs_like(points) AS TABLE
WITH places AS (
    SELECT n, points::DOUBLE[] AS knots, n * (len(knots) - 1) / 16 AS x, least(floor(x), len(knots) - 2)::BIGINT AS i
    FROM range(17) AS ticks(n)
), path AS (
    SELECT n, knots[i + 1] + (knots[i + 2] - knots[i + 1]) * (x - i) AS y FROM places
), waves AS (
    SELECT k, avg(y * cos(pi() * k * (n + 0.5) / 17)) * sqrt(2) AS amplitude FROM path, range(1, 8) AS low(k) GROUP BY k
), wanted AS (
    SELECT *, sqrt(greatest(size ** 2 - energy, 0)) AS rest
    FROM (SELECT avg(y) AS level, stddev_pop(y) AS size FROM path),
        (SELECT list(amplitude ORDER BY k) AS amplitudes, sum(amplitude ** 2) AS energy FROM waves)
), stored AS (
    SELECT *, coefficients[1] AS mean, coefficients[2:]::DOUBLE[] AS low FROM arc_spectra
)
SELECT
    batch, world_id, "character", property, perceived,
    1 - sqrt((mean - level) ** 2 + list_distance(low, amplitudes) ** 2 + (residual - rest) ** 2) / 2 AS score,
    list_dot_product(low, amplitudes)
        / (nullif(size, 0) * sqrt(list_dot_product(low, low) + residual ** 2 + 0.02 ** 2)) AS shape_score
FROM stored, wanted;
