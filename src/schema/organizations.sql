-- Suspending and deleting an organization.
--
-- space-api only sets suspended_at or deleting_since. The triggers here then close the organization's keys and refuse
-- to run its sandboxes, and tokens.sql ends its tokens and streams. All of that also holds for an earlier release,
-- which knows nothing of those columns. What takes longer is done in rounds by wind_down_organization(), which the
-- workers call until nothing is left to do, so a crash at any point only delays it.

-- Keys. No earlier release finds a key whose hash has this prefix, and key_find() reports it as suspended.

CREATE OR REPLACE FUNCTION suspend_new_key() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = public, pg_temp AS $$
BEGIN
    IF (SELECT suspended_at IS NOT NULL FROM organizations WHERE id = NEW.organization_id FOR KEY SHARE) THEN
        NEW.key_hash := 'suspended:' || NEW.key_hash;
    END IF;
    RETURN NEW;
END $$;

CREATE OR REPLACE TRIGGER suspended BEFORE INSERT ON api_keys
    FOR EACH ROW EXECUTE FUNCTION suspend_new_key();

-- Whoever changes suspended_at must have locked the row FOR UPDATE. That waits for the transactions which are adding
-- a key or an operation, and makes later ones see the change.
CREATE OR REPLACE FUNCTION apply_suspension() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = public, pg_temp AS $$
DECLARE
    span interval := now() - OLD.suspended_at;
BEGIN
    IF NEW.suspended_at IS NOT NULL THEN
        UPDATE api_keys SET key_hash = 'suspended:' || key_hash WHERE organization_id = NEW.id;
        RETURN NULL;
    END IF;

    UPDATE api_keys SET key_hash = replace(key_hash, 'suspended:', '') WHERE organization_id = NEW.id;

    -- The time of the suspension counts towards no idle policy and no timeout.
    UPDATE sandboxes
    SET accessed_at = least(accessed_at + span, now()), commanded_at = least(commanded_at + span, now()),
        guest_active_at = least(guest_active_at + span, now()), ends_at = ends_at + span, idle_check_at = now()
    WHERE organization_id = NEW.id AND state <> 'deleted';
    PERFORM pg_notify('idle_changed', '');
    RETURN NULL;
END $$;

CREATE OR REPLACE TRIGGER suspended AFTER UPDATE OF suspended_at ON organizations
    FOR EACH ROW WHEN ((OLD.suspended_at IS NULL) <> (NEW.suspended_at IS NULL))
    EXECUTE FUNCTION apply_suspension();
CREATE OR REPLACE TRIGGER announced AFTER UPDATE OF suspended_at, deleting_since ON organizations
    EXECUTE FUNCTION announce('organization_changed');

-- Sandboxes. Nothing of a suspended organization starts to run, and no idle policy or lifetime deletes anything.

CREATE OR REPLACE FUNCTION hold_back_operation() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = public, pg_temp AS $$
BEGIN
    IF (SELECT suspended_at IS NULL FROM organizations WHERE id = NEW.organization_id FOR KEY SHARE) THEN
        RETURN NEW;
    ELSIF NEW.reason = 'idle' THEN
        RETURN NULL;
    ELSIF NEW.verb = 'create' THEN
        RAISE EXCEPTION 'the organization is suspended';
    END IF;

    NEW.state := 'failed';
    NEW.error_code := 'forbidden';
    NEW.error_message := 'the organization is suspended';
    NEW.input := NULL;
    NEW.completed_at := now();
    RETURN NEW;
END $$;

CREATE OR REPLACE TRIGGER held_back BEFORE INSERT ON operations
    FOR EACH ROW WHEN (NEW.sandbox_id IS NOT NULL AND (NEW.verb = ANY (waking_verbs()) OR NEW.reason = 'idle'))
    EXECUTE FUNCTION hold_back_operation();

-- The sandboxes of an organization that hold memory, or will once their queue has run.
CREATE OR REPLACE FUNCTION awake_sandboxes(organization uuid) RETURNS SETOF sandboxes LANGUAGE sql STABLE AS $$
    SELECT * FROM sandboxes
    WHERE organization_id = organization AND state <> 'deleted' AND id IN (SELECT id FROM resident_sandboxes)
$$;

-- How many of them are not frozen yet.
CREATE OR REPLACE FUNCTION count_unfrozen(organization uuid) RETURNS bigint
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = public, pg_temp AS $$
    SELECT count(*) FROM awake_sandboxes(organization) AS sandbox
    WHERE state NOT IN ('paused', 'suspending') OR EXISTS (
        SELECT FROM operations
        WHERE sandbox_id = sandbox.id AND completed_at IS NULL AND (verb = ANY (waking_verbs()) OR verb = 'pause'))
$$;

-- Queues the verbs for one sandbox, unless the last of them is queued for that reason already, or has failed so
-- recently that another try is pointless. A sandbox whose row is locked is left for the next round.
CREATE OR REPLACE FUNCTION enqueue_once(sandbox sandboxes, verbs text[], why text) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM FROM sandboxes WHERE id = sandbox.id AND state = sandbox.state FOR NO KEY UPDATE SKIP LOCKED;
    IF FOUND AND NOT EXISTS (
        SELECT FROM operations
        WHERE sandbox_id = sandbox.id AND verb = verbs[cardinality(verbs)] AND reason = why
            AND (completed_at IS NULL OR (state = 'failed' AND completed_at > now() - interval '10 seconds')))
    THEN
        PERFORM enqueue(sandbox, verb, why) FROM unnest(verbs) AS verb;
    END IF;
