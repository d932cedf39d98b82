-- What a thread in `requests` was. It outlives its session, as its usage does.
CREATE TABLE threads (
    id TEXT PRIMARY KEY,
    name TEXT,
    folder TEXT NOT NULL
) STRICT;
INSERT INTO threads SELECT id, name, workspace FROM sessions;
CREATE INDEX requests_by_thread ON requests (thread, time);
ALTER TABLE requests ADD COLUMN status INTEGER;

CREATE TABLE token_limits (
    hash TEXT PRIMARY KEY REFERENCES tokens ON DELETE CASCADE,
    daily_cost REAL NOT NULL
) STRICT;

-- The search terms of one message. They are made from `items` for a session that has none yet.
CREATE TABLE words (
    -- The session's number in the upper half, and the item's position in the lower.
    id INTEGER PRIMARY KEY,
    session INTEGER NOT NULL REFERENCES sessions ON DELETE CASCADE,
    terms TEXT NOT NULL
) STRICT;
CREATE INDEX words_by_session ON words (session);
ALTER TABLE sessions ADD COLUMN has_words INTEGER NOT NULL DEFAULT 0;
CREATE INDEX sessions_without_words ON sessions (number) WHERE has_words = 0;

CREATE VIRTUAL TABLE word_index USING fts5 (terms, content = words, content_rowid = id, tokenize = ascii, detail = none, columnsize = 0);
INSERT INTO word_index (word_index, rank) VALUES ('secure-delete', 1);
CREATE TRIGGER words_added AFTER INSERT ON words BEGIN
    INSERT INTO word_index (rowid, terms) VALUES (new.id, new.terms);
END;
CREATE TRIGGER words_deleted AFTER DELETE ON words BEGIN
    INSERT INTO word_index (word_index, rowid, terms) VALUES ('delete', old.id, old.terms);
END;

-- The events up to `sessions.packed`, compressed. They are no longer in `events`.
CREATE TABLE packs (
    session INTEGER NOT NULL REFERENCES sessions ON DELETE CASCADE,
    last_seq INTEGER NOT NULL,
    data BLOB NOT NULL,
    PRIMARY KEY (session, last_seq)
) STRICT;
ALTER TABLE sessions ADD COLUMN packed INTEGER NOT NULL DEFAULT 0;
CREATE INDEX sessions_to_pack ON sessions (number) WHERE packed < head;
CREATE INDEX unlisted_sessions ON sessions (tentative) WHERE tentative > 0;
CREATE INDEX turns_by_position ON turns (session, position);

-- The texts that are too long for a row of `events` or `items`, compressed.
CREATE TABLE pieces (
    session INTEGER NOT NULL REFERENCES sessions ON DELETE CASCADE,
    id INTEGER NOT NULL,
    data BLOB NOT NULL,
    PRIMARY KEY (session, id)
) STRICT;
ALTER TABLE sessions ADD COLUMN last_piece INTEGER NOT NULL DEFAULT 0;

-- Old rows of `requests`, summed by day. An empty thread or token stands for none.
CREATE TABLE request_sums (
    time INTEGER NOT NULL,
    model TEXT NOT NULL,
    thread TEXT NOT NULL,
    token TEXT NOT NULL,
    requests INTEGER NOT NULL,
    failed INTEGER NOT NULL,
    input INTEGER NOT NULL,
    cached INTEGER NOT NULL,
    output INTEGER NOT NULL,
    reasoning INTEGER NOT NULL,
    cost REAL,
    unpriced INTEGER NOT NULL,
    estimated INTEGER NOT NULL,
    PRIMARY KEY (time, model, thread, token)
) STRICT;
CREATE INDEX request_sums_by_thread ON request_sums (thread);

-- Each request as a sum of one.
CREATE VIEW recent_usage AS
SELECT id, time, model, thread, token, CAST(1 AS INTEGER) AS requests, CAST(CASE WHEN outcome = 'failed' THEN 1 ELSE 0 END AS INTEGER) AS failed,
    input, cached, output, reasoning, cost,
    CAST(CASE WHEN (first_token IS NOT NULL OR input > 0) AND cost IS NULL THEN 1 ELSE 0 END AS INTEGER) AS unpriced,
    CAST(CASE WHEN repairs LIKE '%"estimated the token counts"%' THEN 1 ELSE 0 END AS INTEGER) AS estimated
FROM requests;

CREATE VIEW all_usage AS
SELECT time, model, thread, token, requests, failed, input, cached, output, reasoning, cost, unpriced, estimated FROM recent_usage
UNION ALL
SELECT time, model, thread, token, requests, failed, input, cached, output, reasoning, cost, unpriced, estimated FROM request_sums;
