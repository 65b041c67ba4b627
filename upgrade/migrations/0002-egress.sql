-- A role belongs to the cluster, and so may be there before the database is.
DO $$ BEGIN
    CREATE ROLE "space-egress" LOGIN;
EXCEPTION WHEN duplicate_object THEN NULL;
END $$;

-- The API that made it, which chooses the policy of a sandbox that has none.
ALTER TABLE sandboxes ADD COLUMN api text NOT NULL DEFAULT 'native';

-- The operator's. The row with no organization is the node's.
CREATE TABLE egress_settings (
    organization_id uuid UNIQUE NULLS NOT DISTINCT REFERENCES organizations,
    settings jsonb NOT NULL
);

CREATE TABLE egress_profiles (
    name text PRIMARY KEY,
    profile jsonb NOT NULL
);

INSERT INTO egress_profiles
SELECT name, jsonb_build_object('description', description, 'allow', (
           SELECT jsonb_agg(jsonb_build_object(CASE WHEN host LIKE '*%' THEN 'wildcard_domain' ELSE 'domain' END, host))
           FROM string_to_table(hosts, ' ') AS host))
FROM (VALUES
    ('alpine', 'apk on Alpine', 'dl-cdn.alpinelinux.org'),
    ('cargo', 'cargo and rustup', 'crates.io index.crates.io static.crates.io static.rust-lang.org'),
    ('conda', 'conda and mamba', 'conda.anaconda.org repo.anaconda.com'),
    ('debian', 'apt on Debian', 'deb.debian.org security.debian.org'),
    ('docker', 'Docker Hub', 'auth.docker.io registry-1.docker.io production.cloudflare.docker.com production.cloudfront.docker.com'),
    ('github', 'GitHub: git over HTTPS, the API and releases', 'github.com api.github.com codeload.github.com *.githubusercontent.com'),
    ('go', 'Go modules', 'proxy.golang.org sum.golang.org'),
    ('huggingface', 'Hugging Face', 'huggingface.co *.huggingface.co *.hf.co'),
    ('maven', 'Maven Central and Gradle', 'repo.maven.apache.org repo1.maven.org plugins.gradle.org plugins-artifacts.gradle.org'),
    ('npm', 'npm, yarn and pnpm', 'registry.npmjs.org registry.yarnpkg.com'),
    ('pypi', 'pip and uv', 'pypi.org files.pythonhosted.org'),
    ('rubygems', 'gem and bundler', 'rubygems.org index.rubygems.org'),
    ('ubuntu', 'apt on Ubuntu', 'archive.ubuntu.com *.archive.ubuntu.com security.ubuntu.com')
) AS ready (name, description, hosts);

-- A deleted one stays, without its secret, so that its request_id is never taken again.
CREATE TABLE credentials (
    id uuid PRIMARY KEY,
    organization_id uuid NOT NULL REFERENCES organizations,
    request_id text,
    request jsonb NOT NULL, -- As it was created, without the secret.
    name text,
    sealed_secret text,     -- See src/lib/egress/seal.h.
    rate_limit jsonb,
    rate_window interval,
    limited_uses bigint NOT NULL DEFAULT 0,
    created_at timestamptz NOT NULL DEFAULT now(),
    updated_at timestamptz NOT NULL DEFAULT now(),
    deleted_at timestamptz,
    UNIQUE (organization_id, request_id)
);
CREATE UNIQUE INDEX ON credentials (organization_id, name) WHERE deleted_at IS NULL;

-- As many of a credential's last uses as its limit allows in a window.
CREATE TABLE credential_uses (
    credential_id uuid NOT NULL REFERENCES credentials,
    number bigint NOT NULL,
    used_at timestamptz NOT NULL,
    PRIMARY KEY (credential_id, number)
);

-- Counts a use of each credential, or of none. Returns the one that is in the way, and for how many seconds.
CREATE FUNCTION use_credentials(organization uuid, ids jsonb) RETURNS TABLE (credential uuid, retry_after bigint)
LANGUAGE plpgsql AS $$
DECLARE
    limited uuid[] := ARRAY(
        SELECT id FROM credentials
        WHERE organization_id = organization AND id IN (SELECT jsonb_array_elements_text(ids)::uuid)
            AND rate_limit IS NOT NULL
        ORDER BY id FOR NO KEY UPDATE);
