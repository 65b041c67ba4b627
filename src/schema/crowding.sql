-- Crowding: an organization that has no quota for a resource may use nearly all that a node has of it, but must
-- leave the last eighth to the others. is_crowding() in src/lib/model/admission.h has the rule.

CREATE OR REPLACE FUNCTION must_leave_room(organization uuid, quota text) RETURNS boolean
LANGUAGE sql STABLE SECURITY DEFINER
RETURN EXISTS (SELECT FROM organizations WHERE id = organization AND NOT limits ? quota)
    AND EXISTS (SELECT FROM organizations WHERE id <> organization);

-- What a node has promised to an organization of vcpu, memory_mib or disk_mib, but for one sandbox or volume.
CREATE OR REPLACE FUNCTION promised_to(organization uuid, node uuid, but uuid, resource text) RETURNS bigint
LANGUAGE sql STABLE SECURITY DEFINER
RETURN CASE resource WHEN 'disk_mib' THEN (
    SELECT coalesce(sum(disk_mib), 0) FROM sandboxes
    WHERE organization_id = organization AND node_id = node AND state <> 'deleted' AND state <> 'failed'
        AND id IS DISTINCT FROM but
) + (
    SELECT coalesce(sum(size_mib), 0) FROM volumes
    WHERE organization_id = organization AND node_id = node AND deleted_at IS NULL AND id IS DISTINCT FROM but
) ELSE (
    SELECT coalesce(sum(CASE resource WHEN 'vcpu' THEN resident.vcpu ELSE resident.memory_mib END), 0)
    FROM resident_sandboxes AS resident JOIN sandboxes USING (id)
    WHERE organization_id = organization AND resident.node_id = node AND id IS DISTINCT FROM but
) END;

-- Disks are thin, so the rule also goes by the room that an organization really holds in the pool.

-- The node may be null on a node that is in no rack.
CREATE OR REPLACE FUNCTION crowds_pool(organization uuid, node uuid) RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN EXISTS (SELECT FROM pool_status WHERE node_id = coalesce(node, node_id) AND organization = ANY (crowded_by));
END $$;

-- The organizations that could hold a quarter of a node's pool, with what to measure to find out.
CREATE OR REPLACE FUNCTION possible_crowders(node uuid, total_mib bigint)
RETURNS TABLE (organization uuid, names jsonb, without jsonb)
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = public, pg_temp AS $$
    SELECT organizations.id, to_jsonb(ARRAY(
        SELECT 'machines/' || id FROM sandboxes
        WHERE organization_id = organizations.id AND node_id = node AND state <> 'deleted'
        UNION ALL SELECT 'volumes/' || id FROM volumes WHERE organization_id = organizations.id AND node_id = node
        UNION ALL SELECT 'blobs/' || id FROM blobs WHERE organization_id = organizations.id
        UNION ALL SELECT 'snapshots/' || snapshot_id FROM storage_charges
        WHERE organization_id = organizations.id AND snapshot_id IS NOT NULL
    )), to_jsonb(ARRAY(
        SELECT 'templates/' || digest FROM templates
        UNION ALL SELECT 'snapshots/' || id FROM snapshots
        WHERE node_id = node AND ready AND kind <> 'sandbox'
            AND NOT EXISTS (SELECT FROM storage_charges WHERE snapshot_id = snapshots.id)
    ))
    FROM organizations
    WHERE must_leave_room(id, 'storage_mib') AND total_mib / 4 < promised_to(id, node, NULL, 'disk_mib')
        + (SELECT sum(value::bigint) FROM jsonb_each_text(charged_storage(id)))
$$;
