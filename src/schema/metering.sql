-- Metering: CPUs and memory are billed only while their node is up.
--
-- Usage follows a sandbox's recorded state (events.sql), and a node that loses its power records nothing. So each
-- node has a meter, which says how long it is known to have been up. Its worker reads the meter every few seconds,
-- and so does whoever adds up usage. A reading that finds the node down takes the time since the last reading back.
-- Storage is not taken back, since the files are still kept.

-- Takes back what the node's sandboxes have been billed between the two times. Each gets a pair of changes that
-- cancel from the second time on, so the ledgers still agree with the states.
CREATE OR REPLACE FUNCTION refund_outage(node uuid, since timestamptz, until timestamptz) RETURNS void
LANGUAGE sql AS $$
    INSERT INTO changes (organization_id, vcpu, memory_mib, created_at)
    SELECT organization_id, sign * sum(billed_vcpu(state, vcpu)), sign * sum(billed_memory(state, memory_mib)), time
    FROM sandboxes, LATERAL (
        -- A sandbox may have entered its state after the last reading. Its billing began a moment after that.
        SELECT greatest(since, (
            SELECT created_at + interval '100 ms' FROM sandbox_transitions WHERE sandbox_id = sandboxes.id
            ORDER BY sequence DESC LIMIT 1))
    ) AS refunded (began), LATERAL (VALUES (-1, began), (1, until)) AS edge (sign, time)
    WHERE node_id = node AND is_resident(state) AND began < until
    GROUP BY organization_id, sign, time
$$;

-- A worker of an earlier release does not read its meter. Its generation is then not the meter's, and its node is
-- billed as that release would bill it.
CREATE OR REPLACE FUNCTION read_meter(node uuid, worker bigint, is_up boolean, moment timestamptz) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    meter meters;
BEGIN
    SELECT * INTO meter FROM meters WHERE node_id = node AND generation = worker AND read_at < moment FOR UPDATE;
    IF NOT FOUND THEN
        RETURN;
    END IF;

    IF NOT (is_up AND meter.was_up) THEN
        PERFORM refund_outage(node, meter.read_at, moment);
    END IF;
    UPDATE meters SET read_at = moment, was_up = is_up WHERE node_id = node;
END $$;

-- A node that is not ready counts as down, since after a boot its worker has yet to find that the VMs are gone.
CREATE OR REPLACE FUNCTION read_all_meters(moment timestamptz) RETURNS void LANGUAGE sql AS $$
    SELECT read_meter(id, generation, ready AND worker_is_alive(lock_key), moment)
    FROM (SELECT * FROM nodes WHERE removed_at IS NULL ORDER BY id) AS each_node
$$;

-- A worker calls this every few seconds. The commit is not flushed, since a lost reading only refunds a little more.
CREATE OR REPLACE FUNCTION report_uptime(node uuid) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = public, pg_temp AS $$
BEGIN
    SET LOCAL synchronous_commit = off;

    INSERT INTO meters SELECT id, generation, clock_timestamp(), ready FROM nodes WHERE id = node
    ON CONFLICT (node_id) DO UPDATE
    SET generation = excluded.generation, read_at = excluded.read_at, was_up = excluded.was_up
    WHERE meters.generation <> excluded.generation;

    PERFORM read_meter(id, generation, ready, clock_timestamp()) FROM nodes WHERE id = node;
END $$;

-- A new worker, a node that becomes ready and a fence each end a time in which the node was down. The meter is read
-- then, before the sandboxes' states change.
CREATE OR REPLACE FUNCTION end_outage() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = public, pg_temp AS $$
BEGIN
    PERFORM read_meter(OLD.id, OLD.generation, false, clock_timestamp());
    UPDATE meters SET was_up = NEW.ready WHERE node_id = NEW.id;
    RETURN NULL;
END $$;

CREATE OR REPLACE TRIGGER metered AFTER UPDATE OF generation, ready, fenced_at ON nodes
    FOR EACH ROW
    WHEN (OLD.generation <> NEW.generation OR (NEW.ready AND NOT OLD.ready)
        OR (NEW.fenced_at IS NOT NULL AND OLD.fenced_at IS NULL))
    EXECUTE FUNCTION end_outage();
