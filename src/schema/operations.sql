-- The queues of operations: their histories, and how a worker hears that it has work.

CREATE OR REPLACE FUNCTION record_operation_event() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    -- A create that add_sandbox() has ended at once gets the history of any other.
    IF TG_OP = 'INSERT' AND NEW.verb = 'create' AND NEW.state = 'succeeded' AND NEW.sandbox_id IS NOT NULL THEN
        INSERT INTO operation_events (operation_id, sequence, event_type, state)
        VALUES (NEW.id, 1, 'operation.created', 'queued'), (NEW.id, 2, 'operation.claimed', 'running'),
            (NEW.id, 3, 'operation.completed', 'succeeded');
    ELSE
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
    END IF;

    PERFORM notify_or_defer('sandbox_changed', NEW.sandbox_id::text);
    IF TG_OP = 'INSERT' THEN
        PERFORM notify_or_defer('operation_queued', NEW.sandbox_id::text);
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
