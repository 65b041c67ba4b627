-- Bounded keys. src/lib/service/access/bounds.h describes a key's bounds.
--
-- A bounded key has a lineage: the keys that it descends from, and itself. Its sandboxes keep a copy of that in
-- owner_keys. Each key of the lineage owns the sandbox, and the bounds of each one hold for it, so narrowing a key
-- narrows all that descends from it without a write to any other key.
--
-- The triggers here keep a sandbox's row within its bounds whoever writes it. That includes an earlier release,
-- which knows nothing of bounds, and so they are expressed in the columns that every release obeys.

-- Whether a caller may see a sandbox of its organization. The key is null for a caller that is not bounded.
CREATE OR REPLACE FUNCTION key_owns(key uuid, owner_keys uuid[]) RETURNS boolean LANGUAGE sql IMMUTABLE
RETURN key IS NULL OR coalesce(key = ANY (owner_keys), false);

-- The oldest key of a bounded key's lineage. It is null for any other key.
CREATE OR REPLACE FUNCTION root_key(key uuid) RETURNS uuid LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (SELECT lineage[1] FROM api_keys WHERE id = key);
END $$;

-- The bounds that hold for a lineage, the oldest key's first.
CREATE OR REPLACE FUNCTION bounds_of(lineage uuid[]) RETURNS jsonb LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (
        SELECT jsonb_agg(bounds ORDER BY array_position(lineage, key_id)) FROM key_bounds WHERE key_id = ANY (lineage));
END $$;

-- Whether the bound "templates", "secrets" or "volumes" of every key in a lineage has that item.
CREATE OR REPLACE FUNCTION bounds_allow(lineage uuid[], bound text, item text) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN NOT EXISTS (
        SELECT FROM key_bounds WHERE key_id = ANY (lineage) AND NOT bounds->bound ?| ARRAY[item, '*']);
END $$;

-- The same for a caller, whose key is as in key_owns(). A key that has just been revoked may use nothing.
CREATE OR REPLACE FUNCTION key_may_use(key uuid, bound text, item text) RETURNS boolean
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = public, pg_temp AS $$
BEGIN
    IF key IS NULL THEN
        RETURN true;
    END IF;
    RETURN EXISTS (SELECT FROM api_keys WHERE id = key AND bounds_allow(lineage, bound, item));
END $$;

CREATE OR REPLACE FUNCTION bounds_allow_public_ports(lineage uuid[]) RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN NOT EXISTS (SELECT FROM key_bounds WHERE key_id = ANY (lineage) AND bounds->'public_ports' <> 'true');
END $$;

-- Until the transaction ends, keeps a key's lineage from being revoked or narrowed, and from getting other
-- sandboxes. Gives no row if the key has ended. full_at is the max_sandboxes of a key that has no room for one more.
-- The count is a statement of its own, so that it sees what the lock's last holder committed.
CREATE OR REPLACE FUNCTION lock_bounds(key uuid) RETURNS TABLE (owners text, documents jsonb, full_at bigint)
LANGUAGE plpgsql AS $$
DECLARE
    keys uuid[] := (SELECT lineage FROM api_keys WHERE id = key);
BEGIN
    PERFORM FROM api_keys WHERE id = ANY (keys) ORDER BY array_position(keys, id) FOR KEY SHARE;
    PERFORM FROM key_bounds WHERE key_id = ANY (keys) ORDER BY array_position(keys, key_id) FOR NO KEY UPDATE;

    RETURN QUERY
    SELECT keys::text, bounds_of(keys), (
        SELECT min((bounds->>'max_sandboxes')::bigint) FROM key_bounds
        WHERE key_id = ANY (keys) AND (bounds->>'max_sandboxes')::bigint <= (
            SELECT count(*) FROM sandboxes WHERE owner_keys @> ARRAY[key_id] AND state <> 'deleted'))
    WHERE keys IS NOT NULL AND key_is_live(key);
END $$;

-- The name by which bounds know the template of a reference. One that resolves to nothing goes by the name in it. So a
-- refusal does not tell whether a template exists, and a sandbox can be forked after its template is deleted.
CREATE OR REPLACE FUNCTION template_name(organization uuid, reference text) RETURNS text LANGUAGE sql STABLE AS $$
    SELECT coalesce((SELECT name FROM find_release(organization, reference)), substring(reference FROM '^[^:@]*'))
$$;

-- Sandboxes.

CREATE OR REPLACE FUNCTION keep_within_bounds() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = public, pg_temp AS $$
BEGIN
    -- The end only ever moves earlier. A worker deletes a saved sandbox at ends_at, and applies the lifetime's action
    -- to one that runs. If that action saves it, the new ends_at is due at once.
    SELECT least(NEW.delete_at, NEW.created_at + min((bounds->>'max_lifetime_seconds')::bigint) * interval '1 second')
    INTO NEW.delete_at FROM key_bounds WHERE key_id = ANY (NEW.owner_keys);
    NEW.lifetime := '{"action": "delete"}' || coalesce(NEW.lifetime, '{}');

    -- In an earlier release, a wake gives every sandbox that has a lifetime a few minutes. That must not end one
    -- that has no timeout.
    NEW.ends_at := least(
        CASE WHEN NEW.lifetime ? 'seconds' OR NOT is_resident(NEW.state) THEN NEW.ends_at END, NEW.delete_at);

    IF NEW.api = 'e2b' AND NOT bounds_allow_public_ports(NEW.owner_keys) THEN
        NEW.e2b_network := coalesce(NEW.e2b_network, '{}') || '{"allowPublicTraffic": false}';
    END IF;

    NEW.network_policy := withhold_egress(NEW.network_policy);
    RETURN NEW;
