-- No row may come between the first sums and the triggers.
LOCK TABLE requests IN SHARE ROW EXCLUSIVE MODE;

-- What the rows now in `requests` cost, by day and spender, so that a limit is checked without reading them.
-- `kind` is everyone, thread or token. Triggers keep it.
CREATE TABLE spending (
    kind TEXT NOT NULL,
    name TEXT NOT NULL,
    day BIGINT NOT NULL,
    cost DOUBLE PRECISION NOT NULL,
    PRIMARY KEY (kind, name, day)
);
CREATE INDEX spending_by_day ON spending (day);

-- What `spending` must hold.
CREATE VIEW spending_in_requests AS
SELECT 'everyone' AS kind, '' AS name, time / 86400000 * 86400000 AS day, sum(cost) AS cost FROM requests WHERE cost > 0 GROUP BY 3
UNION ALL
SELECT 'thread', thread, time / 86400000 * 86400000, sum(cost) FROM requests WHERE cost > 0 AND thread IS NOT NULL GROUP BY 2, 3
UNION ALL
SELECT 'token', token, time / 86400000 * 86400000, sum(cost) FROM requests WHERE cost > 0 AND token IS NOT NULL GROUP BY 2, 3;
INSERT INTO spending SELECT * FROM spending_in_requests;

-- Its argument is 1 or -1. The sums are taken in one order, so that writers wait for each other and do not deadlock.
CREATE FUNCTION count_spending() RETURNS trigger LANGUAGE plpgsql SET search_path = crossdex AS $$
BEGIN
    INSERT INTO spending
    SELECT kind, name, time / 86400000 * 86400000, CAST(TG_ARGV[0] AS INTEGER) * sum(cost)
    FROM changed, LATERAL (VALUES ('everyone', ''), ('thread', thread), ('token', token)) AS spender (kind, name)
    WHERE name IS NOT NULL AND cost > 0 GROUP BY 1, 2, 3 ORDER BY 1, 2, 3
    ON CONFLICT (kind, name, day) DO UPDATE SET cost = spending.cost + excluded.cost;
    RETURN NULL;
END $$;
CREATE TRIGGER requests_added AFTER INSERT ON requests REFERENCING NEW TABLE AS changed EXECUTE FUNCTION count_spending('1');
CREATE TRIGGER requests_deleted AFTER DELETE ON requests REFERENCING OLD TABLE AS changed EXECUTE FUNCTION count_spending('-1');
CREATE TRIGGER requests_changed_from AFTER UPDATE ON requests REFERENCING OLD TABLE AS changed EXECUTE FUNCTION count_spending('-1');
CREATE TRIGGER requests_changed_to AFTER UPDATE ON requests REFERENCING NEW TABLE AS changed EXECUTE FUNCTION count_spending('1');

-- A search has no tokens, and is still unpriced if it was answered at no known cost.
CREATE OR REPLACE VIEW recent_usage AS
SELECT id, time, model, thread, token, CAST(1 AS BIGINT) AS requests, CAST(CASE WHEN outcome = 'failed' THEN 1 ELSE 0 END AS BIGINT) AS failed,
    input, cached, output, reasoning, cost,
    CAST(CASE WHEN (outcome = 'answered' OR first_token IS NOT NULL OR input > 0) AND cost IS NULL THEN 1 ELSE 0 END AS BIGINT) AS unpriced,
    CAST(CASE WHEN repairs LIKE '%"estimated the token counts"%' THEN 1 ELSE 0 END AS BIGINT) AS estimated
FROM requests;
