-- What a rack keeps in its object store.
--
-- A row of parcels is one uploaded directory of a pool: snapshots/ID, templates/DIGEST or kits/DIGEST. It may
-- be a difference from a parent parcel, and its memory may need a kit's parcel. It is 'uploading', then
-- 'ready', perhaps 'damaged', and at last 'doomed', which means that a worker is to delete its objects. One that
-- a backup refers to waits before that, as backups.sql describes.
--
-- A row of holdings is a directory in a node's pool that no other row would lead that node to remove, such as
-- a downloaded snapshot, or the files of a sandbox that has moved away.

-- The directories that a new snapshot shares blocks with, the nearest first, if its VM came from that origin:
-- a snapshot's ID, or the digest of a stock disk. A sandbox's own earlier snapshots are left out, because they
-- will be deleted. The list stays short, because a node may have to download all of it.
CREATE OR REPLACE FUNCTION ancestors_from(origin text) RETURNS jsonb LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF length(origin) <> 36 THEN
        RETURN jsonb_build_array('templates/' || origin);
    END IF;
    RETURN (
        SELECT CASE
            WHEN kind = 'sandbox' OR jsonb_array_length(theirs) >= 4 THEN theirs
            ELSE jsonb_build_array('snapshots/' || id) || theirs
        END
        FROM snapshots, coalesce(ancestors, jsonb_build_array('templates/' || template_digest)) AS theirs
        WHERE id = origin::uuid);
END $$;

-- What waits to be uploaded. A base snapshot has no sandbox_id, and an index has this same condition.
CREATE OR REPLACE VIEW unstored_snapshots AS
SELECT id, sandbox_id, node_id, created_at FROM snapshots
WHERE sandbox_id IS NOT NULL AND stored_at IS NULL AND ready
    AND (kind = 'capture'
        OR EXISTS (SELECT FROM sandboxes WHERE id = sandbox_id AND snapshot_id = snapshots.id));

-- Keeps snapshots.stored_at set for as long as the snapshot has a parcel that is ready. A damaged parcel is
-- announced, so that a node which has the directory uploads it again.
CREATE OR REPLACE FUNCTION track_parcel() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF starts_with(NEW.name, 'snapshots/') THEN
        UPDATE snapshots SET stored_at = CASE
            WHEN EXISTS (SELECT FROM parcels WHERE name = NEW.name AND state = 'ready')
            THEN coalesce(stored_at, now())
        END
        WHERE id = split_part(NEW.name, '/', 2)::uuid;
    END IF;
    IF NEW.state = 'damaged' THEN
        PERFORM pg_notify('rack_changed', '');
    END IF;
    RETURN NULL;
END $$;

CREATE OR REPLACE TRIGGER changed AFTER UPDATE OF state ON parcels
    FOR EACH ROW WHEN (OLD.state <> NEW.state) EXECUTE FUNCTION track_parcel();

-- Of a sandbox's own snapshots and its checkpoints, the newest that is in the object store.
CREATE OR REPLACE FUNCTION last_stored(sandbox uuid) RETURNS uuid LANGUAGE sql STABLE
RETURN (
    SELECT id FROM (
        SELECT id, created_at FROM snapshots WHERE sandbox_id = sandbox AND stored_at IS NOT NULL
        UNION ALL
        SELECT id, snapshots.created_at FROM checkpoints JOIN snapshots USING (id)
        WHERE checkpoints.sandbox_id = sandbox AND stored_at IS NOT NULL
    ) AS stored
    ORDER BY created_at DESC LIMIT 1);

-- The snapshot in the object store that holds all of a sandbox as it is now, or null if there is none.
CREATE OR REPLACE FUNCTION stored_whole(sandbox uuid) RETURNS uuid LANGUAGE sql STABLE
RETURN (
    SELECT snapshots.id FROM sandboxes
    JOIN snapshots ON snapshots.id = coalesce(arrives_from, CASE state WHEN 'suspended' THEN snapshot_id END)
    WHERE sandboxes.id = sandbox AND stored_at IS NOT NULL);

