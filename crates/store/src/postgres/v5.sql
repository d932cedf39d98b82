-- A job that has not ended: 1 while it is queued, and 2 from then on. A queued one may wait for another session, by its id.
ALTER TABLE sessions ADD COLUMN job BIGINT;
ALTER TABLE sessions ADD COLUMN waits_for TEXT;
CREATE INDEX open_jobs ON sessions (job, number) WHERE job IS NOT NULL;
