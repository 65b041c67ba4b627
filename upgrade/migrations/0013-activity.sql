-- The activity record. src/schema/activity.sql writes and reads it.

CREATE TABLE activity (
    sandbox_id uuid NOT NULL REFERENCES sandboxes ON DELETE CASCADE,
    id uuid NOT NULL, -- Of the command or the operation, if it is about one, so that neither is stored twice.
    time timestamptz NOT NULL,
    kind text NOT NULL,
    action text NOT NULL,
    subject text, -- The command line, the cell's code or the path.
    outcome text NOT NULL,
    exit_code integer,
    ended_at timestamptz,
    key_id uuid, -- It has no foreign key, since the record outlives keys.
    key_name text,
    api text,
    call text,
    request_id text,
    details jsonb NOT NULL,
    writer text, -- While it is running: the node whose space-api has stored it.
    check_at timestamptz, -- While a command is running: when its guest is next asked about it.
    PRIMARY KEY (sandbox_id, id)
);
CREATE INDEX ON activity (sandbox_id, time, id);
-- For pruning. The planner would use an index on the bare column to order one sandbox's entries.
CREATE INDEX ON activity ((time AT TIME ZONE 'UTC'));
CREATE INDEX ON activity (sandbox_id) WHERE outcome = 'running';

-- How much of a day's allowance for one class of entries a sandbox or a key has used.
CREATE TABLE activity_charges (
    organization_id uuid NOT NULL,
    day date NOT NULL,
    class text NOT NULL,
    is_key boolean NOT NULL,
    payer uuid NOT NULL,
    bytes bigint NOT NULL,
    overdraft bigint NOT NULL, -- The bytes of bounded keys' entries that were stored past the allowance.
    PRIMARY KEY (organization_id, day, class, is_key, payer)
);
CREATE INDEX ON activity_charges (day) WHERE overdraft > 0;

-- Each space-api that has started and has not yet stopped cleanly.
CREATE TABLE activity_writers (
    writer text PRIMARY KEY, -- Its node's ID in a rack, and otherwise empty.
    written_at timestamptz NOT NULL
);

CREATE INDEX ON sandboxes (organization_id, id) WHERE state = 'deleted';
