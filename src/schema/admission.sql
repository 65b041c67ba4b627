-- Admission: what a node has promised, and what an organization has taken.
--
-- src/lib/model/admission.c decides whether a request fits. It gets its figures from lock_capacity() and
-- lock_quota(), whose locks last until the request's rows are committed, so two requests never get the same
-- room. Triggers keep counters of what a node has promised and tallies of what an organization has taken, so both
-- cost the same however many sandboxes there are.

-- Promises.

-- A sandbox that sleeps holds its CPUs and its memory from the moment that a wake is queued.
CREATE OR REPLACE VIEW waking_sandboxes AS
SELECT id, node_id, vcpu, memory_mib
FROM (
    -- A sandbox that is being created is in memory already, so a burst of creates need not be looked up here.
    SELECT DISTINCT sandbox_id FROM operations
    WHERE completed_at IS NULL AND verb = ANY (waking_verbs()) AND verb <> 'create'
) AS waking, LATERAL (
    -- OFFSET 0 keeps the planner from starting at the sleeping sandboxes, of which there may be very many.
    SELECT id, node_id, vcpu, memory_mib, state FROM sandboxes WHERE id = sandbox_id OFFSET 0
) AS asleep
WHERE state IN ('suspended', 'stopped');

-- All the sandboxes that hold them.
CREATE OR REPLACE VIEW resident_sandboxes AS
SELECT id, node_id, vcpu, memory_mib FROM sandboxes WHERE is_resident(state)
UNION ALL
SELECT id, node_id, vcpu, memory_mib FROM waking_sandboxes;

CREATE OR REPLACE FUNCTION promised_disk(state text, disk_mib bigint) RETURNS bigint LANGUAGE sql IMMUTABLE
RETURN CASE WHEN state IN ('deleted', 'failed') THEN 0 ELSE disk_mib END;

-- Adds a sandbox to its node's promises, or with a sign of -1 takes it off. It changes any of the node's rows that no
-- other transaction holds. With one row for a node, every create, suspend and wake would wait for the commit before it.
CREATE OR REPLACE FUNCTION promise(node uuid, sign integer, state text, cpus bigint, memory bigint, disk bigint)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    more_vcpu bigint := sign * is_resident(state)::integer * cpus;
    more_memory bigint := sign * is_resident(state)::integer * memory;
    more_disk bigint := sign * promised_disk(state, disk);
BEGIN
    IF (more_vcpu, more_memory, more_disk) = (0, 0, 0) THEN
        RETURN;
    END IF;

    UPDATE promises SET vcpu = vcpu + more_vcpu, memory_mib = memory_mib + more_memory, disk_mib = disk_mib + more_disk
    WHERE id = (SELECT id FROM promises WHERE node_id = node LIMIT 1 FOR NO KEY UPDATE SKIP LOCKED);
    IF NOT FOUND THEN
        INSERT INTO promises (node_id, vcpu, memory_mib, disk_mib) VALUES (node, more_vcpu, more_memory, more_disk);
    END IF;
END $$;

-- Only this writes promises, in the transaction of the change that it counts, so the sums cannot drift.
CREATE OR REPLACE FUNCTION count_promises() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = public, pg_temp AS $$
BEGIN
    IF TG_OP <> 'INSERT' THEN
        PERFORM promise(OLD.node_id, -1, OLD.state, OLD.vcpu, OLD.memory_mib, OLD.disk_mib);
    END IF;
    IF TG_OP <> 'DELETE' THEN
        PERFORM promise(NEW.node_id, 1, NEW.state, NEW.vcpu, NEW.memory_mib, NEW.disk_mib);
    END IF;
    RETURN NULL;
END $$;

CREATE OR REPLACE TRIGGER counted AFTER INSERT OR DELETE ON sandboxes
    FOR EACH ROW EXECUTE FUNCTION count_promises();
CREATE OR REPLACE TRIGGER recounted AFTER UPDATE OF state, vcpu, memory_mib, disk_mib, node_id ON sandboxes
    FOR EACH ROW
    WHEN ((is_resident(OLD.state), OLD.vcpu, OLD.memory_mib, promised_disk(OLD.state, OLD.disk_mib), OLD.node_id)
        <> (is_resident(NEW.state), NEW.vcpu, NEW.memory_mib, promised_disk(NEW.state, NEW.disk_mib), NEW.node_id))
    EXECUTE FUNCTION count_promises();

