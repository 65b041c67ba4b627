-- Every token belongs to the key that obtained it, and ends with that key. See src/lib/service/tokens.h.

CREATE TABLE tokens (
    hash text PRIMARY KEY, -- The token's SHA-256, by which it is found.
    -- The token itself, since its key is given the same one again and a signed URL is checked against it.
    sealed text,
    clear text, -- Only of an inherited token, until space-api has sealed it.
    kind text NOT NULL CHECK (kind IN ('access', 'traffic', 'port', 'volume', 'upload')),
    organization_id uuid NOT NULL,
    key_id uuid REFERENCES api_keys ON DELETE CASCADE, -- Null if the token is inherited.
    sandbox_id uuid REFERENCES sandboxes ON DELETE CASCADE,
    volume_id uuid REFERENCES volumes ON DELETE CASCADE,
    blob_id uuid REFERENCES blobs ON DELETE CASCADE,
    subject uuid NOT NULL GENERATED ALWAYS AS (coalesce(sandbox_id, volume_id, blob_id)) STORED,
    port integer NOT NULL DEFAULT 0,
    created_at timestamptz NOT NULL DEFAULT now(),
    UNIQUE (subject, kind, port, key_id)
);
CREATE INDEX ON tokens (key_id);
CREATE INDEX ON tokens (sandbox_id) WHERE sandbox_id IS NOT NULL;
CREATE INDEX ON tokens (volume_id) WHERE volume_id IS NOT NULL;
CREATE INDEX ON tokens (blob_id) WHERE blob_id IS NOT NULL;
CREATE INDEX ON tokens (organization_id) WHERE key_id IS NULL;

ALTER TABLE sessions
    ADD COLUMN key_id uuid, -- The key that obtained the attach token. It has no foreign key, since null means inherited.
    ADD COLUMN rotations integer NOT NULL DEFAULT 0; -- Raising it ends the streams that the attach token has opened.

-- No token from before this time opens the port.
ALTER TABLE port_exposures ADD COLUMN closed_at timestamptz;
UPDATE port_exposures SET closed_at = now() WHERE desired_state = 'closed';

-- Gives the key its tokens for the wanted subjects, in order. Each of those comes with a new token, which is stored
-- unless the key has one already. Gives nothing if the key has been revoked meanwhile.
CREATE FUNCTION issue_tokens(key uuid, organization uuid, token_kind text, wanted jsonb)
RETURNS TABLE (sealed_token text) LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO tokens (hash, sealed, kind, organization_id, key_id, sandbox_id, volume_id, blob_id, port)
    SELECT hash, sealed, token_kind, organization, key, CASE WHEN token_kind NOT IN ('volume', 'upload') THEN id END,
        CASE token_kind WHEN 'volume' THEN id END, CASE token_kind WHEN 'upload' THEN id END, port
    FROM jsonb_to_recordset(wanted) AS offer (id uuid, port integer, hash text, sealed text)
    ON CONFLICT DO NOTHING;

    RETURN QUERY
    SELECT (SELECT sealed FROM tokens WHERE subject = (offer->>'id')::uuid AND kind = token_kind
        AND port = (offer->>'port')::integer AND key_id = key)
    FROM jsonb_array_elements(wanted) WITH ORDINALITY AS offers (offer, position) ORDER BY position;
EXCEPTION WHEN foreign_key_violation THEN
    RETURN;
END $$;

-- Inherited tokens.
--
-- Before this migration a sandbox or a volume had its tokens in its own row, and nothing says which keys have read them.
-- Such a token therefore ends as soon as any key or user that could have read it is revoked, or expires.

CREATE FUNCTION could_obtain(key api_keys, kind text, issued_at timestamptz) RETURNS boolean LANGUAGE sql IMMUTABLE AS $$
    SELECT key.created_at <= issued_at AND coalesce(key.scopes ?| CASE kind
        WHEN 'volume' THEN ARRAY['volumes:read', 'volumes:write'] WHEN 'upload' THEN ARRAY['templates:write']
        ELSE ARRAY['sandboxes:exec', 'sandboxes:write'] END, true)
$$;

-- A user's deletion ends what a key of theirs with no scopes would have.
CREATE FUNCTION end_inherited_tokens() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER SET search_path = public, pg_temp AS $$
DECLARE
    gone api_keys := jsonb_populate_record(NULL::api_keys, to_jsonb(OLD));
BEGIN
    DELETE FROM tokens WHERE key_id IS NULL AND organization_id = gone.organization_id AND could_obtain(gone, kind, created_at);
    UPDATE sessions SET token_hash = '', rotations = rotations + 1
    WHERE key_id IS NULL AND token_hash <> '' AND could_obtain(gone, 'session', created_at)
        AND sandbox_id IN (SELECT id FROM sandboxes WHERE organization_id = gone.organization_id AND state <> 'deleted');
    RETURN NULL;
END $$;

CREATE TRIGGER revoked AFTER DELETE ON api_keys FOR EACH ROW
    WHEN (OLD.user_id IS NULL) EXECUTE FUNCTION end_inherited_tokens();
CREATE TRIGGER revoked AFTER DELETE ON users FOR EACH ROW EXECUTE FUNCTION end_inherited_tokens();

