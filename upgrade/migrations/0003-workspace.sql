CREATE FUNCTION random_token() RETURNS text LANGUAGE sql VOLATILE
RETURN replace(gen_random_uuid()::text || gen_random_uuid()::text, '-', '');

ALTER TABLE sandboxes
    -- A lease, renewed while a transfer or a connection to a port is open.
    ADD COLUMN busy_until timestamptz,
    -- E2B's timeouts, which no use puts off: seconds, action, and perhaps paused_seconds.
    ADD COLUMN lifetime jsonb,
    ADD COLUMN ends_at timestamptz,
    ADD COLUMN started_at timestamptz,
    -- The network options of an E2B sandbox, as they were given.
    ADD COLUMN e2b_network jsonb,
    -- Kept as they are, since each connect hands them out again. The first gives the guest's files and commands,
    -- and the second its private ports.
    ADD COLUMN access_token text NOT NULL DEFAULT random_token(),
    ADD COLUMN traffic_token text NOT NULL DEFAULT random_token();
CREATE INDEX ON sandboxes USING hash (access_token) WHERE state <> 'deleted';

-- The port, the protocol or the path of a session that has no process.
ALTER TABLE sessions ADD COLUMN target jsonb;

-- The answer to a file call, once it has taken effect.
ALTER TABLE idempotency_keys ADD COLUMN result jsonb;

CREATE TABLE port_exposures (
    sandbox_id uuid NOT NULL REFERENCES sandboxes ON DELETE CASCADE,
    port integer NOT NULL,
    visibility text NOT NULL,
    desired_state text NOT NULL,
    keep_host boolean NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now(),
    updated_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (sandbox_id, port)
);

GRANT UPDATE (busy_until, lifetime, ends_at) ON sandboxes TO "space-api";
GRANT SELECT, INSERT, UPDATE ON port_exposures TO "space-api";

-- Templates. docs/architecture.md describes a manifest.

DO $$ BEGIN
    CREATE ROLE "space-builder" LOGIN;
EXCEPTION WHEN duplicate_object THEN NULL;
END $$;

ALTER TABLE templates ADD COLUMN manifest jsonb;

-- A row of snapshots whose sandbox_id is its own ID is a capture: a disk, and perhaps memory, that a template
-- is made of. An older release takes it for some sandbox's, and leaves it alone.
ALTER TABLE snapshots ADD COLUMN has_volume_slots boolean NOT NULL DEFAULT false;

-- With no organization it is the operator's, for everyone.
CREATE TABLE custom_templates (
    id uuid PRIMARY KEY,
    organization_id uuid REFERENCES organizations,
    name text NOT NULL,
    description text,
    defaults jsonb NOT NULL DEFAULT '{}', -- auto_lifecycle and network_policy.
    source_sandbox_id uuid,               -- Of an E2B snapshot.
    created_at timestamptz NOT NULL DEFAULT now(),
    updated_at timestamptz NOT NULL DEFAULT now(),
    UNIQUE NULLS NOT DISTINCT (name, organization_id)
);

