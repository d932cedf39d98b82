-- The sessions whose records were written before this version. upgrade.rs rewrites each, and takes it off this list.
CREATE TABLE old_records (number INTEGER PRIMARY KEY) STRICT;
INSERT INTO old_records SELECT number FROM sessions;
