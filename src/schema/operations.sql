-- The queues of operations: their histories, and how a worker hears that it has work.

CREATE OR REPLACE FUNCTION record_operation_event() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO operation_events (operation_id, sequence, event_type, state)
    SELECT NEW.id, coalesce(max(sequence), 0) + 1,
        'operation.' || CASE
            WHEN TG_OP = 'INSERT' THEN 'created'
            WHEN NEW.state = 'queued' THEN 'requeued'
            WHEN NEW.state = 'running' THEN 'claimed'
            WHEN NEW.state = 'succeeded' THEN 'completed'
            ELSE NEW.state
        END,
        NEW.state
    FROM operation_events WHERE operation_id = NEW.id;

    PERFORM pg_notify('sandbox_changed', NEW.sandbox_id::text);
    IF TG_OP = 'INSERT' THEN
        PERFORM pg_notify('operation_queued', NEW.sandbox_id::text);
    END IF;
    RETURN NULL;
END $$;

CREATE OR REPLACE TRIGGER created AFTER INSERT ON operations
    FOR EACH ROW EXECUTE FUNCTION record_operation_event();
CREATE OR REPLACE TRIGGER changed AFTER UPDATE OF state ON operations
    FOR EACH ROW WHEN (OLD.state <> NEW.state) EXECUTE FUNCTION record_operation_event();

-- Makes the worker of the sandbox's node look at the sandbox's queue. In a rack, where nodes have addresses,
-- each worker has a channel of its own, so that an operation does not wake all of them.
CREATE OR REPLACE FUNCTION notify_worker(sandbox uuid) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = public, pg_temp AS $$
BEGIN
    PERFORM pg_notify(
        CASE WHEN address IS NULL THEN 'operation_queued' ELSE 'operation_queued_' || lock_key END,
        sandbox::text)
    FROM sandboxes JOIN nodes ON nodes.id = node_id WHERE sandboxes.id = sandbox;
END $$;

-- The creates of a fork's children cannot start before the parent's snapshot exists, so their workers are
-- told again when the fork ends.
CREATE OR REPLACE FUNCTION notify_fork_children() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM notify_worker(sandbox_id) FROM operations WHERE group_id = NEW.id;
    RETURN NULL;
END $$;

CREATE OR REPLACE TRIGGER forked AFTER UPDATE OF completed_at ON operations
    FOR EACH ROW WHEN (NEW.verb = 'fork') EXECUTE FUNCTION notify_fork_children();

-- A create that takes an active spare, and asks for nothing that the spare lacks, leaves the worker nothing
-- to do. space-api, which may not otherwise write a sandbox's state, ends such a create as it accepts it. The
-- operation still passes through 'running', so that its history looks like any other's.
CREATE OR REPLACE FUNCTION finish_warm_create(sandbox uuid, operation uuid) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = public, pg_temp AS $$
BEGIN
    UPDATE operations SET state = 'running', started_at = now() WHERE id = operation;

    UPDATE sandboxes SET state = 'running', idle_check_at = now() + interval '1 second'
    WHERE id = sandbox AND state = 'creating';

    UPDATE operations
    SET state = 'succeeded', result_state = 'running', input = NULL, completed_at = clock_timestamp()
    WHERE id = operation;
END $$;
