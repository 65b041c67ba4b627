-- Fencing: giving up on a node, and rescuing its sandboxes.
--
-- A node that has gone silent may be dead, or only cut off with its VMs still running. Fencing does not need
-- to know which. A worker's every write names the generation of the sandbox that it knows, and fencing raises
-- the generation of each sandbox that it takes away, so nothing that the old node does afterwards counts.
--
-- The one thing that the operator must say is whether the node's disks are gone for good. If they may return,
-- a sandbox that slept stays with them unless the object store has all of it, so no data is given up. If they
-- are gone, each sandbox goes back to the last snapshot that was uploaded, or fails if there is none.

CREATE OR REPLACE FUNCTION enqueue(sandbox sandboxes, verb text, reason text) RETURNS void LANGUAGE sql AS $$
    INSERT INTO operations (id, organization_id, sandbox_id, verb, reason)
    VALUES (new_id(), sandbox.organization_id, sandbox.id, verb, reason)
$$;

-- Fails a sandbox's whole queue, but for a delete, which any node can finish.
CREATE OR REPLACE FUNCTION fail_operations(sandbox uuid, message text) RETURNS void LANGUAGE sql AS $$
    UPDATE operations
    SET state = 'failed', error_code = 'service_unavailable', error_message = message, input = NULL,
        completed_at = now(), updated_at = now()
    WHERE sandbox_id = sandbox AND completed_at IS NULL AND verb <> 'delete'
$$;

-- Tells the right worker of a new operation. No worker would ever run one on a fenced node, so there a delete
-- takes its sandbox to another node, an arrive waits for the node's return, and anything else fails.
CREATE OR REPLACE FUNCTION route_operation() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = public, pg_temp AS $$
DECLARE
    home record;
BEGIN
    SELECT nodes.id, lock_key, fenced_at INTO home
    FROM sandboxes JOIN nodes ON nodes.id = node_id WHERE sandboxes.id = NEW.sandbox_id;

    IF home.fenced_at IS NULL THEN
        PERFORM notify_or_defer('operation_queued_' || home.lock_key, NEW.sandbox_id::text) WHERE home.id IS NOT NULL;
    ELSIF NEW.verb = 'delete' THEN
        PERFORM move_sandbox(NEW.sandbox_id, coalesce(choose_node('{}'), home.id), NULL);
    ELSIF NEW.verb <> 'arrive' THEN
        PERFORM fail_operations(NEW.sandbox_id, 'the sandbox''s files are on a node that is fenced');
    END IF;
    RETURN NULL;
END $$;

CREATE OR REPLACE TRIGGER routed AFTER INSERT ON operations
    FOR EACH ROW EXECUTE FUNCTION route_operation();

-- A node that stands alone does not pay for that trigger. Founding a rack enables it.
DO $$ BEGIN
    IF NOT EXISTS (SELECT FROM rack) THEN
        ALTER TABLE operations DISABLE TRIGGER routed;
    END IF;
END $$;

-- Rescues one locked sandbox of a fenced node. Returns whether it should be woken where it is now.
CREATE OR REPLACE FUNCTION rescue_sandbox(lost sandboxes, disks_are_gone boolean) RETURNS boolean
LANGUAGE plpgsql AS $$
DECLARE
    pending text[] := ARRAY(SELECT verb FROM operations WHERE sandbox_id = lost.id AND completed_at IS NULL);
    is_being_deleted boolean := 'delete' = ANY (pending);
    was_asleep boolean := lost.state IN ('suspended', 'stopped');
    wakes boolean := lost.state IN ('running', 'resuming', 'restoring', 'starting')
        OR (lost.state <> 'creating' AND pending && waking_verbs());

    -- The snapshot that it comes back from: one that has all of it, or else its last one, if that is allowed.
    whole uuid := coalesce(lost.arrives_from, stored_whole(lost.id));
    origin snapshots := (
        SELECT snapshots FROM snapshots
        WHERE id = coalesce(whole, CASE WHEN disks_are_gone OR NOT was_asleep THEN last_stored(lost.id) END));
    has_memory boolean := origin.kit <> '';

    -- A node that cannot run the saved memory can still boot the disk.
    needs jsonb := wish_to_move(lost, origin.id, wakes);
    node uuid := coalesce(
        choose_node(needs), choose_node(needs - 'memory'), CASE WHEN disks_are_gone THEN lost.node_id END);
