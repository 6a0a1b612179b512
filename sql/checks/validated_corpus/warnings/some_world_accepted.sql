-- Warning: the batch has worlds, but none is accepted.
SELECT count(*) AS rejected FROM worlds HAVING NOT bool_or(accepted);