END $$;

-- Returns whether any sandbox is still in memory. Each is paused first, since that is quick and needs no room, whereas
-- a save waits for its turn. A hidden sandbox serves a build or a transfer, which cannot go on.
CREATE OR REPLACE FUNCTION suspend_sandboxes(organization uuid) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    UPDATE builds SET state = 'error', error = 'the organization was suspended', recipe = NULL, updated_at = now()
    WHERE organization_id = organization AND recipe IS NOT NULL AND state <> 'ready';

    PERFORM enqueue_once(
        sandbox, CASE WHEN is_visible(api) THEN ARRAY['pause', 'suspend'] ELSE ARRAY['delete'] END,
        'organization_suspended')
    FROM awake_sandboxes(organization) AS sandbox;
    RETURN FOUND;
END $$;

-- Deletion.

-- Asks the workers to remove what the organization has in the pools. Returns whether any of that is left. Its rows
-- stay until then, because they are what leads a worker to the files.
CREATE OR REPLACE FUNCTION release_files(organization uuid) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM webhooks WHERE organization_id = organization;
    DELETE FROM warm_pools WHERE organization_id = organization;
    DELETE FROM custom_templates WHERE organization_id = organization;
    DELETE FROM build_cache WHERE organization_id = organization;
    UPDATE blobs SET expires_at = now() WHERE organization_id = organization AND expires_at > now();

    -- The builds that are left are of shared templates, which outlive the organization of the admin who built them.
    DELETE FROM builds WHERE organization_id = organization AND state <> 'ready';
    UPDATE builds SET organization_id = (
        SELECT organization_id FROM api_keys WHERE role = 'admin' AND organization_is_active(organization_id)
        ORDER BY id LIMIT 1)
    WHERE organization_id = organization;

    PERFORM enqueue_once(sandboxes, ARRAY['delete'], 'requested')
    FROM sandboxes WHERE organization_id = organization AND state <> 'deleted';
    IF FOUND THEN
        RETURN true;
    END IF;

    UPDATE volumes SET deleted_at = now() WHERE organization_id = organization AND deleted_at IS NULL;
    RETURN EXISTS (SELECT FROM volumes WHERE organization_id = organization)
        OR EXISTS (SELECT FROM blobs WHERE organization_id = organization)
        OR EXISTS (
            SELECT FROM storage_charges JOIN unused_captures ON unused_captures.id = snapshot_id
            WHERE organization_id = organization);
END $$;

-- Returns whether any rows are left. A sandbox takes its whole history with it, so sandboxes go a few at a time.
-- tests/sql/test_organizations.py finds any table that is missing here. The audit trail is the operator's, and stays.
CREATE OR REPLACE FUNCTION erase_rows(organization uuid) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    PERFORM lock_activity();
    DELETE FROM sandboxes WHERE id IN (
        SELECT id FROM sandboxes WHERE organization_id = organization AND state = 'deleted' LIMIT 200);
    IF EXISTS (SELECT FROM sandboxes WHERE organization_id = organization AND state = 'deleted') THEN
        RETURN true;
    END IF;

    DELETE FROM activity_charges WHERE organization_id = organization;
    DELETE FROM operations WHERE organization_id = organization;
    DELETE FROM idempotency_keys WHERE organization_id = organization;
    DELETE FROM credential_uses
    WHERE credential_id IN (SELECT id FROM credentials WHERE organization_id = organization);
    DELETE FROM credentials WHERE organization_id = organization;
    DELETE FROM egress_settings WHERE organization_id = organization;
    DELETE FROM api_keys WHERE organization_id = organization;
    DELETE FROM key_bounds WHERE organization_id = organization;
    DELETE FROM users WHERE organization_id = organization;

    -- The lock keeps settle_changes() from moving a change into the other three meanwhile.
    PERFORM lock_changes();
    DELETE FROM changes WHERE organization_id = organization;
    DELETE FROM events WHERE organization_id = organization;
    DELETE FROM usage_hours WHERE organization_id = organization;
    DELETE FROM ledgers WHERE organization_id = organization;

    DELETE FROM organizations WHERE id = organization;
    PERFORM pg_notify('garbage', '');
    RETURN false;
END $$;

-- Does one round for an organization, if that is suspended. Returns whether it needs another.
CREATE OR REPLACE FUNCTION wind_down_organization(organization uuid) RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER SET search_path = public, pg_temp AS $$
DECLARE
    is_deleting boolean;
BEGIN
    SELECT deleting_since IS NOT NULL INTO is_deleting FROM organizations
    WHERE id = organization AND suspended_at IS NOT NULL FOR NO KEY UPDATE;

    IF NOT FOUND THEN
        RETURN false;
    ELSIF NOT is_deleting THEN
        RETURN suspend_sandboxes(organization);
    ELSIF release_files(organization) THEN
        RETURN true;
    END IF;
    RETURN erase_rows(organization);
END $$;
