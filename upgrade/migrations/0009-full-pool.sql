-- What each node's worker last heard about its pool. It is a table of its own because it changes every few seconds,
-- and each update of nodes wakes every create that waits for capacity.
CREATE TABLE pool_status (
    node_id uuid PRIMARY KEY REFERENCES nodes ON DELETE CASCADE,
    size_mib bigint NOT NULL,
    free_mib bigint NOT NULL,
    reserve_mib bigint NOT NULL,
    is_low boolean NOT NULL,
    held_vms bigint NOT NULL
);
GRANT SELECT ON pool_status TO "space-api", "space-builder";
GRANT SELECT, INSERT, UPDATE ON pool_status TO "space-worker";

CREATE FUNCTION pool_is_low(node uuid) RETURNS boolean LANGUAGE sql STABLE
RETURN EXISTS (SELECT FROM pool_status WHERE node_id = node AND is_low);

CREATE TRIGGER freed AFTER UPDATE OF is_low ON pool_status FOR EACH ROW
    WHEN (OLD.is_low AND NOT NEW.is_low) EXECUTE FUNCTION announce('capacity_freed');

-- As before, but nothing fits on a node whose pool is low, so a rack places and moves sandboxes elsewhere.
CREATE OR REPLACE FUNCTION room_after(node uuid, wish jsonb) RETURNS float8 LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (SELECT least(CASE WHEN pool_is_low(node) THEN -1 ELSE 1 END,
        (vcpu - used_vcpu - nullif((wish->>'vcpu')::bigint, 0))::float8 / greatest(vcpu, 1),
        (memory_mib - used_memory_mib - nullif((wish->>'memory_mib')::bigint, 0))::float8 / greatest(memory_mib, 1),
        (disk_mib - used_disk_mib - nullif((wish->>'disk_mib')::bigint, 0))::float8 / greatest(disk_mib, 1))
        FROM nodes JOIN node_use USING (id) WHERE id = node);
END $$;

-- Set while the sandbox's VM is held because the pool is low. The hold itself is the VM's frozen cgroup.
ALTER TABLE sandboxes ADD COLUMN held_since timestamptz;
CREATE INDEX ON sandboxes (node_id) WHERE held_since IS NOT NULL;

-- A hold ends with its VM, whoever writes that down.
CREATE FUNCTION forget_hold() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    NEW.held_since := NULL;
    RETURN NEW;
END $$;

CREATE TRIGGER lost_vm BEFORE UPDATE OF state, generation ON sandboxes FOR EACH ROW
    WHEN (NEW.held_since IS NOT NULL
        AND (NEW.state IN ('suspended', 'stopped', 'failed', 'deleted') OR NEW.generation <> OLD.generation))
    EXECUTE FUNCTION forget_hold();

CREATE FUNCTION record_hold() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF is_visible(NEW.api) THEN
        INSERT INTO changes (organization_id, type, data) VALUES (
            NEW.organization_id,
            CASE WHEN NEW.held_since IS NULL THEN 'sandbox.released' ELSE 'sandbox.held' END,
            jsonb_build_object('sandbox_id', 'sbx_' || NEW.id, 'name', NEW.name, 'state', NEW.state,
                'reason', 'storage_full'));
        PERFORM pg_notify('event', NEW.organization_id::text);
    END IF;
    PERFORM pg_notify('sandbox_changed', NEW.id::text);
    RETURN NULL;
END $$;

CREATE TRIGGER recorded_hold AFTER UPDATE OF held_since ON sandboxes FOR EACH ROW
    WHEN ((OLD.held_since IS NULL) <> (NEW.held_since IS NULL)) EXECUTE FUNCTION record_hold();

-- This view had a list of waking verbs of its own, which lacked rollback_and_wake. Now only resident_sandboxes has one.
CREATE OR REPLACE VIEW sandbox_usage AS
SELECT id, node_id, vcpu, memory_mib, disk_mib, id IN (SELECT id FROM resident_sandboxes) AS resident
FROM sandboxes WHERE state <> 'deleted' AND state <> 'failed';
