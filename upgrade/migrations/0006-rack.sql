-- A rack: several nodes on this one database. A node that stands alone has no row in rack, and uses none of this.

DO $$ BEGIN
    CREATE ROLE "space-link" LOGIN;
EXCEPTION WHEN duplicate_object THEN NULL;
END $$;

ALTER TABLE nodes
    ADD COLUMN name text,
    ADD COLUMN address text,
    ADD COLUMN version text,
    ADD COLUMN cpu text,
    ADD COLUMN kit text,
    ADD COLUMN is_cordoned boolean NOT NULL DEFAULT false,
    ADD COLUMN draining_since timestamptz,
    ADD COLUMN drain_problem text,
    ADD COLUMN store_problem text, -- Why its last upload failed.
    ADD COLUMN fenced_at timestamptz,
    ADD COLUMN removed_at timestamptz; -- The row stays, since deleted sandboxes refer to it.

-- The stock templates that each node ships. They differ while a rack is being upgraded.
CREATE TABLE node_templates (
    node_id uuid NOT NULL REFERENCES nodes,
    name text NOT NULL,
    digest text NOT NULL,
    manifest jsonb NOT NULL,
    PRIMARY KEY (node_id, name)
);

CREATE TABLE rack (
    is_only boolean PRIMARY KEY DEFAULT true CHECK (is_only),
    -- Rises whenever another server takes over. Of two that take writes, the nodes use the one with the higher.
    epoch bigint NOT NULL,
    primary_node uuid, -- Null if the server is the operator's.
    standby_node uuid,
    database_hosts jsonb, -- The operator's servers, and their CA.
    database_ca text,
    store jsonb, -- url, region, access_key and ca.
    store_secret text,
    backups jsonb, -- interval_seconds and keep.
    backup_passphrase text,
    backup_count bigint NOT NULL DEFAULT 0,
    backed_up_at timestamptz,
    backup_key text,
    backup_problem text
);

-- From the clock, so that a database which comes from an old backup still gets past every later one.
CREATE FUNCTION next_epoch(last bigint) RETURNS bigint LANGUAGE sql STABLE
RETURN greatest(last + 1, extract(epoch FROM now())::bigint);

CREATE TRIGGER changed AFTER UPDATE OF store, store_secret, epoch ON rack EXECUTE FUNCTION announce('rack_changed');
CREATE TRIGGER announced AFTER UPDATE OF is_cordoned, draining_since, fenced_at, removed_at ON nodes
    EXECUTE FUNCTION announce('rack_changed');
CREATE TRIGGER announced AFTER INSERT ON webhooks EXECUTE FUNCTION announce('rack_changed');

ALTER TABLE blobs ADD COLUMN node_id uuid;
ALTER TABLE builds ADD COLUMN node_id uuid; -- Whose space-builder runs it.
CREATE INDEX ON spares (node_id);

-- The store.

ALTER TABLE snapshots
    ADD COLUMN ancestors jsonb, -- Names in the pool that it shares blocks with, the nearest first.
    ADD COLUMN stored_at timestamptz;
CREATE INDEX ON snapshots (node_id) WHERE sandbox_id IS NOT NULL AND stored_at IS NULL;

-- For a snapshot of a VM that came from that snapshot, or from that stock disk. A sandbox's own earlier snapshots are left
-- out, since they go; and the list stays short, since a node may have to fetch all of it.
CREATE FUNCTION ancestors_from(origin text) RETURNS jsonb LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF length(origin) <> 36 THEN
        RETURN jsonb_build_array('templates/' || origin);
    END IF;
    RETURN (SELECT CASE WHEN sandbox_id <> id OR jsonb_array_length(theirs) >= 4 THEN theirs ELSE jsonb_build_array('snapshots/' || id) || theirs END
        FROM snapshots, coalesce(ancestors, jsonb_build_array('templates/' || template_digest)) AS theirs WHERE id = origin::uuid);
END $$;

-- Its files are still to be made from that snapshot, on the node that it has now.
ALTER TABLE sandboxes ADD COLUMN arrives_from uuid;
ALTER TABLE volumes ADD COLUMN arrives_from uuid;
CREATE INDEX ON sandboxes (arrives_from) WHERE arrives_from IS NOT NULL;