-- What a sandbox's record says only in a rack.
CREATE OR REPLACE FUNCTION rack_conditions(sandbox uuid) RETURNS jsonb
LANGUAGE sql SECURITY DEFINER SET search_path = public, pg_temp AS $$
    SELECT jsonb_build_object(
        'node_state', node_state(nodes),
        'is_stored', stored_whole(sandbox) IS NOT NULL,
        'last_stored_at', (
            SELECT to_char(created_at AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS.US"Z"') FROM snapshots
            WHERE id = coalesce(stored_whole(sandbox), last_stored(sandbox))))
    FROM sandboxes JOIN nodes ON nodes.id = node_id WHERE sandboxes.id = sandbox
$$;

-- Damage.

-- The damaged parcels that a node should mend if it has their directory. Only the node that uploaded a parcel is
-- likely to pack the very same bytes again, which keeps the backups that refer to it whole. So the other nodes leave a
-- parcel to that one, as long as it is alive and has the directory.
CREATE OR REPLACE FUNCTION parcels_to_mend(node uuid) RETURNS SETOF parcels LANGUAGE sql AS $$
    SELECT parcels.* FROM parcels JOIN nodes ON nodes.id = node_id
    WHERE state <> 'ready' AND state = 'damaged' AND (node_id = node OR NOT is_alive(nodes) OR NOT
        CASE split_part(parcels.name, '/', 1)
            WHEN 'snapshots' THEN EXISTS (
                SELECT FROM holdings
                WHERE holdings.id = split_part(parcels.name, '/', 2)::uuid AND holdings.node_id = nodes.id)
            WHEN 'kits' THEN parcels.name IS NOT DISTINCT FROM 'kits/' || nodes.kit
            ELSE EXISTS (
                SELECT FROM node_templates
                WHERE node_templates.node_id = nodes.id AND 'templates/' || digest = parcels.name)
        END)
$$;

-- Gives a node the parcel that has waited longest for the scrub. If the node does not finish, it is due again later.
CREATE OR REPLACE FUNCTION claim_parcel_to_scrub() RETURNS SETOF parcels LANGUAGE sql AS $$
    UPDATE parcels SET check_at = now() + interval '6 hours'
    WHERE id = (
        SELECT id FROM parcels WHERE check_at <= now() AND state NOT IN ('uploading', 'doomed')
        ORDER BY check_at LIMIT 1 FOR UPDATE SKIP LOCKED)
    RETURNING *
$$;

-- Garbage.

-- Marks the parcels that neither a row nor another parcel needs. Each round may free the parents of the last.
CREATE OR REPLACE FUNCTION doom_unused_parcels() RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM lock_parcels();
    LOOP
        UPDATE parcels SET state = 'doomed'
        WHERE state IN ('ready', 'damaged')
            AND NOT CASE split_part(name, '/', 1)
                WHEN 'snapshots' THEN EXISTS (SELECT FROM snapshots WHERE id = split_part(name, '/', 2)::uuid)
                WHEN 'kits' THEN EXISTS (
                    SELECT FROM nodes WHERE 'kits/' || nodes.kit = parcels.name AND removed_at IS NULL)
                ELSE EXISTS (SELECT FROM node_templates WHERE 'templates/' || digest = parcels.name)
            END
            AND NOT EXISTS (
                SELECT FROM parcels AS child
                WHERE child.parent = parcels.name AND child.state IN ('uploading', 'ready', 'damaged'))
            AND NOT EXISTS (
                SELECT FROM parcels AS child
                WHERE child.kit = parcels.name AND child.state IN ('uploading', 'ready', 'damaged'));
        EXIT WHEN NOT FOUND;
        PERFORM pg_notify('garbage', '');
    END LOOP;
END $$;

CREATE OR REPLACE TRIGGER dropped AFTER DELETE ON snapshots
    FOR EACH ROW WHEN (OLD.stored_at IS NOT NULL) EXECUTE FUNCTION announce('garbage');

CREATE OR REPLACE VIEW unused_holdings AS
SELECT node_id, area, id FROM holdings
WHERE NOT CASE area
    WHEN 'machines' THEN EXISTS (
        SELECT FROM sandboxes WHERE id = holdings.id AND node_id = holdings.node_id AND state <> 'deleted')
    WHEN 'volumes' THEN EXISTS (SELECT FROM volumes WHERE id = holdings.id AND node_id = holdings.node_id)
    ELSE EXISTS (
            SELECT FROM snapshots WHERE id = holdings.id AND (node_id = holdings.node_id OR kind = 'capture'))
        -- The node that a sandbox has left keeps its snapshot until the sandbox has arrived whole.
        OR EXISTS (SELECT FROM sandboxes WHERE arrives_from = holdings.id AND state <> 'deleted')
        OR 'snapshots/' || id IN (
            SELECT jsonb_array_elements_text(ancestors) FROM snapshots AS child
            WHERE child.node_id = holdings.node_id)
END;
