-- What a thread in `requests` was. It outlives its session, as its usage does.
CREATE TABLE threads (
    id TEXT PRIMARY KEY,
    name TEXT,
    folder TEXT NOT NULL
);
INSERT INTO threads SELECT id, name, workspace FROM sessions;
CREATE INDEX requests_by_thread ON requests (thread, time);

CREATE TABLE token_limits (
    hash TEXT PRIMARY KEY REFERENCES tokens ON DELETE CASCADE,
    daily_cost DOUBLE PRECISION NOT NULL
);

-- The search terms of one message. They are made from `items` for a session that has none yet.
CREATE TABLE words (
    -- The session's number in the upper half, and the item's position in the lower.
    id BIGINT PRIMARY KEY,
    session BIGINT NOT NULL REFERENCES sessions ON DELETE CASCADE,
    terms TEXT NOT NULL
);
CREATE INDEX words_by_session ON words (session);
ALTER TABLE sessions ADD COLUMN has_words BIGINT NOT NULL DEFAULT 0;
CREATE INDEX sessions_without_words ON sessions (number) WHERE has_words = 0;

CREATE INDEX word_index ON words USING gin (array_to_tsvector(string_to_array(terms, ' '))) WITH (fastupdate = off);
