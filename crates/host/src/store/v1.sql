CREATE TABLE sessions (
    number INTEGER PRIMARY KEY AUTOINCREMENT,
    id TEXT NOT NULL UNIQUE,
    name TEXT NOT NULL UNIQUE COLLATE NOCASE,
    recency INTEGER NOT NULL,
    record TEXT NOT NULL,
    agent_state TEXT NOT NULL,
    environment TEXT NOT NULL,
    -- The seq of the last event, and of the first that something still open depends on.
    head INTEGER NOT NULL,
    open_from INTEGER
) STRICT;
CREATE INDEX sessions_by_recency ON sessions (recency, number);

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
