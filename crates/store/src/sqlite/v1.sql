-- A host that is running. Deleting its row ends its leases.
CREATE TABLE nodes (
    id TEXT PRIMARY KEY,
    name TEXT NOT NULL,
    home TEXT NOT NULL,
    renewed INTEGER NOT NULL,
    expires INTEGER NOT NULL
) STRICT;

CREATE TABLE sessions (
    number INTEGER PRIMARY KEY AUTOINCREMENT,
    id TEXT NOT NULL UNIQUE,
    -- In lower case.
    name TEXT NOT NULL UNIQUE,
    recency INTEGER NOT NULL,
    tentative INTEGER NOT NULL,
    workspace TEXT NOT NULL,
    -- The state folder in which the agent keeps its own record.
    home TEXT NOT NULL,
    record TEXT NOT NULL,
    agent_state TEXT NOT NULL,
    environment TEXT NOT NULL,
    -- The seq of the last event, and of the first that something still open depends on.
    head INTEGER NOT NULL,
    open_from INTEGER,
    -- The lease. Each claim raises the fence.
    holder TEXT REFERENCES nodes ON DELETE SET NULL,
    fence INTEGER NOT NULL DEFAULT 0
) STRICT;
CREATE INDEX sessions_by_recency ON sessions (recency, number);
CREATE INDEX sessions_by_workspace ON sessions (workspace);
CREATE INDEX sessions_by_holder ON sessions (holder);
CREATE INDEX unfinished_sessions ON sessions (number) WHERE open_from IS NOT NULL;

CREATE TABLE events (
    session INTEGER NOT NULL REFERENCES sessions ON DELETE CASCADE,
    seq INTEGER NOT NULL,
    time INTEGER NOT NULL,
    run TEXT,
    body TEXT NOT NULL,
    method TEXT,
    frame TEXT,
    native_thread TEXT,
    native_turn TEXT,
    PRIMARY KEY (session, seq)
) STRICT;

-- The rest is folded from the events, in the transaction that adds them.
CREATE TABLE turns (
    session INTEGER NOT NULL REFERENCES sessions ON DELETE CASCADE,
    id TEXT NOT NULL,
    position INTEGER NOT NULL,
    record TEXT NOT NULL,
    PRIMARY KEY (session, id)
) STRICT;

CREATE TABLE items (
    session INTEGER NOT NULL REFERENCES sessions ON DELETE CASCADE,
    position INTEGER NOT NULL,
    record TEXT NOT NULL,
    PRIMARY KEY (session, position)
) STRICT;

CREATE TABLE inputs (
    session INTEGER NOT NULL REFERENCES sessions ON DELETE CASCADE,
    key TEXT NOT NULL,
    run TEXT NOT NULL,
    PRIMARY KEY (session, key)
) STRICT;

CREATE TABLE tokens (
    hash TEXT PRIMARY KEY,
    kind TEXT NOT NULL,
    name TEXT NOT NULL,
    scope TEXT NOT NULL,
    created INTEGER NOT NULL,
    expires INTEGER
) STRICT;
CREATE UNIQUE INDEX named_tokens ON tokens (name) WHERE kind = 'named';

CREATE TABLE requests (
    id TEXT PRIMARY KEY,
    time INTEGER NOT NULL,
    model TEXT NOT NULL,
    thread TEXT,
    token TEXT,
    outcome TEXT NOT NULL,
    input INTEGER NOT NULL,
    cached INTEGER NOT NULL,
    output INTEGER NOT NULL,
    reasoning INTEGER NOT NULL,
    cost REAL,
    took INTEGER NOT NULL,
    first_token INTEGER,
    repairs TEXT NOT NULL,
    error TEXT
) STRICT;
CREATE INDEX requests_by_time ON requests (time);
