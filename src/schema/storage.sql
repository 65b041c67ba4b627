-- What an organization is charged for in the pool, beside the sizes of its disks and volumes.
--
-- Snapshots are reflinks that share most of their blocks, so their sizes say nothing. Each has a *charge*: the
-- room of the blocks that it holds and that no earlier snapshot of its line holds. Together the charges cover
-- every block once. Triggers make a charge due when its snapshot is ready, and again when one of those earlier
-- snapshots goes. The node's worker then has space-hostd measure it (src/worker/storage/meter.c).
--
-- What the node keeps for everybody is charged to nobody: stock and shared templates, and their bases.

-- Totals.

CREATE OR REPLACE FUNCTION count_storage(organization uuid, kind text, mib bigint) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    IF mib <> 0 AND EXISTS (SELECT FROM organizations WHERE id = organization) THEN
        PERFORM tally(organization, kind, mib);
        INSERT INTO changes (organization_id, storage_mib) VALUES (organization, mib);
    END IF;
END $$;

-- The MiB that an organization is charged, as an object with a member for each kind.
CREATE OR REPLACE FUNCTION charged_storage(organization uuid) RETURNS jsonb
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = public, pg_temp AS $$
BEGIN
    RETURN (
        SELECT jsonb_object_agg(kind || '_mib', coalesce(mib, 0))
        FROM unnest('{volumes,checkpoints,saved_memory,templates,uploads}'::text[]) AS kind
        LEFT JOIN (
            SELECT name, sum(amount) FROM tallies WHERE organization_id = organization GROUP BY name
        ) AS totals (kind, mib) USING (kind));
END $$;

CREATE OR REPLACE FUNCTION whole_mib(bytes bigint) RETURNS bigint LANGUAGE sql IMMUTABLE
RETURN (coalesce(bytes, 0) + (1 << 20) - 1) >> 20;

CREATE OR REPLACE FUNCTION count_upload() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = public, pg_temp AS $$
BEGIN
    PERFORM count_storage(coalesce(NEW.organization_id, OLD.organization_id), 'uploads',
        whole_mib(NEW.size_bytes) - whole_mib(OLD.size_bytes));
    RETURN NULL;
END $$;

CREATE OR REPLACE TRIGGER counted AFTER INSERT OR DELETE OR UPDATE OF size_bytes ON blobs
    FOR EACH ROW EXECUTE FUNCTION count_upload();

CREATE OR REPLACE FUNCTION count_charge() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = public, pg_temp AS $$
BEGIN
    PERFORM count_storage(OLD.organization_id, OLD.kind, coalesce(NEW.mib, 0) - OLD.mib);
    RETURN NULL;
END $$;

CREATE OR REPLACE TRIGGER counted AFTER DELETE OR UPDATE OF mib ON storage_charges
    FOR EACH ROW EXECUTE FUNCTION count_charge();

CREATE OR REPLACE FUNCTION forget_charges() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = public, pg_temp AS $$
BEGIN
    DELETE FROM storage_charges WHERE organization_id = OLD.id;
    DELETE FROM tallies WHERE organization_id = OLD.id;
    RETURN NULL;
END $$;

CREATE OR REPLACE TRIGGER uncharged AFTER DELETE ON organizations FOR EACH ROW EXECUTE FUNCTION forget_charges();

-- When a charge begins, and when it becomes due.

CREATE OR REPLACE FUNCTION charge_snapshot() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = public, pg_temp AS $$
DECLARE
    maker operations;
    template custom_templates;
    payer uuid;