-- What a node has promised to all but one sandbox or volume.
CREATE OR REPLACE FUNCTION promised_by(node uuid, but uuid, OUT vcpu bigint, OUT memory_mib bigint, OUT disk_mib bigint)
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = public, pg_temp SET plan_cache_mode = force_generic_plan
AS $$
BEGIN
    SELECT coalesce(sum(cpus), 0), coalesce(sum(memory), 0), coalesce(sum(disk), 0) INTO vcpu, memory_mib, disk_mib
    FROM (
        SELECT promises.vcpu, promises.memory_mib, promises.disk_mib FROM promises WHERE node_id = node
        UNION ALL
        SELECT waking.vcpu, waking.memory_mib, 0 FROM waking_sandboxes AS waking
        WHERE node_id = node AND id IS DISTINCT FROM but
        UNION ALL
        SELECT 0, 0, size_mib FROM volumes WHERE node_id = node AND id IS DISTINCT FROM but AND deleted_at IS NULL
        UNION ALL
        SELECT -is_resident(state)::integer * own.vcpu, -is_resident(state)::integer * own.memory_mib,
            -promised_disk(state, own.disk_mib)
        FROM (SELECT * FROM sandboxes WHERE id = but OFFSET 0) AS own WHERE node_id = node
    ) AS parts (cpus, memory, disk);
END $$;

-- Disks are thin, so a pool can run low although less has been promised than the node may promise.
CREATE OR REPLACE FUNCTION pool_is_low(node uuid) RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN EXISTS (SELECT FROM pool_status WHERE node_id = node AND is_low);
END $$;

-- Nodes.

CREATE OR REPLACE VIEW node_use AS
SELECT id, used_vcpu, used_memory_mib, used_disk_mib
FROM nodes, promised_by(id, NULL) AS used (used_vcpu, used_memory_mib, used_disk_mib);

CREATE OR REPLACE VIEW node_status AS
SELECT id, lock_key, generation, ready, driver, driver_reason, vcpu, memory_mib, disk_mib, created_at,
    used_vcpu, used_memory_mib, used_disk_mib, lock_key IN (SELECT lock_key FROM worker_locks) AS alive
FROM nodes JOIN node_use USING (id) WHERE removed_at IS NULL;

-- Locks the node, and gives its capacity and what it has promised to all but one sandbox or volume. The sums are
-- a statement of their own, so that they see what the lock's last holder committed.
CREATE OR REPLACE FUNCTION lock_capacity(node uuid, but uuid, OUT capacity jsonb, OUT used jsonb)
LANGUAGE plpgsql AS $$
DECLARE
    key integer;
BEGIN
    SELECT jsonb_build_object('vcpu', vcpu, 'memory_mib', memory_mib, 'disk_mib', disk_mib), lock_key
    INTO capacity, key FROM nodes WHERE id = node FOR NO KEY UPDATE;

    PERFORM lock_admission(key);
    SELECT to_jsonb(promised) INTO used FROM promised_by(node, but) AS promised;
END $$;

-- A create that did not fit may wait for this notification, and then tries again.
CREATE OR REPLACE TRIGGER freed AFTER UPDATE OF state ON sandboxes
    FOR EACH ROW WHEN (OLD.state <> NEW.state AND NOT is_resident(NEW.state))
    EXECUTE FUNCTION announce('capacity_freed');
CREATE OR REPLACE TRIGGER freed AFTER UPDATE OF deleted_at ON volumes
    EXECUTE FUNCTION announce('capacity_freed');
CREATE OR REPLACE TRIGGER freed AFTER UPDATE ON nodes
    EXECUTE FUNCTION announce('capacity_freed');
CREATE OR REPLACE TRIGGER freed AFTER UPDATE OF is_low ON pool_status
    FOR EACH ROW WHEN (OLD.is_low AND NOT NEW.is_low) EXECUTE FUNCTION announce('capacity_freed');

-- Quotas.

-- What one sandbox takes of its organization's quotas, by the names of their tallies. A hidden one counts only for
-- its CPUs and its memory.
CREATE OR REPLACE FUNCTION quota_taken_by(state text, api text, vcpu bigint, memory_mib bigint, disk_mib bigint)
RETURNS TABLE (name text, amount bigint) LANGUAGE sql IMMUTABLE AS $$
    VALUES ('sandboxes', (is_visible(api) AND state <> 'deleted')::integer::bigint),
        ('disks', is_visible(api)::integer * promised_disk(state, disk_mib)),
        ('vcpu', is_resident(state)::integer * vcpu),
        ('memory', is_resident(state)::integer * memory_mib)
