-- A build that has its recipe and waits for a slot of its builder. Its state is 'building' all the same, since
-- an earlier release's builder looks for that.
ALTER TABLE builds ADD COLUMN is_queued boolean NOT NULL DEFAULT false;
CREATE INDEX ON builds (organization_id, id) WHERE state = 'building';

-- When the guest is next asked about a command that nobody reads. Null until it has been asked once.
ALTER TABLE sessions ADD COLUMN check_at timestamptz;
CREATE INDEX ON sessions (sandbox_id) WHERE state IN ('attaching', 'open') AND target IS NULL;