BEGIN
    IF NEW.kind = 'capture' THEN
        SELECT * INTO maker FROM operations
        WHERE completed_at IS NULL AND verb IN ('capture', 'checkpoint', 'fork')
            AND input->>'capture' = NEW.id::text;
    END IF;
    IF NEW.kind = 'base' OR maker.verb = 'capture' THEN
        SELECT custom_templates.* INTO template
        FROM builds JOIN custom_templates ON custom_templates.id = template_id
        WHERE CASE NEW.kind
            WHEN 'base' THEN digest = NEW.template_digest
            ELSE builds.organization_id = maker.organization_id AND state = 'building'
                AND manifest->>'image' = NEW.id::text
        END;
    END IF;

    payer := CASE
        WHEN template.id IS NOT NULL THEN template.organization_id
        WHEN NEW.kind = 'sandbox' THEN (SELECT organization_id FROM sandboxes WHERE id = NEW.sandbox_id)
        ELSE maker.organization_id
    END;
    IF payer IS NULL THEN
        RETURN NULL;
    END IF;

    INSERT INTO storage_charges (id, snapshot_id, organization_id, kind, sandbox_id, template_id)
    VALUES (NEW.id, NEW.id, payer,
        CASE
            WHEN maker.verb = 'checkpoint' THEN 'checkpoints'
            WHEN maker.verb = 'capture' OR NEW.kind = 'base' THEN 'templates'
            ELSE 'saved_memory'
        END,
        CASE NEW.kind WHEN 'sandbox' THEN NEW.sandbox_id ELSE maker.sandbox_id END, template.id)
    ON CONFLICT DO NOTHING;
    PERFORM pg_notify('charges_due', '');
    RETURN NULL;
END $$;

CREATE OR REPLACE TRIGGER charged AFTER INSERT OR UPDATE OF ready ON snapshots
    FOR EACH ROW WHEN (NEW.ready) EXECUTE FUNCTION charge_snapshot();

-- The blocks that a deleted snapshot shared with later ones are now theirs.
CREATE OR REPLACE FUNCTION pass_charge_on() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = public, pg_temp AS $$
BEGIN
    UPDATE storage_charges SET due_at = now() WHERE shares_with @> ARRAY[OLD.id];
    IF FOUND THEN
        PERFORM pg_notify('charges_due', '');
    END IF;
    RETURN NULL;
END $$;

CREATE OR REPLACE TRIGGER passed_on AFTER DELETE ON snapshots FOR EACH ROW EXECUTE FUNCTION pass_charge_on();

-- A sandbox that mounts a volume read-only has a copy of it. The copies cost nothing at first, and then come to
-- hold whatever is overwritten in the volume.
CREATE OR REPLACE FUNCTION charge_volume_copies() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = public, pg_temp AS $$
BEGIN
    INSERT INTO storage_charges (id, organization_id, kind, volume_id, node_id)
    SELECT md5(NEW.node_id || (mount->>'id'))::uuid, NEW.organization_id, 'volumes', (mount->>'id')::uuid,
        NEW.node_id
    FROM jsonb_array_elements(NEW.volumes) AS mount WHERE mount @> '{"read_only": true}'
    ON CONFLICT DO NOTHING;
    RETURN NULL;
END $$;

CREATE OR REPLACE TRIGGER copied_volumes AFTER INSERT OR UPDATE OF node_id ON sandboxes
    FOR EACH ROW WHEN (is_visible(NEW.api) AND NEW.volumes @> '[{"read_only": true}]')
    EXECUTE FUNCTION charge_volume_copies();

-- Measuring. A name is a directory or a file of the pool, as space-hostd's Measure takes it.

-- The earlier snapshots of a charge's line: the last of the same sandbox, the last of the same template, and
-- those that its disk descends from. A suspended sandbox's snapshot is never among them, since its charge
-- leaves out the blocks of its disk.
CREATE OR REPLACE FUNCTION earlier_snapshots(charge uuid) RETURNS uuid[] LANGUAGE sql STABLE AS $$
    SELECT ARRAY(
        SELECT id FROM snapshots WHERE kind <> 'sandbox' AND id <> charge AND id IN (
            SELECT unnest(ARRAY[
                (SELECT id FROM storage_charges
                    WHERE sandbox_id = own.sandbox_id AND id < own.id AND kind <> 'saved_memory'
                    ORDER BY id DESC LIMIT 1),
                (SELECT id FROM storage_charges WHERE template_id = own.template_id AND id < own.id
                    ORDER BY id DESC LIMIT 1),
                (SELECT (manifest->>'image')::uuid FROM sandboxes
                    WHERE id = own.sandbox_id AND length(manifest->>'image') = 36)
            ] || ARRAY(
                SELECT (scratch->>'image')::uuid FROM sandboxes, jsonb_array_elements(volumes) AS scratch
                WHERE id = own.sandbox_id AND length(scratch->>'image') = 36
            ) || ARRAY(
                SELECT right(name, 36)::uuid FROM snapshots, jsonb_array_elements_text(ancestors) AS name
                WHERE id = own.snapshot_id AND starts_with(name, 'snapshots/')))
            FROM storage_charges AS own WHERE id = charge))
