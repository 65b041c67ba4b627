-- What a pod of the Helm chart does as it starts and as it ends. See src/admin/container/lifecycle.c.

-- Makes an admin key of the Secret's, in place of the one that the Secret had before. A key that has been revoked
-- stays so, since the Secret's has not changed.
CREATE OR REPLACE FUNCTION take_given_key(key_name text, wanted jsonb) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    last jsonb := (SELECT given_keys->key_name FROM rack FOR NO KEY UPDATE);
    key uuid := gen_random_uuid();
BEGIN
    IF last->'hash' IS NOT DISTINCT FROM wanted->'hash' THEN
        RETURN;
    END IF;

    DELETE FROM api_keys WHERE id = (last->>'id')::uuid;
    INSERT INTO organizations (id, name) VALUES (gen_random_uuid(), 'default') ON CONFLICT DO NOTHING;
    INSERT INTO api_keys (id, organization_id, name, role, prefix, key_hash, scopes)
    SELECT key, id, key_name, 'admin', wanted->>'prefix', wanted->>'hash', wanted->'scopes'
    FROM organizations WHERE name = 'default' AND wanted ? 'hash'
    ON CONFLICT DO NOTHING;
    UPDATE rack
    SET given_keys = given_keys || jsonb_build_object(key_name, jsonb_strip_nulls(
        jsonb_build_object('id', key, 'hash', wanted->'hash')));
END $$;

-- Returns whether the pod has another pool than it had, as on another machine. Its sandboxes then come back from the
-- store, like those of a node whose disks are gone. A pod that was scaled away comes back as the same, empty node.
CREATE OR REPLACE FUNCTION pod_arrive(node uuid, pool uuid) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    before nodes := (SELECT nodes FROM nodes WHERE id = node);
    has_new_pool boolean := coalesce(before.pool_id <> pool AND before.removed_at IS NULL, false);
BEGIN
    IF has_new_pool THEN
        PERFORM FROM fence_node(node, true);
    END IF;

    -- The worker fills in the rest. It also lifts a fence, once it has removed what is no longer this node's.
    INSERT INTO nodes (id, vcpu, memory_mib, disk_mib, pool_id) VALUES (node, 0, 0, 0, pool)
    ON CONFLICT (id) DO UPDATE
    SET pool_id = pool, removed_at = NULL, cordoned_before_leaving = NULL, draining_since = NULL, drain_problem = NULL,
        ready = false, driver_reason = NULL,
        is_cordoned = before.removed_at IS NULL AND coalesce(before.cordoned_before_leaving, before.is_cordoned);
    RETURN has_new_pool;
END $$;

CREATE OR REPLACE FUNCTION pod_begin_leaving(node uuid) RETURNS void LANGUAGE sql AS $$
    UPDATE nodes SET cordoned_before_leaving = coalesce(cordoned_before_leaving, is_cordoned), is_cordoned = true
    WHERE id = node
$$;

CREATE OR REPLACE FUNCTION pod_describe(node uuid) RETURNS jsonb LANGUAGE sql AS $$
    SELECT jsonb_build_object(
        'is_ready', ready AND is_alive(nodes),
        'driver_reason', driver_reason,
        'is_draining', draining_since IS NOT NULL AND is_alive(nodes),
        'drain_problem', drain_problem,
        'store_problem', store_problem,
        'has_store', store IS NOT NULL,
        'has_database', coalesce(primary_node = node, false),
        'holdings', (SELECT count(*) FROM sandboxes WHERE node_id = node AND state <> 'deleted')
            + (SELECT count(*) FROM volumes WHERE node_id = node AND deleted_at IS NULL),
        'unstored_snapshots', (SELECT count(*) FROM unstored_snapshots WHERE node_id = node),
        'others', (
            SELECT jsonb_build_object(
                'ready', count(*) FILTER (WHERE node_state(other) = 'ready'),
                'staying', count(*) FILTER (WHERE cordoned_before_leaving IS NULL),
                'leaving', count(*) FILTER (WHERE cordoned_before_leaving IS NOT NULL AND is_alive(other)))
            FROM nodes AS other WHERE id <> node AND removed_at IS NULL))
    FROM nodes, rack WHERE id = node
$$;

-- Returns whether the node was empty, and so is removed.
CREATE OR REPLACE FUNCTION pod_depart(node uuid) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    PERFORM lock_capacity(node, NULL);
    IF NOT pod_describe(node) @> '{"holdings": 0, "unstored_snapshots": 0, "has_database": false}' THEN
        RETURN false;
    END IF;
    PERFORM remove_node(node);
    RETURN true;
END $$;