-- The token columns of a row that an older release has made hold tokens that its clients use. Where has_unused_tokens is
-- true they hold random text, which this release neither accepts nor hands out.
ALTER TABLE sandboxes ADD COLUMN has_unused_tokens boolean;
ALTER TABLE volumes ADD COLUMN has_unused_tokens boolean;

CREATE FUNCTION inherit_token(token text, kind text, organization uuid, id uuid) RETURNS void LANGUAGE sql BEGIN ATOMIC
    INSERT INTO tokens (hash, clear, kind, organization_id, sandbox_id, volume_id, blob_id)
    VALUES (encode(sha256(convert_to(token, 'UTF8')), 'hex'), token, kind, organization,
        CASE WHEN kind IN ('access', 'traffic') THEN id END, CASE kind WHEN 'volume' THEN id END, CASE kind WHEN 'upload' THEN id END);
END;

SELECT inherit_token(access_token, 'access', organization_id, id), inherit_token(traffic_token, 'traffic', organization_id, id)
FROM sandboxes WHERE state <> 'deleted' AND is_visible(api);
SELECT inherit_token(token, 'volume', organization_id, id) FROM volumes WHERE deleted_at IS NULL;

-- An upload's URL is asked for anew by each build, so an older release does not need this column to stay as it is.
SELECT inherit_token(token, 'upload', organization_id, id) FROM blobs WHERE expires_at > now();
UPDATE blobs SET token = random_token();

-- An older release makes more such rows after a rollback, and in a rack that is being upgraded.
CREATE FUNCTION inherit_tokens_of_row() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER SET search_path = public, pg_temp AS $$
BEGIN
    IF TG_TABLE_NAME = 'volumes' THEN
        PERFORM inherit_token(NEW.token, 'volume', NEW.organization_id, NEW.id);
    ELSE
        PERFORM inherit_token(NEW.access_token, 'access', NEW.organization_id, NEW.id),
            inherit_token(NEW.traffic_token, 'traffic', NEW.organization_id, NEW.id);
    END IF;
    PERFORM pg_notify('tokens_inherited', '');
    RETURN NULL;
END $$;

CREATE TRIGGER inherited AFTER INSERT ON sandboxes FOR EACH ROW
    WHEN (NEW.has_unused_tokens IS NULL AND is_visible(NEW.api)) EXECUTE FUNCTION inherit_tokens_of_row();
CREATE TRIGGER inherited AFTER INSERT ON volumes FOR EACH ROW
    WHEN (NEW.has_unused_tokens IS NULL) EXECUTE FUNCTION inherit_tokens_of_row();

-- Called once no older release needs the clear tokens any more.
CREATE FUNCTION scrub_clear_tokens() RETURNS void LANGUAGE sql SECURITY DEFINER SET search_path = public, pg_temp AS $$
    UPDATE sandboxes SET access_token = random_token(), traffic_token = random_token(), has_unused_tokens = true
    WHERE has_unused_tokens IS NULL;
    UPDATE volumes SET token = random_token(), has_unused_tokens = true WHERE has_unused_tokens IS NULL;
$$;

-- What is still valid.

CREATE FUNCTION key_is_live(key uuid) RETURNS boolean LANGUAGE sql STABLE
RETURN EXISTS (SELECT FROM api_keys WHERE id = key AND coalesce(expires_at > now(), true));

CREATE FUNCTION owner_is_live(key uuid, organization uuid, kind text, issued_at timestamptz) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF key IS NOT NULL THEN
        RETURN key_is_live(key);
    END IF;
    RETURN NOT EXISTS (SELECT FROM api_keys WHERE organization_id = organization AND user_id IS NULL
        AND expires_at BETWEEN issued_at AND now() AND could_obtain(api_keys, kind, issued_at));
END $$;

CREATE VIEW live_tokens AS SELECT * FROM tokens WHERE owner_is_live(key_id, organization_id, kind, created_at);

-- Takes "key/<id>", "token/<hash>" or "session/<id>/<rotations>": what an open request was admitted with.
CREATE FUNCTION credential_is_live(credential text) RETURNS boolean LANGUAGE plpgsql STABLE AS $$
DECLARE
    parts text[] := string_to_array(credential, '/');
BEGIN
    CASE parts[1]
    WHEN 'key' THEN RETURN key_is_live(parts[2]::uuid);
    WHEN 'token' THEN RETURN EXISTS (SELECT FROM live_tokens WHERE hash = parts[2]);
    WHEN 'session' THEN RETURN EXISTS (
        SELECT FROM sessions JOIN sandboxes ON sandboxes.id = sandbox_id
        WHERE sessions.id = parts[2]::uuid AND rotations = parts[3]::integer
            AND (key_id IS NOT NULL OR owner_is_live(NULL, organization_id, 'session', sessions.created_at)));
    END CASE;
END $$;

REVOKE EXECUTE ON FUNCTION scrub_clear_tokens FROM PUBLIC;
GRANT SELECT, INSERT, DELETE, UPDATE (sealed, clear) ON tokens TO "space-api";
GRANT SELECT ON live_tokens TO "space-api";