-- A directory of the pool, in the store. The row comes before its objects and goes after them.
CREATE TABLE parcels (
    id uuid PRIMARY KEY, -- Names its objects, so no two uploads write to the same.
    name text NOT NULL,  -- Such as snapshots/<id>, templates/<digest> or kits/<digest>.
    parent text,         -- What it is a difference from.
    kit text,            -- What its memory runs with.
    node_id uuid NOT NULL,
    state text NOT NULL DEFAULT 'uploading', -- Then ready, perhaps damaged, and doomed.
    key text NOT NULL DEFAULT encode(sha256(convert_to(random_token(), 'UTF8')), 'hex'),
    parts jsonb, -- The SHA-256 of each object.
    bytes bigint
);
CREATE INDEX ON parcels (name);
CREATE UNIQUE INDEX ON parcels (name) WHERE state = 'ready';
CREATE INDEX ON parcels (parent);
CREATE INDEX ON parcels (kit);
CREATE INDEX ON parcels (state) WHERE state <> 'ready';

-- Directories in a node's pool that no other row would lead it to remove.
CREATE TABLE holdings (
    node_id uuid NOT NULL,
    area text NOT NULL, -- machines, snapshots or volumes.
    id uuid NOT NULL,
    PRIMARY KEY (id, area, node_id)
);
CREATE INDEX ON holdings (node_id);

CREATE VIEW unused_holdings AS
SELECT * FROM holdings WHERE NOT CASE area
    WHEN 'machines' THEN EXISTS (SELECT FROM sandboxes WHERE id = holdings.id AND node_id = holdings.node_id AND state <> 'deleted')
    WHEN 'volumes' THEN EXISTS (SELECT FROM volumes WHERE id = holdings.id AND node_id = holdings.node_id)
    -- The node that a sandbox has left keeps its snapshot until that has arrived whole.
    ELSE EXISTS (SELECT FROM snapshots WHERE id = holdings.id AND (node_id = holdings.node_id OR sandbox_id = id))
        OR EXISTS (SELECT FROM sandboxes WHERE arrives_from = holdings.id AND state <> 'deleted')
        OR 'snapshots/' || id IN (
            SELECT jsonb_array_elements_text(ancestors) FROM snapshots AS child WHERE child.node_id = holdings.node_id)
END;

-- With lock_parcels(), a parcel is never doomed between a child's insert and that child's look at it.
CREATE FUNCTION lock_parcels() RETURNS void LANGUAGE sql RETURN pg_advisory_xact_lock(0, 4);

CREATE FUNCTION doom_unused_parcels() RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM lock_parcels();
    LOOP
        UPDATE parcels SET state = 'doomed' WHERE state IN ('ready', 'damaged') AND NOT CASE split_part(name, '/', 1)
                WHEN 'snapshots' THEN EXISTS (SELECT FROM snapshots WHERE id = split_part(name, '/', 2)::uuid)
                WHEN 'kits' THEN EXISTS (SELECT FROM nodes WHERE 'kits/' || nodes.kit = parcels.name AND removed_at IS NULL)
                ELSE EXISTS (SELECT FROM node_templates WHERE 'templates/' || digest = parcels.name) END
            AND NOT EXISTS (SELECT FROM parcels AS child WHERE child.parent = parcels.name AND child.state <> 'doomed')
            AND NOT EXISTS (SELECT FROM parcels AS child WHERE child.kit = parcels.name AND child.state <> 'doomed');
        EXIT WHEN NOT FOUND;
        PERFORM pg_notify('garbage', '');
    END LOOP;
END $$;

CREATE FUNCTION track_parcel() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF starts_with(NEW.name, 'snapshots/') THEN
        UPDATE snapshots SET stored_at = CASE WHEN EXISTS (SELECT FROM parcels WHERE name = NEW.name AND state = 'ready')
            THEN coalesce(stored_at, now()) END
        WHERE id = split_part(NEW.name, '/', 2)::uuid;
    END IF;
    IF NEW.state = 'damaged' THEN
        PERFORM pg_notify('rack_changed', '');
    END IF;
    RETURN NULL;
END $$;

CREATE TRIGGER changed AFTER UPDATE OF state ON parcels FOR EACH ROW
    WHEN (OLD.state <> NEW.state) EXECUTE FUNCTION track_parcel();
CREATE TRIGGER dropped AFTER DELETE ON snapshots FOR EACH ROW
    WHEN (OLD.stored_at IS NOT NULL) EXECUTE FUNCTION announce_garbage();