$$;

-- What to measure for a charge: the blocks of "names" that none of "without" has. A sandbox's own snapshot is
-- also measured without the sandbox's drives, whose whole sizes are charged already.
CREATE OR REPLACE FUNCTION plan_measurement(charge uuid, OUT names jsonb, OUT without jsonb, OUT earlier jsonb)
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = public, pg_temp AS $$
DECLARE
    own storage_charges;
    line uuid[] := earlier_snapshots(charge);
BEGIN
    SELECT * INTO own FROM storage_charges WHERE id = charge;
    earlier := to_jsonb(line);

    IF own.volume_id IS NOT NULL THEN
        SELECT jsonb_agg(format('machines/%s/volume%s.img', id, slot - 1)) INTO names
        FROM sandboxes, jsonb_array_elements(volumes) WITH ORDINALITY AS mounts (mount, slot)
        WHERE organization_id = own.organization_id AND node_id = own.node_id AND state <> 'deleted'
            AND mount @> jsonb_build_object('id', own.volume_id, 'read_only', true);
        without := jsonb_build_array('volumes/' || own.volume_id);
        RETURN;
    END IF;

    SELECT jsonb_build_array('snapshots/' || id), to_jsonb(
        ARRAY(SELECT 'snapshots/' || unnest(line))
        || ARRAY(SELECT name FROM jsonb_array_elements_text(ancestors) AS name WHERE starts_with(name, 'templates/'))
        || ARRAY(
            SELECT 'machines/' || id FROM sandboxes WHERE id = snapshots.sandbox_id
            UNION ALL SELECT 'volumes/' || id FROM volumes WHERE last_owner_id = snapshots.sandbox_id))
    INTO names, without FROM snapshots WHERE id = own.snapshot_id;
END $$;

-- Stores a measurement. The bytes are null if the node's pool has none of the files, as when a rack keeps a
-- snapshot only in its store. The charge then stays as it was.
CREATE OR REPLACE FUNCTION record_measurement(charge uuid, bytes bigint, earlier jsonb) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = public, pg_temp AS $$
DECLARE
    again CONSTANT interval := '10 minutes';
    line uuid[] := ARRAY(SELECT jsonb_array_elements_text(earlier)::uuid);
    remaining bigint;
BEGIN
    IF bytes IS NULL THEN
        DELETE FROM storage_charges WHERE id = charge AND (plan_measurement(charge)).names IS NULL;
    END IF;

    -- With these locks, an earlier snapshot has either gone already, or finds this charge when it goes.
    SELECT count(*) INTO remaining FROM (SELECT FROM snapshots WHERE id = ANY (line) FOR KEY SHARE) AS locked;

    -- What was measured without a live drive grows while that drive changes. A drive at rest may still be
    -- compacted, so a suspended sandbox's snapshot is measured once more.
    UPDATE storage_charges AS own
    SET mib = CASE WHEN bytes IS NULL THEN mib ELSE whole_mib(bytes) END, shares_with = line, due_at = CASE
        WHEN remaining < cardinality(line) THEN now()
        WHEN volume_id IS NOT NULL OR EXISTS (
            SELECT FROM snapshots JOIN sandboxes ON sandboxes.id = snapshots.sandbox_id
            WHERE snapshots.id = own.snapshot_id AND (is_resident(state) OR snapshots.created_at > now() - again)
        ) THEN now() + again
    END
    WHERE id = charge;
END $$;

CREATE OR REPLACE FUNCTION follow_woken_sandbox() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = public, pg_temp AS $$
BEGIN
    UPDATE storage_charges SET due_at = now() + interval '10 minutes'
    WHERE id = NEW.snapshot_id AND kind = 'saved_memory' AND due_at IS NULL;
    RETURN NULL;
END $$;

CREATE OR REPLACE TRIGGER woke AFTER UPDATE OF state ON sandboxes
    FOR EACH ROW WHEN (OLD.state = 'suspended' AND is_resident(NEW.state)) EXECUTE FUNCTION follow_woken_sandbox();

CREATE OR REPLACE VIEW due_charges AS
SELECT storage_charges.id, coalesce(snapshots.node_id, storage_charges.node_id) AS node_id, due_at
FROM storage_charges LEFT JOIN snapshots ON snapshots.id = snapshot_id WHERE due_at <= now();
