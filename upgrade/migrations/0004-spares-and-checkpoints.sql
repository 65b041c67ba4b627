-- Admission reads what is in memory and one counter, however many sandboxes are stored.

CREATE INDEX ON sandboxes (node_id) WHERE state NOT IN ('suspended', 'stopped', 'deleted', 'failed');

-- A queued wake holds its room from when it is accepted. OFFSET 0 keeps the plan from starting at the sandboxes.
CREATE VIEW resident_sandboxes AS
SELECT id, node_id, vcpu, memory_mib FROM sandboxes WHERE state NOT IN ('suspended', 'stopped', 'deleted', 'failed')
UNION ALL
SELECT id, node_id, vcpu, memory_mib FROM (
    SELECT DISTINCT sandbox_id FROM operations
    WHERE completed_at IS NULL AND verb IN ('wake', 'restore', 'start', 'rollback_and_wake')
) AS waking, LATERAL (SELECT * FROM sandboxes WHERE id = sandbox_id OFFSET 0) AS stored
WHERE state IN ('suspended', 'stopped');

CREATE FUNCTION promised_disk(state text, disk_mib bigint) RETURNS bigint LANGUAGE sql IMMUTABLE
RETURN CASE WHEN state IN ('deleted', 'failed') THEN 0 ELSE disk_mib END;

-- Only the trigger writes it, in the transaction of the change that it counts, so it cannot drift.
CREATE TABLE promised_disks (
    node_id uuid PRIMARY KEY,
    mib bigint NOT NULL
);
INSERT INTO promised_disks SELECT node_id, sum(promised_disk(state, disk_mib)) FROM sandboxes GROUP BY node_id;

CREATE FUNCTION count_promised_disk() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER SET search_path = public, pg_temp AS $$
BEGIN
    IF promised_disk(OLD.state, OLD.disk_mib) > 0 THEN
        UPDATE promised_disks SET mib = mib - OLD.disk_mib WHERE node_id = OLD.node_id;
    END IF;
    IF promised_disk(NEW.state, NEW.disk_mib) > 0 THEN
        INSERT INTO promised_disks VALUES (NEW.node_id, NEW.disk_mib)
        ON CONFLICT (node_id) DO UPDATE SET mib = promised_disks.mib + excluded.mib;
    END IF;
    RETURN NULL;
END $$;

CREATE TRIGGER counted AFTER INSERT OR DELETE ON sandboxes FOR EACH ROW EXECUTE FUNCTION count_promised_disk();
CREATE TRIGGER recounted AFTER UPDATE OF state, disk_mib, node_id ON sandboxes FOR EACH ROW
    WHEN (promised_disk(OLD.state, OLD.disk_mib) <> promised_disk(NEW.state, NEW.disk_mib) OR OLD.node_id <> NEW.node_id)
    EXECUTE FUNCTION count_promised_disk();

-- Locks the node, and gives its capacity and what it has promised to all but one sandbox or volume. Two statements,
-- so that the second sees what the lock's last holder committed.
CREATE FUNCTION lock_capacity(node uuid, but uuid, OUT capacity jsonb, OUT used jsonb) LANGUAGE plpgsql AS $$
BEGIN
    SELECT jsonb_build_object('vcpu', vcpu, 'memory_mib', memory_mib, 'disk_mib', disk_mib) INTO capacity
    FROM nodes WHERE id = node FOR NO KEY UPDATE;

    SELECT jsonb_build_object('vcpu', sum(vcpu), 'memory_mib', sum(memory_mib), 'disk_mib',
        coalesce((SELECT mib FROM promised_disks WHERE node_id = node), 0)
        - coalesce((SELECT promised_disk(state, disk_mib) FROM sandboxes WHERE id = but), 0)
        + (SELECT coalesce(sum(size_mib), 0) FROM volumes WHERE node_id = node AND id <> but AND deleted_at IS NULL)
    ) INTO used FROM resident_sandboxes WHERE node_id = node AND id <> but;
END $$;

CREATE FUNCTION announce() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pg_notify(TG_ARGV[0], '');
    RETURN NULL;
END $$;

CREATE TRIGGER freed AFTER UPDATE OF state ON sandboxes FOR EACH ROW
    WHEN (OLD.state <> NEW.state AND NEW.state IN ('suspended', 'stopped', 'deleted', 'failed'))
    EXECUTE FUNCTION announce('capacity_freed');
CREATE TRIGGER freed AFTER UPDATE OF deleted_at ON volumes EXECUTE FUNCTION announce('capacity_freed');
CREATE TRIGGER freed AFTER UPDATE ON nodes EXECUTE FUNCTION announce('capacity_freed');

GRANT SELECT ON resident_sandboxes, promised_disks TO "space-api", "space-worker", "space-builder";

-- Spares: VMs that no tenant has had. A create takes one, and its ID with it, so an ID can be older than its sandbox.