END $$;

CREATE OR REPLACE TRIGGER bounded BEFORE INSERT OR UPDATE OF ends_at, lifetime, e2b_network, network_policy
    ON sandboxes FOR EACH ROW WHEN (NEW.owner_keys IS NOT NULL) EXECUTE FUNCTION keep_within_bounds();

-- Whether a sandbox has a size, a template or a volume that those bounds do not allow.
CREATE OR REPLACE FUNCTION exceeds_bounds(sandbox sandboxes, bounds jsonb) RETURNS boolean LANGUAGE sql STABLE AS $$
    SELECT sandbox.vcpu > (bounds->>'max_vcpu')::bigint
        OR sandbox.memory_mib > (bounds->>'max_memory_mib')::bigint
        OR sandbox.disk_mib > (bounds->>'max_disk_mib')::bigint
        OR NOT bounds->'templates' ?| ARRAY['*', template_name(sandbox.organization_id, sandbox.template)]
        OR EXISTS (
            SELECT FROM jsonb_array_elements(sandbox.volumes) AS mount
            WHERE NOT bounds->'volumes' ?| ARRAY['*', mount->>'id'])
$$;

-- The lock orders this with a change of the bounds, which would otherwise miss a port that is not committed yet.
CREATE OR REPLACE FUNCTION keep_port_within_bounds() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = public, pg_temp AS $$
DECLARE
    keys uuid[] := (SELECT owner_keys FROM sandboxes WHERE id = NEW.sandbox_id);
BEGIN
    PERFORM FROM key_bounds WHERE key_id = ANY (keys) ORDER BY array_position(keys, key_id) FOR SHARE;
    IF NOT bounds_allow_public_ports(keys) THEN
        NEW.visibility := 'private';
    END IF;
    RETURN NEW;
END $$;

CREATE OR REPLACE TRIGGER bounded BEFORE INSERT OR UPDATE OF visibility ON port_exposures
    FOR EACH ROW WHEN (NEW.visibility = 'public') EXECUTE FUNCTION keep_port_within_bounds();

-- Changed bounds reach the key's sandboxes: the first two updates change nothing but fire the triggers above.
CREATE OR REPLACE FUNCTION apply_bounds() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = public, pg_temp AS $$
DECLARE
    owned uuid[] := ARRAY(SELECT id FROM sandboxes WHERE owner_keys @> ARRAY[NEW.key_id] AND state <> 'deleted');
BEGIN
    UPDATE sandboxes SET ends_at = ends_at WHERE id = ANY (owned);
    UPDATE port_exposures SET visibility = visibility WHERE sandbox_id = ANY (owned) AND visibility = 'public';
    UPDATE sandboxes SET idle_check_at = now() WHERE id = ANY (owned);

    PERFORM pg_notify('sandbox_changed', id::text) FROM unnest(owned) AS id;
    PERFORM pg_notify('idle_changed', ''), pg_notify('egress_changed', NEW.organization_id::text);
    RETURN NULL;
END $$;

CREATE OR REPLACE TRIGGER changed AFTER UPDATE OF bounds ON key_bounds
    FOR EACH ROW EXECUTE FUNCTION apply_bounds();

-- Pruning. A key's bounds go once neither the key nor the row of one of its sandboxes is left.

CREATE OR REPLACE FUNCTION forget_bounds() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = public, pg_temp AS $$
BEGIN
    DELETE FROM key_bounds
    WHERE key_id = OLD.id AND NOT EXISTS (SELECT FROM sandboxes WHERE owner_keys @> ARRAY[OLD.id]);
    RETURN NULL;
END $$;

CREATE OR REPLACE TRIGGER revoked_bounded AFTER DELETE ON api_keys
    FOR EACH ROW WHEN (OLD.lineage IS NOT NULL) EXECUTE FUNCTION forget_bounds();

-- A key that an operator made stays in the list after it has expired. Minted keys are too many for that.
CREATE OR REPLACE FUNCTION prune_keys() RETURNS void
LANGUAGE sql SECURITY DEFINER SET search_path = public, pg_temp AS $$
    DELETE FROM api_keys WHERE parent_id IS NOT NULL AND expires_at <= now();

    DELETE FROM key_bounds
    WHERE NOT EXISTS (SELECT FROM api_keys WHERE id = key_id)
        AND NOT EXISTS (SELECT FROM sandboxes WHERE owner_keys @> ARRAY[key_id]);
$$;
