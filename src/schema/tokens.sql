-- Tokens for sandboxes, ports, volumes and uploads. src/lib/service/access/tokens.h describes them.
--
-- A token belongs to the key that obtained it, and ends with that key. An inherited token is one that an
-- earlier release made (see earlier-releases.sql). Nothing says which keys have read such a token, so it ends
-- as soon as any key or user that could have read it is revoked or expires.

-- Gives the key its tokens for the wanted subjects, in order. Each subject comes with a new token, which is
-- stored unless the key has one already. Gives nothing if the key has been revoked meanwhile.
CREATE OR REPLACE FUNCTION issue_tokens(key uuid, organization uuid, token_kind text, wanted jsonb)
RETURNS TABLE (sealed_token text) LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO tokens (hash, sealed, kind, organization_id, key_id, sandbox_id, volume_id, blob_id, port)
    SELECT hash, sealed, token_kind, organization, key,
        CASE WHEN token_kind NOT IN ('volume', 'upload') THEN id END,
        CASE token_kind WHEN 'volume' THEN id END,
        CASE token_kind WHEN 'upload' THEN id END,
        port
    FROM jsonb_to_recordset(wanted) AS offer (id uuid, port integer, hash text, sealed text)
    ON CONFLICT DO NOTHING;

    RETURN QUERY
    SELECT (
        SELECT sealed FROM tokens
        WHERE subject = (offer->>'id')::uuid AND kind = token_kind AND port = (offer->>'port')::integer
            AND key_id = key)
    FROM jsonb_array_elements(wanted) WITH ORDINALITY AS offers (offer, position) ORDER BY position;
EXCEPTION WHEN foreign_key_violation THEN
    RETURN;
END $$;

-- The end of inherited tokens.

-- An earlier release takes no bounded key, so none has read such a token.
CREATE OR REPLACE FUNCTION could_obtain(key api_keys, kind text, issued_at timestamptz) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$
    SELECT key.lineage IS NULL AND key.created_at <= issued_at AND coalesce(key.scopes ?| CASE kind
        WHEN 'volume' THEN ARRAY['volumes:read', 'volumes:write']
        WHEN 'upload' THEN ARRAY['templates:write']
        ELSE ARRAY['sandboxes:exec', 'sandboxes:write']
    END, true)
$$;

-- A deleted user is read as a key with no scopes, which could obtain every kind of token.
CREATE OR REPLACE FUNCTION end_inherited_tokens() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = public, pg_temp AS $$
DECLARE
    gone api_keys := jsonb_populate_record(NULL::api_keys, to_jsonb(OLD));
BEGIN
    DELETE FROM tokens
    WHERE key_id IS NULL AND organization_id = gone.organization_id AND could_obtain(gone, kind, created_at);

    UPDATE sessions SET token_hash = '', rotations = rotations + 1
    WHERE key_id IS NULL AND token_hash <> '' AND could_obtain(gone, 'session', created_at)
        AND sandbox_id IN (
            SELECT id FROM sandboxes WHERE organization_id = gone.organization_id AND state <> 'deleted');
    RETURN NULL;
END $$;

-- A key that has a user is only a sign-in, and that user can still sign in again.
CREATE OR REPLACE TRIGGER revoked AFTER DELETE ON api_keys
    FOR EACH ROW WHEN (OLD.user_id IS NULL) EXECUTE FUNCTION end_inherited_tokens();
CREATE OR REPLACE TRIGGER revoked AFTER DELETE ON users
    FOR EACH ROW EXECUTE FUNCTION end_inherited_tokens();

-- What is still valid. A revoked key takes its tokens' rows with it. A key that has expired does not, and neither
-- does one whose organization is suspended, so those tokens work again when the organization is resumed.

CREATE OR REPLACE FUNCTION organization_is_active(organization uuid) RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN EXISTS (SELECT FROM organizations WHERE id = organization AND suspended_at IS NULL);
END $$;

CREATE OR REPLACE FUNCTION key_is_live(key uuid) RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN EXISTS (
        SELECT FROM api_keys JOIN organizations ON organizations.id = organization_id
        WHERE api_keys.id = key AND coalesce(expires_at > now(), true) AND suspended_at IS NULL);
END $$;

-- The key is null for an inherited token.
CREATE OR REPLACE FUNCTION owner_is_live(key uuid, organization uuid, kind text, issued_at timestamptz)
RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF key IS NOT NULL THEN
        RETURN key_is_live(key);
    END IF;
    RETURN organization_is_active(organization) AND NOT EXISTS (
        SELECT FROM api_keys
        WHERE organization_id = organization AND user_id IS NULL AND expires_at BETWEEN issued_at AND now()
            AND could_obtain(api_keys, kind, issued_at));
END $$;

CREATE OR REPLACE VIEW live_tokens AS
SELECT hash, sealed, clear, kind, organization_id, key_id, sandbox_id, volume_id, blob_id, subject, port,
    created_at
FROM tokens WHERE owner_is_live(key_id, organization_id, kind, created_at);

-- Takes what an open request was admitted with: "key/ID", "token/HASH" or "session/ID/ROTATIONS". A visitor to a
-- public port has none of those, and goes by the "organization/ID" of the port's owner.
CREATE OR REPLACE FUNCTION credential_is_live(credential text) RETURNS boolean LANGUAGE plpgsql STABLE AS $$
DECLARE
    parts text[] := string_to_array(credential, '/');
BEGIN
    CASE parts[1]
    WHEN 'key' THEN
        RETURN key_is_live(parts[2]::uuid);
    WHEN 'organization' THEN
        RETURN organization_is_active(parts[2]::uuid);
    WHEN 'token' THEN
        RETURN EXISTS (SELECT FROM live_tokens WHERE hash = parts[2]);
    WHEN 'session' THEN
        RETURN EXISTS (
            SELECT FROM sessions JOIN sandboxes ON sandboxes.id = sandbox_id
            WHERE sessions.id = parts[2]::uuid AND rotations = parts[3]::integer
                AND (key_id IS NOT NULL
                    OR owner_is_live(NULL, organization_id, 'session', sessions.created_at)));
    END CASE;
END $$;