CREATE TRIGGER arrived AFTER UPDATE OF arrives_from ON sandboxes FOR EACH ROW
    WHEN (OLD.arrives_from IS DISTINCT FROM NEW.arrives_from) EXECUTE FUNCTION announce_garbage();
CREATE TRIGGER arrived AFTER UPDATE OF arrives_from ON volumes EXECUTE FUNCTION announce_garbage();

CREATE VIEW unstored_snapshots AS
SELECT id, sandbox_id, node_id, created_at FROM snapshots WHERE sandbox_id IS NOT NULL AND stored_at IS NULL AND ready
    AND (sandbox_id = id OR EXISTS (SELECT FROM sandboxes WHERE id = sandbox_id AND snapshot_id = snapshots.id));

-- The last one in the store stays until a later one is there too.
CREATE VIEW old_snapshots AS
SELECT snapshots.id, sandbox_id, sandboxes.node_id FROM snapshots JOIN sandboxes ON sandboxes.id = sandbox_id
WHERE snapshots.id IS DISTINCT FROM snapshot_id AND snapshots.id IS DISTINCT FROM arrives_from AND (
    stored_at IS NULL OR EXISTS (SELECT FROM snapshots AS later
        WHERE later.sandbox_id = snapshots.sandbox_id AND later.stored_at IS NOT NULL AND later.created_at > snapshots.created_at));

CREATE OR REPLACE VIEW unused_captures AS
SELECT id, node_id FROM snapshots WHERE sandbox_id = id AND used_at <= now() AND id::text NOT IN (
    SELECT capture FROM (
        SELECT manifest->>'image' FROM builds UNION ALL
        SELECT manifest->>'image' FROM build_cache UNION ALL
        SELECT manifest->>'image' FROM sandboxes WHERE state = 'creating' UNION ALL
        SELECT snapshot_id::text FROM sandboxes WHERE snapshot_id IS NOT NULL UNION ALL
        SELECT input->>'capture' FROM operations WHERE completed_at IS NULL UNION ALL
        SELECT id::text FROM checkpoints WHERE state <> 'failed' UNION ALL
        SELECT snapshot_id::text FROM spares UNION ALL
        SELECT arrives_from::text FROM sandboxes WHERE arrives_from IS NOT NULL AND state <> 'deleted' UNION ALL
        SELECT arrives_from::text FROM volumes
    ) AS used (capture) WHERE capture IS NOT NULL);

-- Of a sandbox's own snapshots and its checkpoints, the newest that is in the store.
CREATE FUNCTION last_stored(sandbox uuid) RETURNS uuid LANGUAGE sql STABLE RETURN (
    SELECT id FROM (
        SELECT id, created_at FROM snapshots WHERE sandbox_id = sandbox AND stored_at IS NOT NULL UNION ALL
        SELECT id, snapshots.created_at FROM checkpoints JOIN snapshots USING (id)
        WHERE checkpoints.sandbox_id = sandbox AND stored_at IS NOT NULL
    ) AS stored ORDER BY created_at DESC LIMIT 1);

-- The snapshot in the store that holds all of a sandbox as it is now, if there is one.
CREATE FUNCTION stored_whole(sandbox uuid) RETURNS uuid LANGUAGE sql STABLE RETURN (
    SELECT snapshots.id FROM sandboxes
    JOIN snapshots ON snapshots.id = coalesce(arrives_from, CASE state WHEN 'suspended' THEN snapshot_id END)
    WHERE sandboxes.id = sandbox AND stored_at IS NOT NULL);

-- Placement.

CREATE VIEW node_use AS
SELECT id, used.*, (
    coalesce((SELECT mib FROM promised_disks WHERE node_id = nodes.id), 0)
    + (SELECT coalesce(sum(size_mib), 0) FROM volumes WHERE node_id = nodes.id AND deleted_at IS NULL)
)::bigint AS used_disk_mib
FROM nodes, LATERAL (
    SELECT coalesce(sum(vcpu), 0)::bigint AS used_vcpu, coalesce(sum(memory_mib), 0)::bigint AS used_memory_mib
    FROM resident_sandboxes WHERE node_id = nodes.id
) AS used;
CREATE INDEX ON volumes (node_id) WHERE deleted_at IS NULL;

