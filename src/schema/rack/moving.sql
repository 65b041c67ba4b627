-- Moving a sandbox to another node.
--
-- A move only changes rows. The sandbox gets its new node_id, and in arrives_from the snapshot that its files
-- are to be made from, its origin. The new node's worker downloads that when the sandbox is next needed.

-- What a sandbox and the volumes that it owns ask of placement. It needs CPUs and memory only if it wakes.
CREATE OR REPLACE FUNCTION wish_to_move(sandbox sandboxes, origin uuid, wakes boolean) RETURNS jsonb
LANGUAGE sql STABLE AS $$
    SELECT jsonb_build_object(
        'vcpu', sandbox.vcpu * wakes::integer,
        'memory_mib', sandbox.memory_mib * wakes::integer,
        'disk_mib', sandbox.disk_mib
            + (SELECT coalesce(sum(size_mib), 0) FROM volume_status WHERE owner_id = sandbox.id),
        'digest', sandbox.template_digest,
        'memory', origin,
        'prefers', CASE WHEN sandbox.volumes IS NOT NULL THEN volume_home(sandbox.organization_id) END)
$$;

-- The caller has locked the sandbox's row. The generation rises, so if the old node still runs a VM, its
-- worker can write nothing more about it. Without an origin, the sandbox's files and volumes stay behind.
CREATE OR REPLACE FUNCTION move_sandbox(sandbox uuid, node uuid, origin uuid) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    old_node uuid := (SELECT node_id FROM sandboxes WHERE id = sandbox);
    owned_volumes uuid[] := ARRAY(SELECT id FROM volume_status WHERE owner_id = sandbox AND origin IS NOT NULL);
BEGIN
    -- These rows lead the old node to remove its copies.
    INSERT INTO holdings (node_id, area, id)
    SELECT old_node, 'machines', sandbox
    UNION ALL SELECT old_node, 'snapshots', id FROM snapshots WHERE sandbox_id = sandbox
    UNION ALL SELECT old_node, 'volumes', unnest(owned_volumes)
    ON CONFLICT DO NOTHING;

    UPDATE snapshots SET node_id = node WHERE sandbox_id = sandbox;
    UPDATE volumes SET node_id = node, arrives_from = origin WHERE id = ANY (owned_volumes);
    UPDATE sandboxes SET node_id = node, generation = generation + 1, arrives_from = origin WHERE id = sandbox;
    PERFORM notify_worker(sandbox), pg_notify('sandbox_changed', sandbox::text), pg_notify('idle_changed', '');
END $$;

-- Gives the node on which a locked, sleeping sandbox is to wake. The sandbox moves only if its own node cannot
-- take it, the object store has all of it, its queue is empty, and another node has room.
CREATE OR REPLACE FUNCTION settle_for_wake(sandbox uuid, OUT node uuid, OUT is_fenced boolean)
LANGUAGE plpgsql SECURITY DEFINER SET search_path = public, pg_temp AS $$
DECLARE
    sleeper sandboxes := (SELECT sandboxes FROM sandboxes WHERE id = sandbox);
    home nodes := (SELECT nodes FROM nodes WHERE id = sleeper.node_id);
    origin uuid := stored_whole(sandbox);
    needs jsonb := wish_to_move(sleeper, origin, true);
    other uuid;
BEGIN
    node := home.id;
    is_fenced := home.fenced_at IS NOT NULL;

    -- Its own node has counted its disk already.
    IF origin IS NULL
        OR EXISTS (SELECT FROM operations WHERE sandbox_id = sandbox AND completed_at IS NULL)
        OR (node_state(home) = 'ready' AND room_after(home.id, needs - 'disk_mib') >= 0)
    THEN
        RETURN;
    END IF;

    other := choose_node(needs);
    IF other <> home.id AND room_after(other, needs) >= 0 THEN
        PERFORM move_sandbox(sandbox, other, origin);
        node := other;
        is_fenced := false;
    END IF;
END $$;
