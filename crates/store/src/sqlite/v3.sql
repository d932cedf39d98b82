-- What the rows now in `requests` cost, by day and spender, so that a limit is checked without reading them.
-- `kind` is everyone, thread or token. Triggers keep it.
CREATE TABLE spending (
    kind TEXT NOT NULL,
    name TEXT NOT NULL,
    day INTEGER NOT NULL,
    cost REAL NOT NULL,
    PRIMARY KEY (kind, name, day)
) STRICT;
CREATE INDEX spending_by_day ON spending (day);

-- What `spending` must hold.
CREATE VIEW spending_in_requests AS
SELECT 'everyone' AS kind, '' AS name, time / 86400000 * 86400000 AS day, sum(cost) AS cost FROM requests WHERE cost > 0 GROUP BY 3
UNION ALL
SELECT 'thread', thread, time / 86400000 * 86400000, sum(cost) FROM requests WHERE cost > 0 AND thread IS NOT NULL GROUP BY 2, 3
UNION ALL
SELECT 'token', token, time / 86400000 * 86400000, sum(cost) FROM requests WHERE cost > 0 AND token IS NOT NULL GROUP BY 2, 3;
INSERT INTO spending SELECT * FROM spending_in_requests;

CREATE TRIGGER requests_added AFTER INSERT ON requests BEGIN
    INSERT INTO spending
    SELECT column1, column2, new.time / 86400000 * 86400000, new.cost
    FROM (VALUES ('everyone', ''), ('thread', new.thread), ('token', new.token)) WHERE column2 IS NOT NULL AND new.cost > 0
    ON CONFLICT (kind, name, day) DO UPDATE SET cost = cost + excluded.cost;
END;
CREATE TRIGGER requests_deleted AFTER DELETE ON requests BEGIN
    INSERT INTO spending
    SELECT column1, column2, old.time / 86400000 * 86400000, -old.cost
    FROM (VALUES ('everyone', ''), ('thread', old.thread), ('token', old.token)) WHERE column2 IS NOT NULL AND old.cost > 0
    ON CONFLICT (kind, name, day) DO UPDATE SET cost = cost + excluded.cost;
END;
CREATE TRIGGER requests_changed AFTER UPDATE ON requests BEGIN
    INSERT INTO spending
    SELECT column1, column2, old.time / 86400000 * 86400000, -old.cost
    FROM (VALUES ('everyone', ''), ('thread', old.thread), ('token', old.token)) WHERE column2 IS NOT NULL AND old.cost > 0
    ON CONFLICT (kind, name, day) DO UPDATE SET cost = cost + excluded.cost;
    INSERT INTO spending
    SELECT column1, column2, new.time / 86400000 * 86400000, new.cost
    FROM (VALUES ('everyone', ''), ('thread', new.thread), ('token', new.token)) WHERE column2 IS NOT NULL AND new.cost > 0
    ON CONFLICT (kind, name, day) DO UPDATE SET cost = cost + excluded.cost;
END;

-- A search has no tokens, and is still unpriced if it was answered at no known cost.
DROP VIEW recent_usage;
CREATE VIEW recent_usage AS
SELECT id, time, model, thread, token, CAST(1 AS INTEGER) AS requests, CAST(CASE WHEN outcome = 'failed' THEN 1 ELSE 0 END AS INTEGER) AS failed,
    input, cached, output, reasoning, cost,
    CAST(CASE WHEN (outcome = 'answered' OR first_token IS NOT NULL OR input > 0) AND cost IS NULL THEN 1 ELSE 0 END AS INTEGER) AS unpriced,
    CAST(CASE WHEN repairs LIKE '%"estimated the token counts"%' THEN 1 ELSE 0 END AS INTEGER) AS estimated
FROM requests;