$$;

CREATE OR REPLACE FUNCTION tally_sandbox() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = public, pg_temp AS $$
BEGIN
    INSERT INTO tallies
    SELECT coalesce(NEW.organization_id, OLD.organization_id), name, pg_backend_pid(), more
    FROM quota_taken_by(OLD.state, OLD.api, OLD.vcpu, OLD.memory_mib, OLD.disk_mib) AS was
        JOIN quota_taken_by(NEW.state, NEW.api, NEW.vcpu, NEW.memory_mib, NEW.disk_mib) AS now USING (name),
        LATERAL (SELECT coalesce(now.amount, 0) - coalesce(was.amount, 0)) AS change (more)
    WHERE more <> 0
    ON CONFLICT (organization_id, name, shard) DO UPDATE SET amount = tallies.amount + excluded.amount;
    RETURN NULL;
END $$;

CREATE OR REPLACE TRIGGER tallied AFTER INSERT OR DELETE ON sandboxes
    FOR EACH ROW EXECUTE FUNCTION tally_sandbox();
CREATE OR REPLACE TRIGGER retallied AFTER UPDATE OF state, vcpu, memory_mib, disk_mib ON sandboxes
    FOR EACH ROW
    WHEN ((is_resident(OLD.state), OLD.vcpu, OLD.memory_mib, OLD.disk_mib)
            <> (is_resident(NEW.state), NEW.vcpu, NEW.memory_mib, NEW.disk_mib)
        OR ARRAY[OLD.state, NEW.state] && '{deleted,failed}')
    EXECUTE FUNCTION tally_sandbox();

-- What an organization has taken, but for one sandbox or volume. "storage" has the parts of storage_mib.
CREATE OR REPLACE FUNCTION organization_use(organization uuid, but uuid) RETURNS jsonb
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = public, pg_temp AS $$
DECLARE
    totals jsonb;
    storage jsonb := charged_storage(organization);
BEGIN
    SELECT jsonb_object_agg(name, amount) INTO totals FROM (
        SELECT name, sum(amount) AS amount FROM (
            SELECT name, amount FROM tallies WHERE organization_id = organization
            UNION ALL
            SELECT name, 0 FROM unnest('{sandboxes,disks,vcpu,memory,volumes}'::text[]) AS name
            UNION ALL
            SELECT name, amount
            FROM waking_sandboxes AS waking,
                LATERAL (VALUES ('vcpu', vcpu), ('memory', memory_mib)) AS each (name, amount)
            WHERE id IS DISTINCT FROM but
                AND organization = (SELECT organization_id FROM sandboxes WHERE id = waking.id)
            UNION ALL
            SELECT own.name, -amount FROM sandboxes, quota_taken_by(state, api, vcpu, memory_mib, disk_mib) AS own
            WHERE id = but AND organization_id = organization
            UNION ALL
            SELECT 'volumes', size_mib FROM volumes
            WHERE organization_id = organization AND id IS DISTINCT FROM but AND deleted_at IS NULL
        ) AS parts GROUP BY name
    ) AS sums;

    storage := storage || jsonb_build_object('disks_mib', totals->'disks', 'volumes_mib', totals->'volumes');
    RETURN jsonb_build_object(
        'sandboxes', totals->'sandboxes',
        'vcpu', totals->'vcpu',
        'memory_mib', totals->'memory',
        'storage', storage,
        'storage_mib', (SELECT sum(value::bigint) FROM jsonb_each_text(storage)),
        'records_mib', whole_mib(records_taken(organization)));
END $$;

-- The same as lock_capacity(), for an organization. One that has no quota is neither locked nor counted.
CREATE OR REPLACE FUNCTION lock_quota(organization uuid, but uuid, OUT quota jsonb, OUT taken jsonb)
LANGUAGE plpgsql SECURITY DEFINER SET search_path = public, pg_temp AS $$
BEGIN
    SELECT limits INTO quota FROM organizations
    WHERE id = organization AND limits ?| '{sandboxes,vcpu,memory_mib,storage_mib}' FOR NO KEY UPDATE;

    IF FOUND THEN
        taken := organization_use(organization, but);
    END IF;
END $$;
