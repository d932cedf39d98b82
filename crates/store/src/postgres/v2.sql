-- What a thread in `requests` was. It outlives its session, as its usage does.
CREATE TABLE threads (
    id TEXT PRIMARY KEY,
    name TEXT,
    folder TEXT NOT NULL
);
INSERT INTO threads SELECT id, name, workspace FROM sessions;
CREATE INDEX requests_by_thread ON requests (thread, time);
ALTER TABLE requests ADD COLUMN status BIGINT;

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

-- The events up to `sessions.packed`, compressed. They are no longer in `events`.
CREATE TABLE packs (
    session BIGINT NOT NULL REFERENCES sessions ON DELETE CASCADE,
    last_seq BIGINT NOT NULL,
    data BYTEA NOT NULL,
    PRIMARY KEY (session, last_seq)
);
ALTER TABLE sessions ADD COLUMN packed BIGINT NOT NULL DEFAULT 0;
CREATE INDEX sessions_to_pack ON sessions (number) WHERE packed < head;
CREATE INDEX unlisted_sessions ON sessions (tentative) WHERE tentative > 0;
CREATE INDEX turns_by_position ON turns (session, position);
CREATE INDEX sessions_by_id_start ON sessions (id COLLATE "C");

-- The texts that are too long for a row of `events` or `items`, compressed.
CREATE TABLE pieces (
    session BIGINT NOT NULL REFERENCES sessions ON DELETE CASCADE,
    id BIGINT NOT NULL,
    data BYTEA NOT NULL,
    PRIMARY KEY (session, id)
);
ALTER TABLE sessions ADD COLUMN last_piece BIGINT NOT NULL DEFAULT 0;

-- Old rows of `requests`, summed by day. An empty thread or token stands for none.
CREATE TABLE request_sums (
    time BIGINT NOT NULL,
    model TEXT NOT NULL,
    thread TEXT NOT NULL,
    token TEXT NOT NULL,
    requests BIGINT NOT NULL,
    failed BIGINT NOT NULL,
    input BIGINT NOT NULL,
    cached BIGINT NOT NULL,
    output BIGINT NOT NULL,
    reasoning BIGINT NOT NULL,
    cost DOUBLE PRECISION,
    unpriced BIGINT NOT NULL,
    estimated BIGINT NOT NULL,
    PRIMARY KEY (time, model, thread, token)
);
CREATE INDEX request_sums_by_thread ON request_sums (thread);

-- Each request as a sum of one.
CREATE VIEW recent_usage AS
SELECT id, time, model, thread, token, CAST(1 AS BIGINT) AS requests, CAST(CASE WHEN outcome = 'failed' THEN 1 ELSE 0 END AS BIGINT) AS failed,
    input, cached, output, reasoning, cost,
    CAST(CASE WHEN (first_token IS NOT NULL OR input > 0) AND cost IS NULL THEN 1 ELSE 0 END AS BIGINT) AS unpriced,
    CAST(CASE WHEN repairs LIKE '%"estimated the token counts"%' THEN 1 ELSE 0 END AS BIGINT) AS estimated
FROM requests;

CREATE VIEW all_usage AS
SELECT time, model, thread, token, requests, failed, input, cached, output, reasoning, cost, unpriced, estimated FROM recent_usage
UNION ALL
SELECT time, model, thread, token, requests, failed, input, cached, output, reasoning, cost, unpriced, estimated FROM request_sums;