CREATE OR REPLACE VIEW node_status AS
SELECT id, lock_key, generation, ready, driver, driver_reason, vcpu, memory_mib, disk_mib, created_at,
    used_vcpu, used_memory_mib, used_disk_mib, lock_key IN (
        SELECT objid::integer FROM pg_locks WHERE locktype = 'advisory' AND classid = 1 AND granted AND mode = 'ExclusiveLock'
    ) AS alive
FROM nodes JOIN node_use USING (id) WHERE removed_at IS NULL;

-- Cheaper than pg_locks. Its lock, if it gets one, goes with the transaction.
CREATE FUNCTION is_alive(node nodes) RETURNS boolean LANGUAGE sql
RETURN NOT pg_try_advisory_xact_lock_shared(1, node.lock_key);

CREATE FUNCTION node_state(node nodes) RETURNS text LANGUAGE sql RETURN CASE
    WHEN node.removed_at IS NOT NULL THEN 'removed'
    WHEN node.fenced_at IS NOT NULL THEN 'fenced'
    WHEN NOT is_alive(node) THEN 'lost'
    WHEN NOT node.ready THEN 'starting'
    WHEN node.draining_since IS NOT NULL THEN 'draining'
    WHEN node.is_cordoned THEN 'cordoned'
    ELSE 'ready' END;

-- The share of its scarcest resource that a node would have left. Below zero, the wish does not fit.
CREATE FUNCTION room_after(node uuid, wish jsonb) RETURNS float8 LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (SELECT least(1,
        (vcpu - used_vcpu - nullif((wish->>'vcpu')::bigint, 0))::float8 / greatest(vcpu, 1),
        (memory_mib - used_memory_mib - nullif((wish->>'memory_mib')::bigint, 0))::float8 / greatest(memory_mib, 1),
        (disk_mib - used_disk_mib - nullif((wish->>'disk_mib')::bigint, 0))::float8 / greatest(disk_mib, 1))
        FROM nodes JOIN node_use USING (id) WHERE id = node);
END $$;

-- The best of the first three nodes that have room, so its cost does not grow with the rack. If none has, the one that
-- comes closest. Beside a shape, the wish may have:
--   digest    a template's, whose spares and base snapshots draw it
--   capture   what the node must hold, unless it is in the store
--   memory    a snapshot whose memory the node must be able to run
--   prefers   a node that wins if it has room
CREATE FUNCTION choose_node(wish jsonb) RETURNS uuid
LANGUAGE plpgsql SECURITY DEFINER SET search_path = public, pg_temp SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    capture snapshots;
    memory snapshots;
    candidate record;
    best uuid;
    best_score float8;
    score float8;
    fitting integer := 0;
BEGIN
    IF wish ?| '{capture,memory}' THEN
        SELECT * INTO capture FROM snapshots WHERE id = (wish->>'capture')::uuid;
        SELECT * INTO memory FROM snapshots WHERE id = (wish->>'memory')::uuid AND kit <> '';
    END IF;

    FOR candidate IN
        SELECT id, lock_key, pull FROM (
            SELECT id, lock_key, holds, holds::integer * 0.5::float8
                + (id IS NOT DISTINCT FROM (wish->>'prefers')::uuid)::integer * 4
                + (id IN (SELECT node_id FROM spares WHERE template_digest = wish->>'digest' AND stage IN ('restored', 'active')
                    AND vcpu = (wish->>'vcpu')::bigint AND memory_mib = (wish->>'memory_mib')::bigint))::integer * 0.3::float8
                + (id IN (SELECT node_id FROM snapshots WHERE sandbox_id IS NULL AND template_digest = wish->>'digest'))::integer * 0.15::float8
                AS pull
            FROM nodes, LATERAL (SELECT capture.id IS NOT NULL AND CASE WHEN capture.stored_at IS NULL THEN nodes.id = capture.node_id
                ELSE nodes.id IN (SELECT node_id FROM holdings WHERE holdings.id = capture.id) END AS holds) AS origin
            WHERE ready AND NOT is_cordoned AND (memory.id IS NULL OR CASE memory.driver WHEN 'qemu' THEN driver = 'qemu'
                ELSE driver <> 'qemu' AND cpu = memory.cpu END)
        ) AS eligible
        WHERE capture.id IS NULL OR holds OR capture.stored_at IS NOT NULL
        ORDER BY 3 * pull + random() DESC
    LOOP
        CONTINUE WHEN pg_try_advisory_xact_lock_shared(1, candidate.lock_key);
        score := room_after(candidate.id, wish);
        IF score >= 0 THEN
            score := score + candidate.pull;
            fitting := fitting + 1;
        END IF;
        IF best IS NULL OR score > best_score THEN
            best := candidate.id;
            best_score := score;
        END IF;
        EXIT WHEN fitting = 3;
    END LOOP;
    RETURN best;
