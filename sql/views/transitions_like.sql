-- transitions_like(state, change): every effect on a property, scored from 0 to 1 by how near it comes to moving it
-- from that value by that much. The score is the Gaussian that the overlap of their phasors estimates.
CREATE OR REPLACE MACRO transitions_like(state, change) AS TABLE
SELECT *, exp(-(((value_before - state) / 0.3) ** 2 + ((delta - change) / 0.1) ** 2) / 2) AS score
FROM transitions
WHERE property IS NOT NULL;
