-- A migration only adds: after a rollback, the older release must still read this database.
-- IDs are UUIDv7, so ordering by ID is ordering by creation.

CREATE FUNCTION uuid_time(id uuid) RETURNS timestamptz LANGUAGE sql IMMUTABLE
RETURN to_timestamp(('x' || left(replace(id::text, '-', ''), 12))::bit(48)::bigint / 1000.0);

CREATE TABLE organizations (
    id uuid PRIMARY KEY,
    name text NOT NULL UNIQUE,
    created_at timestamptz NOT NULL DEFAULT now()
);

CREATE TABLE api_keys (
    id uuid PRIMARY KEY,
    organization_id uuid NOT NULL REFERENCES organizations,
    name text NOT NULL,
    role text NOT NULL,
    prefix text NOT NULL,
    key_hash text NOT NULL UNIQUE, -- SHA-256 is enough: a key has 160 random bits.
    created_at timestamptz NOT NULL DEFAULT now()
);

CREATE TABLE idempotency_keys (
    organization_id uuid NOT NULL REFERENCES organizations,
    key_hash text NOT NULL, -- Of the method, the path template and the key.
    request_hash text NOT NULL,
    resource_id uuid NOT NULL, -- The operation or the session that the request made.
    created_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (organization_id, key_hash)
);
CREATE INDEX ON idempotency_keys (created_at);

CREATE TABLE nodes (
    id uuid PRIMARY KEY,
    lock_key integer GENERATED ALWAYS AS IDENTITY, -- Its worker holds this advisory lock while it lives.
    generation bigint NOT NULL DEFAULT 1,          -- Rises each time its worker starts.
    ready boolean NOT NULL DEFAULT false,
    driver text,
    driver_reason text,
    -- What it may promise, overcommit included.
    vcpu bigint NOT NULL,
    memory_mib bigint NOT NULL,
    disk_mib bigint NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now()
);

CREATE TABLE templates (
    name text PRIMARY KEY,
    aliases jsonb NOT NULL,
    description text,
    digest text NOT NULL,
    disk_mib bigint NOT NULL,
    default_user text NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now(),
    updated_at timestamptz NOT NULL DEFAULT now()
);