ALTER TABLE sandboxes ALTER COLUMN created_at DROP EXPRESSION;
ALTER TABLE sandboxes ALTER COLUMN created_at SET DEFAULT now();
CREATE INDEX ON sandboxes (organization_id, created_at, id) WHERE state <> 'deleted';

-- For a cursor, which may outlive its sandbox's row.
CREATE FUNCTION sandbox_created_at(sandbox uuid) RETURNS timestamptz LANGUAGE sql STABLE
RETURN coalesce((SELECT created_at FROM sandboxes WHERE id = sandbox), uuid_time(sandbox));

-- The row comes before the machine. It goes after it, or when a create takes it.
CREATE TABLE spares (
    id uuid PRIMARY KEY,
    node_id uuid NOT NULL REFERENCES nodes,
    pool text,
    stage text NOT NULL DEFAULT 'starting', -- Then prestarted, restored or active; retired at the end.
    snapshot_id uuid NOT NULL,              -- Not a foreign key, which would hold up an older release.
    template_digest text NOT NULL,
    vcpu bigint NOT NULL,
    memory_mib bigint NOT NULL,
    disk_mib bigint NOT NULL,
    driver text NOT NULL,
    kit text NOT NULL,
    agent_token text
);

-- An active spare is all that a create with no wishes of its own would make, so that create ends as it is accepted.
CREATE FUNCTION finish_warm_create(sandbox uuid, operation uuid) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = public, pg_temp AS $$
BEGIN
    UPDATE operations SET state = 'running', started_at = now() WHERE id = operation;
    UPDATE sandboxes SET state = 'running', idle_check_at = now() + interval '1 second'
    WHERE id = sandbox AND state = 'creating';
    UPDATE operations SET state = 'succeeded', result_state = 'running', input = NULL, completed_at = clock_timestamp()
    WHERE id = operation;
END $$;
REVOKE EXECUTE ON FUNCTION finish_warm_create FROM PUBLIC;
GRANT EXECUTE ON FUNCTION finish_warm_create TO "space-api";

-- A name alone means "latest" in one API and "default" in the other, so each stands in for the other.
CREATE FUNCTION find_release(organization uuid, reference text) RETURNS SETOF releases LANGUAGE sql STABLE AS $$
    SELECT releases.* FROM releases, (
        SELECT split_part(split_part(reference, '@', 1), ':', 1), nullif(split_part(split_part(reference, '@', 1), ':', 2), ''),
            nullif(split_part(reference, '@sha256:', 2), '')
    ) AS wanted (name, tag, digest)
    WHERE (organization_id IS NULL OR organization_id = organization)
        AND (releases.name = wanted.name OR aliases ? wanted.name OR replace(template_id::text, '-', '') = wanted.name)
        AND CASE WHEN wanted.digest IS NOT NULL THEN starts_with(releases.digest, wanted.digest)
            ELSE tags ? wanted.tag OR build_id::text = wanted.tag
                OR (coalesce(wanted.tag, 'latest') IN ('latest', 'default') AND tags ?| '{latest,default}') END
    ORDER BY rank, tags ? wanted.tag DESC, (
        SELECT max(created_at) FROM template_tags
        WHERE template_tags.build_id = releases.build_id AND template_tags.tag IN ('latest', 'default')
    ) DESC LIMIT 1
$$;

CREATE TABLE warm_pools (
    name text PRIMARY KEY,
    organization_id uuid REFERENCES organizations, -- Whose templates it may name, beside the shared ones.
    template text NOT NULL,
    resources jsonb NOT NULL DEFAULT '{}',
    size bigint NOT NULL,
    problem text -- Why its last VM could not be made.
);
INSERT INTO warm_pools (name, template, size) VALUES ('seed', 'seed', 2);

CREATE VIEW warm_pool_releases AS
SELECT warm_pools.*, digest, manifest FROM warm_pools LEFT JOIN LATERAL (
    SELECT digest, manifest FROM find_release(warm_pools.organization_id, template)
) AS found ON true;

CREATE TRIGGER changed AFTER INSERT OR DELETE OR UPDATE OF size ON warm_pools EXECUTE FUNCTION announce('pools_changed');
CREATE TRIGGER changed AFTER INSERT OR DELETE OR UPDATE ON template_tags EXECUTE FUNCTION announce('pools_changed');

GRANT SELECT, DELETE, UPDATE (pool) ON spares TO "space-api";
GRANT SELECT, INSERT, UPDATE, DELETE ON warm_pools TO "space-api";
GRANT SELECT, INSERT, UPDATE, DELETE ON spares TO "space-worker";
GRANT SELECT, UPDATE (problem) ON warm_pools TO "space-worker";
GRANT SELECT ON releases, template_tags TO "space-worker";
GRANT SELECT ON warm_pool_releases TO "space-api", "space-worker";

-- Batches and forks.

ALTER TABLE operations
    -- Shared by those of one request. If it is a fork's ID, they wait for that fork.
    ADD COLUMN group_id uuid,
    -- Where the worker's time went: microseconds by stage.
    ADD COLUMN stages jsonb;
