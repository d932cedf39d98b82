-- Byte order, so that the folders below one are a range of its index.
ALTER TABLE sessions ALTER COLUMN workspace TYPE TEXT COLLATE "C";

CREATE TABLE triggers (
    id TEXT PRIMARY KEY,
    -- It rises with each new one.
    number BIGINT NOT NULL UNIQUE,
    -- In lower case. Null once it is deleted.
    name TEXT UNIQUE,
    kind TEXT NOT NULL,
    status TEXT NOT NULL,
    home TEXT,
    -- Of an active schedule: its next firing, and when that was worked out.
    due BIGINT,
    planned BIGINT,
    record TEXT NOT NULL
);
CREATE INDEX triggers_by_due ON triggers (due);
CREATE INDEX triggers_by_planned ON triggers (planned);

-- What a trigger starts. It may be large, and seldom changes.
CREATE TABLE targets (
    trigger_id TEXT PRIMARY KEY REFERENCES triggers,
    record TEXT NOT NULL
);

CREATE TABLE executions (
    id TEXT PRIMARY KEY,
    trigger_id TEXT NOT NULL REFERENCES triggers,
    number BIGINT NOT NULL,
    status TEXT NOT NULL,
    is_open BIGINT NOT NULL,
    waits_for TEXT,
    -- The node that moves it on.
    holder TEXT REFERENCES nodes ON DELETE SET NULL,
    record TEXT NOT NULL,
    UNIQUE (trigger_id, number)
);
CREATE INDEX open_executions ON executions (trigger_id, number) WHERE is_open = 1;
CREATE INDEX executions_by_holder ON executions (holder);

-- An execution's payload or output, until it expires.
CREATE TABLE execution_texts (
    execution_id TEXT NOT NULL REFERENCES executions ON DELETE CASCADE,
    kind TEXT NOT NULL,
    expires BIGINT NOT NULL,
    data BYTEA NOT NULL,
    PRIMARY KEY (execution_id, kind)
);
CREATE INDEX execution_texts_by_expiry ON execution_texts (expires);

-- Each delivery and each time on a schedule that has fired, so that none does so twice.
CREATE TABLE firings (
    trigger_id TEXT NOT NULL REFERENCES triggers,
    key TEXT NOT NULL,
    execution_id TEXT NOT NULL,
    PRIMARY KEY (trigger_id, key)
);

-- The sessions whose cost counts for a trigger.
CREATE TABLE trigger_threads (
    thread TEXT NOT NULL,
    trigger_id TEXT NOT NULL REFERENCES triggers,
    added BIGINT NOT NULL,
    PRIMARY KEY (thread, trigger_id)
);

-- Saved manifests.
CREATE TABLE configs (
    id TEXT PRIMARY KEY,
    number BIGINT NOT NULL UNIQUE,
    -- In lower case.
    name TEXT NOT NULL UNIQUE,
    record TEXT NOT NULL
);

-- The number of a session's Group. groups.rs fills it in for the sessions that are there already.
ALTER TABLE sessions ADD COLUMN list_group BIGINT;
CREATE INDEX sessions_by_group ON sessions (list_group, tentative, recency, number);

-- Web Push: the host's one signing key, and the browsers. `token` is the hash of the one that subscribed.
CREATE TABLE push_key (
    id BIGINT PRIMARY KEY,
    key TEXT NOT NULL
);
CREATE TABLE subscriptions (
    endpoint TEXT PRIMARY KEY,
    token TEXT,
    record TEXT NOT NULL
);