-- The row comes before the subvolume and goes after it, so a crash leaves nothing that has no row.
CREATE TABLE snapshots (
    id uuid PRIMARY KEY,
    node_id uuid NOT NULL REFERENCES nodes,
    sandbox_id uuid,   -- Null for a base snapshot.
    generation bigint, -- The generation of the sandbox that was saved.
    ready boolean NOT NULL DEFAULT false,
    template_digest text NOT NULL,
    vcpu bigint NOT NULL,
    memory_mib bigint NOT NULL,
    disk_mib bigint NOT NULL,
    driver text NOT NULL,
    kit text NOT NULL,
    cpu text NOT NULL,
    vmm_version text,
    agent_token text, -- The one that the saved agent knows.
    created_at timestamptz NOT NULL DEFAULT now(),
    used_at timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX ON snapshots (sandbox_id);

CREATE TABLE sandboxes (
    id uuid PRIMARY KEY,
    organization_id uuid NOT NULL REFERENCES organizations,
    node_id uuid NOT NULL REFERENCES nodes,
    generation bigint NOT NULL DEFAULT 0, -- Rises with each VM; a worker's writes name the one it knows.
    name text,
    metadata jsonb NOT NULL,
    env jsonb NOT NULL,
    template text NOT NULL,
    template_digest text NOT NULL,
    default_user text NOT NULL,
    network_policy jsonb,
    auto_lifecycle jsonb NOT NULL,

    requested jsonb NOT NULL,
    vcpu bigint NOT NULL,
    memory_mib bigint NOT NULL,
    disk_mib bigint NOT NULL,
    max_processes bigint NOT NULL,

    state text NOT NULL DEFAULT 'creating',
    state_reason text NOT NULL DEFAULT 'requested',
    state_message text NOT NULL DEFAULT '',
    state_operation_id uuid,

    driver text,
    kit text,
    snapshot_id uuid REFERENCES snapshots, -- What it is suspended in, or what its VM was restored from.
    agent_token text,

    accessed_at timestamptz NOT NULL DEFAULT now(),
    commanded_at timestamptz NOT NULL DEFAULT now(),
    guest_active_at timestamptz NOT NULL DEFAULT now(),
    idle_check_at timestamptz, -- No automatic action is due before this.

    created_at timestamptz NOT NULL GENERATED ALWAYS AS (uuid_time(id)) STORED,
    updated_at timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX ON sandboxes (organization_id, id) WHERE state <> 'deleted';
CREATE INDEX ON sandboxes (node_id) WHERE state <> 'deleted';
CREATE INDEX ON sandboxes (node_id, idle_check_at) WHERE idle_check_at IS NOT NULL;
CREATE INDEX ON sandboxes (snapshot_id) WHERE snapshot_id IS NOT NULL;

CREATE TABLE sandbox_transitions (
    sandbox_id uuid NOT NULL REFERENCES sandboxes ON DELETE CASCADE,
    sequence bigint GENERATED ALWAYS AS IDENTITY,
    from_state text,
    to_state text NOT NULL,
    reason text NOT NULL,
    message text NOT NULL,
    operation_id uuid,
    created_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    PRIMARY KEY (sandbox_id, sequence)
);

CREATE TABLE operations (
    id uuid PRIMARY KEY,
    position bigint GENERATED ALWAYS AS IDENTITY, -- Taken under the sandbox's row lock: the order of its queue.
    organization_id uuid NOT NULL REFERENCES organizations,
    sandbox_id uuid REFERENCES sandboxes ON DELETE CASCADE,
    verb text NOT NULL,
    reason text NOT NULL,
    input jsonb,
    state text NOT NULL DEFAULT 'queued',
    result_state text,
    error_code text,
    error_message text,
    created_at timestamptz NOT NULL DEFAULT now(),
    started_at timestamptz,
    completed_at timestamptz,
    updated_at timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX ON operations (sandbox_id);
CREATE INDEX ON operations (sandbox_id, position) WHERE completed_at IS NULL;

CREATE TABLE operation_events (
    operation_id uuid NOT NULL REFERENCES operations ON DELETE CASCADE,
    sequence bigint NOT NULL,
    position bigint GENERATED ALWAYS AS IDENTITY, -- Orders the events of different operations.
    event_type text NOT NULL,
    state text NOT NULL,
    created_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    PRIMARY KEY (operation_id, sequence)
);

CREATE TABLE sessions (
    id uuid PRIMARY KEY,
    sandbox_id uuid NOT NULL REFERENCES sandboxes ON DELETE CASCADE,
    kind text NOT NULL,
    state text NOT NULL DEFAULT 'pending',
    request jsonb, -- Dropped once the command has started, since its environment may hold secrets.
    token_hash text NOT NULL,
    token_expires_at timestamptz NOT NULL,
    attach_count integer NOT NULL DEFAULT 0,
    first_attached_at timestamptz,
    attached_until timestamptz, -- A lease, renewed while a stream is open.
    created_at timestamptz NOT NULL DEFAULT now(),
    updated_at timestamptz NOT NULL DEFAULT now(),
    expires_at timestamptz NOT NULL DEFAULT now() + interval '24 hours'
);
CREATE INDEX ON sessions (sandbox_id, id);
CREATE INDEX ON sessions (sandbox_id) WHERE state = 'pending';

-- Triggers keep the histories and send the notifications, so that no writer can forget to.

CREATE FUNCTION record_transition() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO sandbox_transitions (sandbox_id, from_state, to_state, reason, message, operation_id)
    VALUES (NEW.id, OLD.state, NEW.state, NEW.state_reason, NEW.state_message, NEW.state_operation_id);
    PERFORM pg_notify('sandbox_changed', NEW.id::text);
    RETURN NULL;
END $$;

CREATE TRIGGER created AFTER INSERT ON sandboxes FOR EACH ROW EXECUTE FUNCTION record_transition();
CREATE TRIGGER changed AFTER UPDATE OF state ON sandboxes FOR EACH ROW
    WHEN (OLD.state <> NEW.state) EXECUTE FUNCTION record_transition();

CREATE FUNCTION record_operation_event() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO operation_events (operation_id, sequence, event_type, state)
    SELECT NEW.id, coalesce(max(sequence), 0) + 1, 'operation.' || CASE
            WHEN TG_OP = 'INSERT' THEN 'created'
            WHEN NEW.state = 'queued' THEN 'requeued'
            WHEN NEW.state = 'running' THEN 'claimed'
            WHEN NEW.state = 'succeeded' THEN 'completed'
            ELSE NEW.state
        END, NEW.state
    FROM operation_events WHERE operation_id = NEW.id;

    PERFORM pg_notify('sandbox_changed', NEW.sandbox_id::text);
    IF TG_OP = 'INSERT' THEN
        PERFORM pg_notify('operation_queued', NEW.sandbox_id::text);
    END IF;
    RETURN NULL;
END $$;

CREATE TRIGGER created AFTER INSERT ON operations FOR EACH ROW EXECUTE FUNCTION record_operation_event();
CREATE TRIGGER changed AFTER UPDATE OF state ON operations FOR EACH ROW
    WHEN (OLD.state <> NEW.state) EXECUTE FUNCTION record_operation_event();

-- Derived, never counted up and down, so it cannot drift. A queued wake holds its room from when it is accepted.
CREATE VIEW sandbox_usage AS
SELECT id, node_id, vcpu, memory_mib, disk_mib,
       state NOT IN ('suspended', 'stopped') OR EXISTS (
           SELECT FROM operations
           WHERE sandbox_id = sandboxes.id AND completed_at IS NULL AND verb IN ('wake', 'restore', 'start')
       ) AS resident
FROM sandboxes WHERE state <> 'deleted' AND state <> 'failed';

CREATE VIEW node_status AS
SELECT nodes.*, used.*, EXISTS (
           SELECT FROM pg_locks WHERE locktype = 'advisory' AND classid = 1 AND objid = lock_key AND granted
       ) AS alive
FROM nodes, LATERAL (
    SELECT coalesce(sum(vcpu) FILTER (WHERE resident), 0)::bigint AS used_vcpu,
           coalesce(sum(memory_mib) FILTER (WHERE resident), 0)::bigint AS used_memory_mib,
           coalesce(sum(disk_mib), 0)::bigint AS used_disk_mib
    FROM sandbox_usage WHERE node_id = nodes.id
) AS used;

-- space-api says what is wanted, and only space-worker says what is. The worker sees no key.
GRANT SELECT, INSERT, UPDATE, DELETE ON organizations, api_keys, idempotency_keys TO "space-api";
GRANT SELECT, INSERT, UPDATE ON operations, sessions TO "space-api";
GRANT SELECT, INSERT, UPDATE (auto_lifecycle, accessed_at, commanded_at, idle_check_at, updated_at)
    ON sandboxes TO "space-api";
GRANT SELECT, UPDATE (created_at) ON nodes TO "space-api"; -- Locking a row takes the right to update one column.
GRANT SELECT ON templates TO "space-api";
GRANT SELECT (id, sandbox_id, ready, template_digest, vcpu, memory_mib) ON snapshots TO "space-api";

GRANT SELECT, INSERT, UPDATE, DELETE ON nodes, templates, snapshots, sandboxes, operations, sessions
    TO "space-worker";
GRANT SELECT (created_at), DELETE ON idempotency_keys TO "space-worker";

GRANT SELECT, INSERT ON sandbox_transitions, operation_events TO "space-api", "space-worker";
GRANT SELECT ON sandbox_usage, node_status TO "space-api", "space-worker";