END $$;

-- Volumes can be mounted together only if they are on one node.
CREATE FUNCTION volume_home(organization uuid) RETURNS uuid LANGUAGE sql STABLE RETURN (
    SELECT node_id FROM volumes JOIN nodes ON nodes.id = node_id
    WHERE organization_id = organization AND deleted_at IS NULL AND NOT is_cordoned ORDER BY volumes.id DESC LIMIT 1);

-- Moving.

-- A rack's workers each have a channel, or every operation would make all of them look.
CREATE FUNCTION poke_worker(sandbox uuid) RETURNS void LANGUAGE plpgsql SECURITY DEFINER SET search_path = public, pg_temp AS $$
BEGIN
    PERFORM pg_notify(CASE WHEN address IS NULL THEN 'operation_queued' ELSE 'operation_queued_' || lock_key END, sandbox::text)
    FROM sandboxes JOIN nodes ON nodes.id = node_id WHERE sandboxes.id = sandbox;
END $$;

CREATE OR REPLACE FUNCTION release_children() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM poke_worker(sandbox_id) FROM operations WHERE group_id = NEW.id;
    RETURN NULL;
END $$;

CREATE FUNCTION wish_to_move(sandbox sandboxes, origin uuid, wakes boolean) RETURNS jsonb LANGUAGE sql STABLE
RETURN jsonb_build_object('vcpu', sandbox.vcpu * wakes::integer, 'memory_mib', sandbox.memory_mib * wakes::integer,
    'disk_mib', sandbox.disk_mib + (SELECT coalesce(sum(size_mib), 0) FROM volume_status WHERE owner_id = sandbox.id),
    'digest', sandbox.template_digest, 'memory', origin,
    'prefers', CASE WHEN sandbox.volumes IS NOT NULL THEN volume_home(sandbox.organization_id) END);

-- The caller has locked the row, and the sandbox has no VM that counts. Without an origin its files stay behind.
CREATE FUNCTION move_sandbox(sandbox uuid, node uuid, origin uuid) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    home uuid := (SELECT node_id FROM sandboxes WHERE id = sandbox);
    owned uuid[] := ARRAY(SELECT id FROM volume_status WHERE owner_id = sandbox AND origin IS NOT NULL);
BEGIN
    INSERT INTO holdings
    SELECT home, 'machines', sandbox UNION ALL
    SELECT home, 'snapshots', id FROM snapshots WHERE sandbox_id = sandbox UNION ALL
    SELECT home, 'volumes', unnest(owned) ON CONFLICT DO NOTHING;

    UPDATE snapshots SET node_id = node WHERE sandbox_id = sandbox;
    UPDATE volumes SET node_id = node, arrives_from = origin WHERE id = ANY (owned);
    UPDATE sandboxes SET node_id = node, generation = generation + 1, arrives_from = origin WHERE id = sandbox;
    PERFORM poke_worker(sandbox), pg_notify('sandbox_changed', sandbox::text), pg_notify('idle_changed', '');
END $$;

-- The node on which a locked sandbox is to wake. It moves only if its own cannot take it, and nothing would be lost.
CREATE FUNCTION settle_for_wake(sandbox uuid, OUT node uuid, OUT is_fenced boolean)
LANGUAGE plpgsql SECURITY DEFINER SET search_path = public, pg_temp AS $$
DECLARE
    sleeper sandboxes := (SELECT sandboxes FROM sandboxes WHERE id = sandbox);
    home nodes := (SELECT nodes FROM nodes WHERE id = sleeper.node_id);
    origin uuid := stored_whole(sandbox);
    wish jsonb := wish_to_move(sleeper, origin, true);
    other uuid;
BEGIN
    node := home.id;
    is_fenced := home.fenced_at IS NOT NULL;
    IF origin IS NULL OR EXISTS (SELECT FROM operations WHERE sandbox_id = sandbox AND completed_at IS NULL)
        OR (node_state(home) = 'ready' AND room_after(home.id, wish - 'disk_mib') >= 0) THEN
        RETURN;
    END IF;

    other := choose_node(wish);
    IF other <> home.id AND room_after(other, wish) >= 0 THEN
        PERFORM move_sandbox(sandbox, other, origin);
        node := other;
        is_fenced := false;
    END IF;
