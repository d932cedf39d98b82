-- What a thread in `requests` was. It outlives its session, as its usage does.
CREATE TABLE threads (
    id TEXT PRIMARY KEY,
    name TEXT,
    folder TEXT NOT NULL
) STRICT;
INSERT INTO threads SELECT id, name, workspace FROM sessions;
CREATE INDEX requests_by_thread ON requests (thread, time);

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