CREATE TABLE builds (
    id uuid PRIMARY KEY,
    template_id uuid NOT NULL REFERENCES custom_templates ON DELETE CASCADE,
    organization_id uuid NOT NULL REFERENCES organizations, -- Whose sandboxes run it.
    state text NOT NULL DEFAULT 'waiting',                  -- Then building, and ready or error.
    tags jsonb NOT NULL,                                    -- To give it once it is ready.
    resources jsonb NOT NULL,
    recipe jsonb,                                           -- Dropped at the end, since it may hold a login.
    manifest jsonb,                                         -- Until it is ready, as far as it has come.
    digest text,
    failed_step text,
    error text,
    created_at timestamptz NOT NULL DEFAULT now(),
    updated_at timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX ON builds (template_id);

CREATE TABLE template_tags (
    template_id uuid NOT NULL REFERENCES custom_templates ON DELETE CASCADE,
    tag text NOT NULL,
    build_id uuid NOT NULL REFERENCES builds ON DELETE CASCADE,
    created_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    PRIMARY KEY (template_id, tag)
);
CREATE INDEX ON template_tags (build_id);

CREATE TABLE build_logs (
    build_id uuid NOT NULL REFERENCES builds ON DELETE CASCADE,
    sequence bigint NOT NULL, -- From 1, with no gaps.
    level text NOT NULL,
    step text NOT NULL,
    message text NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (build_id, sequence)
);

-- What a step gave, by a hash of the step and of the manifest before it.
CREATE TABLE build_cache (
    organization_id uuid NOT NULL,
    key text NOT NULL,
    build_id uuid NOT NULL REFERENCES builds ON DELETE CASCADE,
    manifest jsonb NOT NULL,
    used_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (organization_id, key, build_id)
);
CREATE INDEX ON build_cache (build_id);

-- As with snapshots, the row comes before the file and goes after it.
CREATE TABLE blobs (
    id uuid PRIMARY KEY,
    organization_id uuid NOT NULL REFERENCES organizations,
    hash text,                                  -- The name that builds know it by.
    token text NOT NULL DEFAULT random_token(), -- Of its upload URL.
    ready boolean NOT NULL DEFAULT false,
    was_built_on boolean NOT NULL DEFAULT false, -- By a build that succeeded.
    expires_at timestamptz NOT NULL DEFAULT now() + interval '1 day'
);
CREATE INDEX ON blobs (organization_id, hash);

CREATE FUNCTION manifest_digest(manifest jsonb) RETURNS text LANGUAGE sql IMMUTABLE
RETURN encode(sha256(convert_to(manifest::text, 'UTF8')), 'hex');

CREATE FUNCTION publish_build(build uuid, result jsonb) RETURNS void LANGUAGE sql BEGIN ATOMIC
    WITH finished AS (
        UPDATE builds SET state = 'ready', recipe = NULL, manifest = result, updated_at = now(),
            digest = manifest_digest(result)
        WHERE id = build AND state = 'building' RETURNING template_id, tags
    )
    INSERT INTO template_tags (template_id, tag, build_id)
    SELECT DISTINCT template_id, tag, build FROM finished, jsonb_array_elements_text(tags) AS tag
    ON CONFLICT (template_id, tag) DO UPDATE SET build_id = build, created_at = clock_timestamp();
END;

-- All that a sandbox can be made from. Where names are equal, the lowest rank wins.
CREATE VIEW releases AS
SELECT NULL::uuid AS template_id, NULL::uuid AS organization_id, NULL::uuid AS build_id, 2 AS rank, name, aliases, digest,
    jsonb '["latest"]' AS tags, jsonb '{}' AS defaults, updated_at AS built_at,
    coalesce(manifest, jsonb_build_object('image', digest, 'user', default_user, 'disk_mib', disk_mib)) AS manifest
FROM templates
UNION ALL
SELECT custom.id, custom.organization_id, builds.id, (custom.organization_id IS NULL)::integer, name, '[]', digest,
    (SELECT coalesce(jsonb_agg(tag ORDER BY created_at DESC), '[]') FROM template_tags WHERE build_id = builds.id),
    defaults, builds.updated_at, manifest
FROM custom_templates AS custom JOIN builds ON template_id = custom.id AND state = 'ready';

ALTER TABLE sandboxes
    ADD COLUMN manifest jsonb,
    -- For each slot: id, name, path, size_mib and read_only. Null if it has none.
    ADD COLUMN volumes jsonb;

CREATE VIEW unused_captures AS
SELECT id, node_id FROM snapshots WHERE sandbox_id = id AND used_at <= now() AND id::text NOT IN (
    SELECT capture FROM (
        SELECT manifest->>'image' FROM builds UNION ALL
        SELECT manifest->>'image' FROM build_cache UNION ALL
        SELECT manifest->>'image' FROM sandboxes WHERE state = 'creating' UNION ALL
        SELECT snapshot_id::text FROM sandboxes WHERE snapshot_id IS NOT NULL UNION ALL
        SELECT input->>'capture' FROM operations WHERE completed_at IS NULL
    ) AS used (capture) WHERE capture IS NOT NULL);

-- Volumes.

CREATE TABLE volumes (
    id uuid PRIMARY KEY,
    organization_id uuid NOT NULL REFERENCES organizations,
    node_id uuid NOT NULL REFERENCES nodes,
    name text,
    size_mib bigint NOT NULL,
    token text NOT NULL DEFAULT random_token(),                 -- For its contents.
    last_owner_id uuid REFERENCES sandboxes ON DELETE SET NULL, -- It owns the volume until it is deleted.
    created_at timestamptz NOT NULL DEFAULT now(),
    deleted_at timestamptz
);
CREATE UNIQUE INDEX ON volumes (organization_id, name) WHERE deleted_at IS NULL;
CREATE INDEX ON volumes (last_owner_id);

CREATE VIEW volume_status AS
SELECT volumes.*, sandboxes.id AS owner_id, api AS owner_api, state AS owner_state, sandboxes.volumes AS owner_mounts
FROM volumes LEFT JOIN sandboxes ON sandboxes.id = last_owner_id AND state NOT IN ('deleted', 'failed')
WHERE deleted_at IS NULL;

ALTER TABLE operations ADD COLUMN volume_id uuid;

CREATE OR REPLACE VIEW node_status AS
SELECT nodes.*, used.*, EXISTS (
    SELECT FROM pg_locks WHERE locktype = 'advisory' AND classid = 1 AND objid = lock_key AND granted
) AS alive
FROM nodes, LATERAL (
    SELECT coalesce(sum(vcpu) FILTER (WHERE resident), 0)::bigint AS used_vcpu,
        coalesce(sum(memory_mib) FILTER (WHERE resident), 0)::bigint AS used_memory_mib,
        (coalesce(sum(disk_mib), 0) + (
            SELECT coalesce(sum(size_mib), 0) FROM volume_status WHERE node_id = nodes.id
        ))::bigint AS used_disk_mib
    FROM sandbox_usage WHERE node_id = nodes.id
) AS used;

CREATE FUNCTION announce_garbage() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pg_notify('garbage', '');
    RETURN NULL;
END $$;

CREATE TRIGGER dropped AFTER DELETE OR UPDATE OF state ON builds EXECUTE FUNCTION announce_garbage();
CREATE TRIGGER dropped AFTER UPDATE OF deleted_at ON volumes EXECUTE FUNCTION announce_garbage();
CREATE TRIGGER dropped AFTER UPDATE OF expires_at ON blobs EXECUTE FUNCTION announce_garbage();
CREATE TRIGGER released AFTER UPDATE OF state, snapshot_id ON sandboxes FOR EACH ROW
    WHEN (length(NEW.manifest->>'image') = 36 AND (OLD.snapshot_id <> NEW.snapshot_id OR NEW.state = 'deleted'))
    EXECUTE FUNCTION announce_garbage();

-- E2B's secrets are credentials, with a little more.
ALTER TABLE credentials
    ADD COLUMN metadata jsonb NOT NULL DEFAULT '{}',
    ADD COLUMN version bigint NOT NULL DEFAULT 1,
    ADD COLUMN placeholder text; -- If it is random.

GRANT SELECT, INSERT, UPDATE, DELETE ON custom_templates, builds, template_tags TO "space-api";
GRANT SELECT, INSERT, UPDATE ON blobs, volumes TO "space-api";
GRANT SELECT ON build_logs, releases, volume_status TO "space-api";

GRANT SELECT, DELETE ON builds, build_cache, blobs, volumes TO "space-worker";
GRANT SELECT ON unused_captures TO "space-worker";

GRANT SELECT (manifest) ON sandboxes TO "space-egress"; -- For its template's default policy.

-- space-builder is a client of its own sandboxes, as space-api is of all. It sees no key and no credential.
GRANT SELECT, UPDATE ON builds, blobs TO "space-builder";
GRANT SELECT, INSERT, UPDATE, DELETE ON build_cache, build_logs, template_tags TO "space-builder";
GRANT SELECT, INSERT, UPDATE (accessed_at, commanded_at, busy_until) ON sandboxes TO "space-builder";
GRANT SELECT, INSERT, UPDATE ON operations TO "space-builder";
GRANT SELECT, INSERT ON sandbox_transitions, operation_events TO "space-builder";
GRANT SELECT, UPDATE (created_at) ON nodes TO "space-builder";
GRANT SELECT ON releases, sandbox_usage TO "space-builder";
GRANT SELECT (id, state) ON sessions TO "space-builder";
GRANT SELECT (id, node_id, size_mib, deleted_at) ON volumes TO "space-builder";