END $$;

-- Fencing.

CREATE FUNCTION new_id() RETURNS uuid LANGUAGE sql VOLATILE
RETURN (lpad(to_hex((extract(epoch FROM clock_timestamp()) * 1000)::bigint), 12, '0') || '7' || right(replace(gen_random_uuid()::text, '-', ''), 19))::uuid;

CREATE FUNCTION enqueue(sandbox sandboxes, verb text, reason text) RETURNS void LANGUAGE sql BEGIN ATOMIC
    INSERT INTO operations (id, organization_id, sandbox_id, verb, reason)
    VALUES (new_id(), sandbox.organization_id, sandbox.id, verb, reason);
END;

CREATE FUNCTION fail_operations(sandbox uuid, message text) RETURNS void LANGUAGE sql BEGIN ATOMIC
    UPDATE operations SET state = 'failed', error_code = 'service_unavailable', error_message = message, input = NULL,
        completed_at = now(), updated_at = now()
    WHERE sandbox_id = sandbox AND completed_at IS NULL AND verb <> 'delete';
END;

-- No worker would ever run an operation on a fenced node.
CREATE FUNCTION route_operation() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER SET search_path = public, pg_temp AS $$
DECLARE
    home record;
BEGIN
    SELECT nodes.id, lock_key, fenced_at INTO home FROM sandboxes JOIN nodes ON nodes.id = node_id WHERE sandboxes.id = NEW.sandbox_id;
    IF home.fenced_at IS NULL THEN
        PERFORM pg_notify('operation_queued_' || home.lock_key, NEW.sandbox_id::text) WHERE home.id IS NOT NULL;
    ELSIF NEW.verb = 'delete' THEN
        PERFORM move_sandbox(NEW.sandbox_id, coalesce(choose_node('{}'), home.id), NULL);
    ELSIF NEW.verb <> 'arrive' THEN
        PERFORM fail_operations(NEW.sandbox_id, 'the sandbox''s files are on a node that is fenced');
    END IF;
    RETURN NULL;
END $$;

-- Founding a rack enables it.
CREATE TRIGGER routed AFTER INSERT ON operations FOR EACH ROW EXECUTE FUNCTION route_operation();
ALTER TABLE operations DISABLE TRIGGER routed;

-- One locked sandbox of a fenced node. What was in memory goes back to its last stored snapshot. What was at rest goes
-- only if the store has all of it, since the node may return. Returns whether it should be woken.
CREATE FUNCTION rescue_sandbox(lost sandboxes, disks_are_gone boolean) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    pending text[] := ARRAY(SELECT verb FROM operations WHERE sandbox_id = lost.id AND completed_at IS NULL);
    was_at_rest boolean := lost.state IN ('suspended', 'stopped');
    wakes boolean := lost.state IN ('running', 'resuming', 'restoring', 'starting') OR pending && '{wake,restore,start}';
    whole uuid := coalesce(lost.arrives_from, stored_whole(lost.id));
    origin snapshots := (SELECT snapshots FROM snapshots
        WHERE id = coalesce(whole, CASE WHEN disks_are_gone OR NOT was_at_rest THEN last_stored(lost.id) END));
    wish jsonb := wish_to_move(lost, origin.id, wakes);
    node uuid := coalesce(choose_node(wish), choose_node(wish - 'memory'), CASE WHEN disks_are_gone THEN lost.node_id END);
    has_memory boolean := origin.kit <> '';