CREATE INDEX ON operations (group_id) WHERE group_id IS NOT NULL;

CREATE FUNCTION release_children() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pg_notify('operation_queued', sandbox_id::text) FROM operations WHERE group_id = NEW.id;
    RETURN NULL;
END $$;

CREATE TRIGGER forked AFTER UPDATE OF completed_at ON operations FOR EACH ROW
    WHEN (NEW.verb = 'fork') EXECUTE FUNCTION release_children();

-- Checkpoints.

ALTER TABLE sandboxes
    ADD COLUMN checkpoint_policy jsonb, -- interval_seconds, keep and type.
    ADD COLUMN checkpoint_at timestamptz;

CREATE TABLE checkpoints (
    id uuid PRIMARY KEY, -- Also its capture's, and that of the operation that makes it.
    sandbox_id uuid NOT NULL REFERENCES sandboxes ON DELETE CASCADE,
    name text,
    type text NOT NULL,  -- full or disk.
    is_periodic boolean NOT NULL,
    state text NOT NULL DEFAULT 'creating',
    shape jsonb,
    failure_reason text,
    created_at timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX ON checkpoints (sandbox_id, id);

-- Of those that failed only the last is kept, and of the periodic ones as many as the policy says.
CREATE FUNCTION settle_checkpoint() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER SET search_path = public, pg_temp AS $$
BEGIN
    DELETE FROM checkpoints WHERE sandbox_id = NEW.sandbox_id AND state = 'failed';
    UPDATE checkpoints SET state = CASE NEW.state WHEN 'succeeded' THEN 'ready' ELSE 'failed' END,
        failure_reason = NEW.error_message,
        shape = (SELECT jsonb_build_object('vcpu', vcpu, 'memory_mib', memory_mib, 'disk_mib', disk_mib)
            FROM snapshots WHERE snapshots.id = NEW.id)
    WHERE id = NEW.id;
    DELETE FROM checkpoints WHERE id IN (
        SELECT id FROM checkpoints WHERE sandbox_id = NEW.sandbox_id AND is_periodic AND state = 'ready' ORDER BY id DESC
        OFFSET coalesce((SELECT (checkpoint_policy->>'keep')::integer FROM sandboxes WHERE id = NEW.sandbox_id), 2147483647));
    RETURN NULL;
END $$;

CREATE TRIGGER checkpointed AFTER UPDATE OF completed_at ON operations FOR EACH ROW
    WHEN (NEW.verb = 'checkpoint') EXECUTE FUNCTION settle_checkpoint();

CREATE FUNCTION drop_checkpoints() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM checkpoints WHERE sandbox_id = NEW.id;
    RETURN NULL;
END $$;

CREATE TRIGGER deleted AFTER UPDATE OF state ON sandboxes FOR EACH ROW
    WHEN (NEW.state = 'deleted') EXECUTE FUNCTION drop_checkpoints();

CREATE OR REPLACE VIEW unused_captures AS
SELECT id, node_id FROM snapshots WHERE sandbox_id = id AND used_at <= now() AND id::text NOT IN (
    SELECT capture FROM (
        SELECT manifest->>'image' FROM builds UNION ALL
        SELECT manifest->>'image' FROM build_cache UNION ALL
        SELECT manifest->>'image' FROM sandboxes WHERE state = 'creating' UNION ALL
        SELECT snapshot_id::text FROM sandboxes WHERE snapshot_id IS NOT NULL UNION ALL
        SELECT input->>'capture' FROM operations WHERE completed_at IS NULL UNION ALL
        SELECT id::text FROM checkpoints WHERE state <> 'failed' UNION ALL
        SELECT snapshot_id::text FROM spares
    ) AS used (capture) WHERE capture IS NOT NULL);

CREATE FUNCTION release_capture() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pg_notify('garbage', '') FROM snapshots WHERE id = OLD.snapshot_id AND sandbox_id = id;
    RETURN NULL;
END $$;

CREATE TRIGGER left_capture AFTER UPDATE OF snapshot_id ON sandboxes FOR EACH ROW
    WHEN (OLD.snapshot_id IS NOT NULL AND OLD.snapshot_id IS DISTINCT FROM NEW.snapshot_id) EXECUTE FUNCTION release_capture();
CREATE TRIGGER dropped AFTER DELETE ON checkpoints FOR EACH ROW EXECUTE FUNCTION announce_garbage();
CREATE TRIGGER dropped AFTER UPDATE OF completed_at ON operations FOR EACH ROW
    WHEN (OLD.input ? 'capture' AND NEW.verb <> 'capture') EXECUTE FUNCTION announce_garbage();

GRANT SELECT, INSERT, DELETE, UPDATE (name) ON checkpoints TO "space-api";
GRANT SELECT, INSERT, DELETE ON checkpoints TO "space-worker";