BEGIN
    PERFORM fail_operations(lost.id, 'the sandbox''s node was lost');
    UPDATE operations SET state = 'queued' WHERE sandbox_id = lost.id AND completed_at IS NULL;

    IF lost.state IN ('deleting', 'failed') THEN
        -- It has no files that anyone wants.
        origin := NULL;
    ELSIF lost.state = 'creating' OR (origin.id IS NULL AND disks_are_gone) THEN
        -- Nothing is left of it.
        origin := NULL;
        UPDATE sandboxes
        SET state = 'failed', snapshot_id = NULL, state_reason = 'node_lost', updated_at = now(),
            state_message = 'its node was lost, and the store had no snapshot of it'
        WHERE id = lost.id;
    ELSIF origin.id IS NULL OR node IS NULL THEN
        -- It has nothing to come back from, or nowhere to go, so it waits for its node.
        origin := NULL;
        node := NULL;
        UPDATE sandboxes
        SET generation = generation + 1, state_reason = 'node_lost', updated_at = now(),
            state = CASE WHEN state = 'restoring' AND snapshot_id IS NOT NULL THEN 'suspended' ELSE 'stopped' END,
            snapshot_id = CASE state WHEN 'restoring' THEN snapshot_id END,
            state_message = 'its node was lost; its disk is there, and it can start when the node is back'
        WHERE id = lost.id AND NOT was_asleep;
    ELSIF whole IS NULL THEN
        -- It goes back in time.
        UPDATE sandboxes
        SET state = CASE WHEN has_memory THEN 'suspended' ELSE 'stopped' END,
            snapshot_id = CASE WHEN has_memory THEN origin.id END,
            vcpu = origin.vcpu, memory_mib = origin.memory_mib, state_reason = 'node_lost', updated_at = now(),
            state_message = 'its node was lost; it is back at its snapshot of '
                || to_char(origin.created_at AT TIME ZONE 'UTC', 'YYYY-MM-DD HH24:MI:SS "UTC"')
        WHERE id = lost.id;
    END IF;

    -- A command survives only if it had started when the memory was saved.
    UPDATE sessions SET state = 'closed', request = NULL, updated_at = now()
    WHERE sandbox_id = lost.id AND state IN ('attaching', 'open') AND target IS NULL AND NOT was_asleep
        AND NOT coalesce(has_memory AND first_attached_at <= origin.created_at, false);

    -- A hidden sandbox served a build or a transfer, which has ended with the node.
    IF NOT is_visible(lost.api) AND NOT is_being_deleted THEN
        PERFORM enqueue(lost, 'delete', 'node_lost');
    ELSIF node IS NOT NULL OR is_being_deleted THEN
        PERFORM move_sandbox(lost.id, coalesce(node, choose_node('{}'), lost.node_id), origin.id);
    END IF;
    IF origin.id IS NULL OR NOT is_visible(lost.api) OR is_being_deleted THEN
        RETURN false;
    END IF;

    -- Others may read its volumes while it sleeps, so those must be downloaded now.
    IF lost.volumes IS NOT NULL AND NOT wakes THEN
        PERFORM enqueue(lost, 'arrive', 'node_lost');
    END IF;
    RETURN wakes;
END $$;

-- Gives the node's uploaded captures to another node, which will delete them once they are unused.
CREATE OR REPLACE FUNCTION hand_over_captures(node uuid) RETURNS void LANGUAGE sql AS $$
    UPDATE snapshots SET node_id = coalesce((SELECT choose_node('{}')), node)
    WHERE node_id = node AND kind = 'capture' AND stored_at IS NOT NULL
$$;

-- Returns the sandboxes that should be woken. It may be repeated, as when the disks turn out to be gone.
CREATE OR REPLACE FUNCTION fence_node(node uuid, disks_are_gone boolean) RETURNS SETOF uuid
LANGUAGE plpgsql SECURITY DEFINER SET search_path = public, pg_temp AS $$
DECLARE
    lost sandboxes;
BEGIN
    -- Sandboxes are locked before their node, in the same order as a wake locks them.
    PERFORM FROM sandboxes WHERE node_id = node AND state <> 'deleted' ORDER BY id FOR NO KEY UPDATE;
    UPDATE nodes
    SET fenced_at = coalesce(fenced_at, now()), is_cordoned = true, draining_since = NULL, ready = false
    WHERE id = node;

    -- The work that was under way there ends.
    DELETE FROM spares WHERE node_id = node;
    UPDATE builds
    SET state = 'error', error = 'the node that ran the build was lost', recipe = NULL, updated_at = now()
    WHERE node_id = node AND state = 'building';
    UPDATE blobs SET expires_at = now() WHERE node_id = node;
    UPDATE parcels SET state = 'doomed' WHERE node_id = node AND state = 'uploading';
    PERFORM hand_over_captures(node);

    -- The sandboxes that were used last get the first pick of the remaining room.
    FOR lost IN
        SELECT * FROM sandboxes WHERE node_id = node AND state <> 'deleted' ORDER BY accessed_at DESC
    LOOP
        IF rescue_sandbox(lost, disks_are_gone) THEN
            RETURN NEXT lost.id;
        END IF;
    END LOOP;

    -- A volume with no owner can move only if it had not yet been downloaded, and so cannot have changed.
    UPDATE volumes SET node_id = coalesce((SELECT choose_node('{}')), node)
    WHERE node_id = node AND arrives_from IS NOT NULL
        AND id IN (SELECT id FROM volume_status WHERE owner_id IS NULL);

    IF disks_are_gone THEN
        UPDATE volumes SET deleted_at = now() WHERE node_id = node AND arrives_from IS NULL AND deleted_at IS NULL;
        -- A base snapshot with no CPU model matches no create, and its worker deletes it.
        UPDATE snapshots SET cpu = '' WHERE node_id = node AND kind = 'base';
        DELETE FROM holdings WHERE node_id = node;
    END IF;
END $$;

-- For a node that was restored from a backup of the rack, which has the database but no pool. That backup was
-- still being made when the database was copied, and has evidently been finished.
CREATE OR REPLACE FUNCTION start_over(node uuid) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = public, pg_temp AS $$
BEGIN
    PERFORM FROM fence_node(node, true);
    UPDATE nodes SET is_cordoned = false WHERE id = node;
    UPDATE rack SET epoch = next_epoch(epoch), primary_node = node, standby_node = NULL;
    PERFORM finish_backup();
END $$;

-- The node's row stays, since deleted sandboxes refer to it.
CREATE OR REPLACE FUNCTION remove_node(node uuid) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = public, pg_temp AS $$
BEGIN
    PERFORM FROM fence_node(node, true);
    DELETE FROM snapshots
    WHERE node_id = node AND NOT EXISTS (SELECT FROM sandboxes WHERE snapshot_id = snapshots.id);
    DELETE FROM volumes WHERE node_id = node;
    DELETE FROM blobs WHERE node_id = node;
    DELETE FROM node_templates WHERE node_id = node;
    UPDATE rack SET standby_node = NULL WHERE standby_node = node;
    UPDATE nodes SET removed_at = now() WHERE id = node;
END $$;