BEGIN
    SET LOCAL synchronous_commit = off;

    RETURN QUERY
    SELECT id, ceil(extract(epoch FROM used_at + rate_window - clock_timestamp()))::bigint
    FROM credentials JOIN credential_uses ON credential_id = id
    WHERE id = ANY (limited) AND number = limited_uses + 1 - (rate_limit->>'requests')::bigint
        AND used_at + rate_window > clock_timestamp()
    LIMIT 1;
    IF FOUND THEN
        RETURN;
    END IF;

    WITH counted AS (
        UPDATE credentials SET limited_uses = limited_uses + 1 WHERE id = ANY (limited) RETURNING *
    ), forgotten AS (
        DELETE FROM credential_uses USING counted
        WHERE credential_id = id AND number <= limited_uses - (rate_limit->>'requests')::bigint
    )
    INSERT INTO credential_uses SELECT id, limited_uses, clock_timestamp() FROM counted;
END $$;

CREATE FUNCTION policy_credentials(policy jsonb) RETURNS jsonb LANGUAGE sql IMMUTABLE
RETURN jsonb_path_query_array(
    policy, '$.network_credential_rules[*].credential_header_bindings[*].credential_reference_id');

-- The policies that are in force, or on their way.
CREATE VIEW wanted_policies AS
SELECT id AS sandbox_id, organization_id, network_policy AS policy
FROM sandboxes WHERE state <> 'deleted' AND network_policy IS NOT NULL
UNION ALL
SELECT sandbox_id, organization_id, input->'network_policy' FROM operations WHERE completed_at IS NULL;

CREATE TABLE network_log (
    sequence bigint GENERATED ALWAYS AS IDENTITY,
    sandbox_id uuid NOT NULL REFERENCES sandboxes ON DELETE CASCADE,
    organization_id uuid NOT NULL,
    is_credential boolean NOT NULL, -- Bounded apart, so that no flood of denials pushes these out.
    record jsonb NOT NULL,
    PRIMARY KEY (sandbox_id, sequence)
);
CREATE INDEX ON network_log (organization_id, sequence);

CREATE TABLE network_counters (
    sandbox_id uuid PRIMARY KEY REFERENCES sandboxes ON DELETE CASCADE,
    generation bigint NOT NULL, -- Of the sandbox, when the active ones were counted.
    tcp_active_connections bigint NOT NULL,
    udp_active_mappings bigint NOT NULL,
    tcp_total_connections bigint NOT NULL,
    tcp_denied_connections bigint NOT NULL,
    bytes_forwarded bigint NOT NULL
);

-- space-api also waits for the gateways. This is for when it dies between its commit and that call.
CREATE FUNCTION announce_egress_change() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pg_notify('egress_changed', coalesce(to_jsonb(NEW)->>'organization_id', ''));
    RETURN NULL;
END $$;

CREATE TRIGGER changed AFTER INSERT OR UPDATE ON egress_settings FOR EACH ROW EXECUTE FUNCTION announce_egress_change();
CREATE TRIGGER changed AFTER INSERT OR UPDATE ON egress_profiles FOR EACH ROW EXECUTE FUNCTION announce_egress_change();
CREATE TRIGGER changed AFTER UPDATE OF sealed_secret, rate_limit ON credentials FOR EACH ROW
    EXECUTE FUNCTION announce_egress_change();

GRANT SELECT, INSERT, UPDATE, DELETE ON egress_settings, egress_profiles TO "space-api";
GRANT SELECT, INSERT, UPDATE ON credentials TO "space-api";
GRANT SELECT ON wanted_policies, network_log, network_counters TO "space-api";

GRANT SELECT (id, organization_id, generation, api, network_policy) ON sandboxes TO "space-egress";
GRANT SELECT ON egress_settings, egress_profiles TO "space-egress";
GRANT SELECT, UPDATE (limited_uses) ON credentials TO "space-egress";
GRANT SELECT, INSERT, UPDATE, DELETE ON credential_uses, network_log, network_counters TO "space-egress";
