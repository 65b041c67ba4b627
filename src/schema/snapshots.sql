-- Snapshots and checkpoints, and when they become garbage. A row of snapshots is of one of three kinds:
--
--   base     A template's VM just after its boot, from which new sandboxes are restored.
--   capture  A disk, and perhaps memory, that belongs to no one sandbox: a template's layer, a checkpoint, or
--            the parent of a fork. It lasts for as long as anything refers to it.
--   sandbox  What one sandbox is suspended in.
--
-- Workers delete what the views here list, whenever the channel "garbage" is notified.

-- Checkpoints.

-- A checkpoint has the ID of the operation that makes it, and ends with that operation. A sandbox keeps only
-- its last failed checkpoint, and as many periodic ones as its policy says.
CREATE OR REPLACE FUNCTION finish_checkpoint() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = public, pg_temp AS $$
BEGIN
    DELETE FROM checkpoints WHERE sandbox_id = NEW.sandbox_id AND state = 'failed';

    UPDATE checkpoints
    SET state = CASE NEW.state WHEN 'succeeded' THEN 'ready' ELSE 'failed' END,
        failure_reason = NEW.error_message,
        shape = (
            SELECT jsonb_build_object('vcpu', vcpu, 'memory_mib', memory_mib, 'disk_mib', disk_mib)
            FROM snapshots WHERE snapshots.id = NEW.id)
    WHERE id = NEW.id;

    DELETE FROM checkpoints WHERE id IN (
        SELECT id FROM checkpoints WHERE sandbox_id = NEW.sandbox_id AND is_periodic AND state = 'ready'
        ORDER BY id DESC
        OFFSET coalesce(
            (SELECT (checkpoint_policy->>'keep')::integer FROM sandboxes WHERE id = NEW.sandbox_id),
            2147483647));
    RETURN NULL;
END $$;

CREATE OR REPLACE TRIGGER checkpointed AFTER UPDATE OF completed_at ON operations
    FOR EACH ROW WHEN (NEW.verb = 'checkpoint') EXECUTE FUNCTION finish_checkpoint();

CREATE OR REPLACE FUNCTION drop_checkpoints() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM checkpoints WHERE sandbox_id = NEW.id;
    RETURN NULL;
END $$;

CREATE OR REPLACE TRIGGER deleted AFTER UPDATE OF state ON sandboxes
    FOR EACH ROW WHEN (NEW.state = 'deleted') EXECUTE FUNCTION drop_checkpoints();

-- Garbage.

-- A capture whose used_at lies in the future is being made, or is about to get its first user.
CREATE OR REPLACE VIEW unused_captures AS
SELECT id, node_id FROM snapshots
WHERE kind = 'capture' AND used_at <= now() AND id::text NOT IN (
    SELECT capture FROM (
        SELECT manifest->>'image' FROM builds
        UNION ALL SELECT manifest->>'image' FROM build_cache
        UNION ALL SELECT manifest->>'image' FROM sandboxes WHERE state = 'creating'
        UNION ALL SELECT snapshot_id::text FROM sandboxes WHERE snapshot_id IS NOT NULL
        UNION ALL SELECT input->>'capture' FROM operations WHERE completed_at IS NULL
        UNION ALL SELECT id::text FROM checkpoints WHERE state <> 'failed'
        UNION ALL SELECT snapshot_id::text FROM spares
        UNION ALL SELECT arrives_from::text FROM sandboxes
            WHERE arrives_from IS NOT NULL AND state <> 'deleted'
        UNION ALL SELECT arrives_from::text FROM volumes
    ) AS used (capture)
    WHERE capture IS NOT NULL);

-- A sandbox's own snapshots that it no longer needs. In a rack, the last one that reached the object store
-- stays until a later one is there too, since the sandbox goes back to it if its node is lost.
CREATE OR REPLACE VIEW old_snapshots AS
SELECT snapshots.id, sandbox_id, sandboxes.node_id
FROM snapshots JOIN sandboxes ON sandboxes.id = sandbox_id
WHERE snapshots.id IS DISTINCT FROM snapshot_id AND snapshots.id IS DISTINCT FROM arrives_from
    AND (stored_at IS NULL OR EXISTS (
        SELECT FROM snapshots AS later
        WHERE later.sandbox_id = snapshots.sandbox_id AND later.stored_at IS NOT NULL
            AND later.created_at > snapshots.created_at));

-- The triggers below fire where a reference to a capture ends.

-- A manifest's image is a capture's ID, which has 36 characters, or else the digest of a stock disk.
CREATE OR REPLACE TRIGGER released AFTER UPDATE OF state, snapshot_id ON sandboxes
    FOR EACH ROW
    WHEN (length(NEW.manifest->>'image') = 36
        AND (OLD.snapshot_id <> NEW.snapshot_id OR NEW.state = 'deleted'))
    EXECUTE FUNCTION announce('garbage');

CREATE OR REPLACE FUNCTION announce_left_capture() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pg_notify('garbage', '') FROM snapshots WHERE id = OLD.snapshot_id AND kind = 'capture';
    RETURN NULL;
END $$;

CREATE OR REPLACE TRIGGER left_capture AFTER UPDATE OF snapshot_id ON sandboxes
    FOR EACH ROW WHEN (OLD.snapshot_id IS NOT NULL AND OLD.snapshot_id IS DISTINCT FROM NEW.snapshot_id)
    EXECUTE FUNCTION announce_left_capture();

CREATE OR REPLACE TRIGGER dropped AFTER DELETE ON checkpoints
    FOR EACH ROW EXECUTE FUNCTION announce('garbage');
CREATE OR REPLACE TRIGGER dropped AFTER UPDATE OF completed_at ON operations
    FOR EACH ROW WHEN (OLD.input ? 'capture' AND NEW.verb <> 'capture') EXECUTE FUNCTION announce('garbage');
CREATE OR REPLACE TRIGGER arrived AFTER UPDATE OF arrives_from ON sandboxes
    FOR EACH ROW WHEN (OLD.arrives_from IS DISTINCT FROM NEW.arrives_from)
    EXECUTE FUNCTION announce('garbage');
CREATE OR REPLACE TRIGGER arrived AFTER UPDATE OF arrives_from ON volumes
    EXECUTE FUNCTION announce('garbage');