BEGIN
    PERFORM fail_operations(lost.id, 'the sandbox''s node was lost');
    UPDATE operations SET state = 'queued' WHERE sandbox_id = lost.id AND completed_at IS NULL;

    IF lost.state = 'deleting' OR lost.state = 'failed' THEN
        origin := NULL;
    ELSIF lost.state = 'creating' OR (origin.id IS NULL AND disks_are_gone) THEN
        origin := NULL;
        UPDATE sandboxes SET state = 'failed', snapshot_id = NULL, state_reason = 'node_lost', updated_at = now(),
            state_message = 'its node was lost, and the store had no snapshot of it' WHERE id = lost.id;
    ELSIF origin.id IS NULL OR node IS NULL THEN
        origin := NULL;
        node := NULL;
        UPDATE sandboxes SET generation = generation + 1, state_reason = 'node_lost', updated_at = now(),
            state = CASE WHEN state = 'restoring' AND snapshot_id IS NOT NULL THEN 'suspended' ELSE 'stopped' END,
            snapshot_id = CASE state WHEN 'restoring' THEN snapshot_id END,
            state_message = 'its node was lost; its disk is there, and it can start when the node is back'
        WHERE id = lost.id AND NOT was_at_rest;
    ELSIF whole IS NULL THEN
        UPDATE sandboxes SET state = CASE WHEN has_memory THEN 'suspended' ELSE 'stopped' END, updated_at = now(),
            snapshot_id = CASE WHEN has_memory THEN origin.id END, vcpu = origin.vcpu, memory_mib = origin.memory_mib,
            state_reason = 'node_lost', state_message = 'its node was lost; it is back at its snapshot of '
                || to_char(origin.created_at AT TIME ZONE 'UTC', 'YYYY-MM-DD HH24:MI:SS "UTC"')
        WHERE id = lost.id;
    END IF;

    UPDATE sessions SET state = 'closed', request = NULL, updated_at = now()
    WHERE sandbox_id = lost.id AND state IN ('attaching', 'open') AND target IS NULL AND NOT was_at_rest
        AND NOT coalesce(has_memory AND first_attached_at <= origin.created_at, false);

    IF NOT is_visible(lost.api) AND NOT 'delete' = ANY (pending) THEN
        PERFORM enqueue(lost, 'delete', 'node_lost');
    ELSIF node IS NOT NULL OR 'delete' = ANY (pending) THEN
        PERFORM move_sandbox(lost.id, coalesce(node, choose_node('{}'), lost.node_id), origin.id);
    END IF;
    IF origin.id IS NULL OR NOT is_visible(lost.api) OR 'delete' = ANY (pending) THEN
        RETURN false;
    END IF;

    -- Others may read its volumes while it sleeps.
    IF lost.volumes IS NOT NULL AND NOT wakes THEN
        PERFORM enqueue(lost, 'arrive', 'node_lost');
    END IF;
    RETURN wakes;
END $$;

-- Hands what is in the store and belongs to no sandbox to another node, which will remove it once it is unused.
CREATE FUNCTION hand_over_captures(node uuid) RETURNS void LANGUAGE sql BEGIN ATOMIC
    UPDATE snapshots SET node_id = coalesce((SELECT choose_node('{}')), node)
    WHERE node_id = node AND sandbox_id = id AND stored_at IS NOT NULL;
END;

-- Returns the sandboxes that should be woken. It may be repeated.
CREATE FUNCTION fence_node(node uuid, disks_are_gone boolean) RETURNS SETOF uuid
LANGUAGE plpgsql SECURITY DEFINER SET search_path = public, pg_temp AS $$
DECLARE
    lost sandboxes;
BEGIN
    PERFORM FROM sandboxes WHERE node_id = node AND state <> 'deleted' ORDER BY id FOR NO KEY UPDATE;
    UPDATE nodes SET fenced_at = coalesce(fenced_at, now()), is_cordoned = true, draining_since = NULL, ready = false WHERE id = node;
    DELETE FROM spares WHERE node_id = node;
    UPDATE builds SET state = 'error', error = 'the node that ran the build was lost', recipe = NULL, updated_at = now()
    WHERE node_id = node AND state = 'building';
    UPDATE blobs SET expires_at = now() WHERE node_id = node;
    UPDATE parcels SET state = 'doomed' WHERE node_id = node AND state = 'uploading';
    PERFORM hand_over_captures(node);

    FOR lost IN SELECT * FROM sandboxes WHERE node_id = node AND state <> 'deleted' ORDER BY accessed_at DESC LOOP
        IF rescue_sandbox(lost, disks_are_gone) THEN
            RETURN NEXT lost.id;
        END IF;
    END LOOP;

    UPDATE volumes SET node_id = coalesce((SELECT choose_node('{}')), node)
    WHERE node_id = node AND arrives_from IS NOT NULL AND id IN (SELECT id FROM volume_status WHERE owner_id IS NULL);
    IF disks_are_gone THEN
        UPDATE volumes SET deleted_at = now() WHERE node_id = node AND arrives_from IS NULL AND deleted_at IS NULL;
        UPDATE snapshots SET cpu = '' WHERE node_id = node AND sandbox_id IS NULL;
        DELETE FROM holdings WHERE node_id = node;
    END IF;
END $$;

-- For a node that comes from a backup of the rack, which has no pool.
CREATE FUNCTION start_over(node uuid) RETURNS void LANGUAGE plpgsql SECURITY DEFINER SET search_path = public, pg_temp AS $$
BEGIN
    PERFORM FROM fence_node(node, true);
    UPDATE nodes SET is_cordoned = false WHERE id = node;
    UPDATE rack SET epoch = next_epoch(epoch), standby_node = NULL;
END $$;

CREATE FUNCTION remove_node(node uuid) RETURNS void LANGUAGE plpgsql SECURITY DEFINER SET search_path = public, pg_temp AS $$
BEGIN
    PERFORM FROM fence_node(node, true);
    DELETE FROM snapshots WHERE node_id = node AND NOT EXISTS (SELECT FROM sandboxes WHERE snapshot_id = snapshots.id);
    DELETE FROM volumes WHERE node_id = node;
    DELETE FROM blobs WHERE node_id = node;
    DELETE FROM node_templates WHERE node_id = node;
    UPDATE rack SET standby_node = NULL WHERE standby_node = node;
    UPDATE nodes SET removed_at = now() WHERE id = node;
END $$;

CREATE FUNCTION standby_state() RETURNS text LANGUAGE sql STABLE SECURITY DEFINER RETURN coalesce((
    SELECT CASE sync_state WHEN 'sync' THEN 'in_sync' ELSE 'catching_up' END FROM pg_stat_replication
    WHERE application_name = 'standby' ORDER BY 1 DESC LIMIT 1), 'away');

-- What a sandbox's record says only in a rack.
CREATE FUNCTION rack_conditions(sandbox uuid) RETURNS jsonb LANGUAGE sql SECURITY DEFINER RETURN (
    SELECT jsonb_build_object('node_state', node_state(nodes), 'is_stored', stored_whole(sandbox) IS NOT NULL, 'last_stored_at', (
        SELECT to_char(created_at AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS.US"Z"') FROM snapshots
        WHERE id = coalesce(stored_whole(sandbox), last_stored(sandbox))))
    FROM sandboxes JOIN nodes ON nodes.id = node_id WHERE sandboxes.id = sandbox);

-- What space-link needs to find the database and the other nodes.
CREATE VIEW rack_directory AS
SELECT epoch, primary_node, standby_node, database_hosts, database_ca,
    (SELECT jsonb_object_agg(id, address) FROM nodes WHERE removed_at IS NULL AND address IS NOT NULL) AS nodes
FROM rack;

REVOKE EXECUTE ON FUNCTION choose_node, settle_for_wake, fence_node, start_over, remove_node FROM PUBLIC;
GRANT EXECUTE ON FUNCTION choose_node, settle_for_wake TO "space-api", "space-worker", "space-builder";
GRANT EXECUTE ON FUNCTION fence_node, remove_node TO "space-api";
GRANT EXECUTE ON FUNCTION start_over TO "space-worker";
GRANT SELECT ON rack_directory TO "space-link";

-- space-api stores the rack's secrets, and cannot read them or a parcel's key.
GRANT SELECT (epoch, primary_node, standby_node, database_hosts, store, backups, backed_up_at, backup_key, backup_problem),
    UPDATE (store, store_secret, backups, backup_passphrase) ON rack TO "space-api";
GRANT UPDATE (is_cordoned, draining_since, drain_problem) ON nodes TO "space-api";
GRANT SELECT (node_id, stored_at, created_at) ON snapshots TO "space-api";
GRANT SELECT ON node_use, unstored_snapshots TO "space-api";
GRANT SELECT (id, state, bytes) ON parcels TO "space-api";
GRANT SELECT ON node_templates TO "space-api", "space-builder";
GRANT SELECT (arrives_from) ON volumes TO "space-builder";

GRANT SELECT (epoch, store, store_secret) ON rack TO "space-worker";
GRANT SELECT, INSERT, UPDATE, DELETE ON parcels, holdings, node_templates TO "space-worker";
GRANT SELECT ON unused_holdings, old_snapshots, unstored_snapshots, node_use, volume_status TO "space-worker";
GRANT UPDATE (node_id, arrives_from) ON volumes TO "space-worker";
