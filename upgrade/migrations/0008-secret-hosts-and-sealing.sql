-- A credential's hosts: the domains and wildcards that its secret may be sent to.

ALTER TABLE credentials
    ADD COLUMN hosts jsonb NOT NULL DEFAULT '[]',
    -- True once a user has given the list itself. Only then can a policy name a host that the list lacks.
    ADD COLUMN hosts_were_given boolean NOT NULL DEFAULT false;

CREATE TRIGGER hosts_changed AFTER UPDATE OF hosts, hosts_were_given ON credentials FOR EACH ROW
    WHEN (NEW.hosts_were_given) EXECUTE FUNCTION announce_egress_change();

-- Each credential that a policy binds, with the domain or the wildcard that it binds it to.
CREATE FUNCTION policy_bindings(policy jsonb) RETURNS TABLE (credential text, host text) LANGUAGE sql IMMUTABLE AS $$
    SELECT id #>> '{}', coalesce(rule->'destination'->>'exact_host', rule->>'domain', rule->>'wildcard_domain')
    FROM jsonb_array_elements(jsonb_path_query_array(policy, '$.network_credential_rules[*]')
            || jsonb_path_query_array(policy, '$.header_transforms[*]')) AS rule,
        jsonb_path_query(rule, 'strict $.**.credential_reference_id') AS id
$$;

-- A wildcard covers the domains and the wildcards below it, as hosts_cover() does in a gateway.
CREATE FUNCTION hosts_cover(hosts jsonb, host text) RETURNS boolean LANGUAGE sql IMMUTABLE
RETURN hosts ? host OR EXISTS (
    SELECT FROM jsonb_array_elements_text(hosts) AS own
    WHERE starts_with(own, '*.') AND right(host, length(own) - 1) = substr(own, 2));

CREATE FUNCTION hosts_union(hosts jsonb, more jsonb) RETURNS jsonb LANGUAGE sql IMMUTABLE
RETURN (SELECT coalesce(jsonb_agg(DISTINCT host ORDER BY host), '[]') FROM jsonb_array_elements_text(hosts || more) AS host);

-- Gives credentials the hosts that an older release has bound them to. space-setup calls it again at each start, since
-- an older release runs on this database after a rollback, and on the other nodes while a rack is being upgraded.
CREATE FUNCTION adopt_bound_hosts() RETURNS void LANGUAGE sql AS $$
    UPDATE credentials SET hosts = hosts_union(hosts, bound.more) FROM (
        SELECT id, jsonb_agg(DISTINCT host) AS more FROM (
            SELECT organization_id, policy FROM wanted_policies UNION ALL
            SELECT organization_id, manifest->'defaults'->'network_policy' FROM sandboxes WHERE state <> 'deleted' UNION ALL
            SELECT organization_id, defaults->'network_policy' FROM custom_templates UNION ALL
            SELECT organization_id, recipe->'network_policy' FROM builds
        ) AS policies, policy_bindings(policy), credentials
        WHERE policy ?| '{network_credential_rules,header_transforms}' AND id = credential::uuid
            AND credentials.organization_id = policies.organization_id AND deleted_at IS NULL
            AND NOT hosts_were_given AND NOT hosts_cover(hosts, host)
        GROUP BY id
    ) AS bound WHERE credentials.id = bound.id AND NOT hosts_were_given
$$;

SELECT adopt_bound_hosts();

-- Sealed values. src/lib/egress/seal.h describes their form, and src/setup/seal.c when the clear ones go.

-- It has its row from the moment at which no older release needs to read this database.
CREATE TABLE sealing (
    is_only boolean PRIMARY KEY DEFAULT true CHECK (is_only),
    began_at timestamptz NOT NULL DEFAULT now()
);

-- A database that no node has used yet is new.
INSERT INTO sealing SELECT WHERE NOT EXISTS (SELECT FROM nodes);

CREATE FUNCTION keeps_clear_secrets() RETURNS boolean LANGUAGE sql STABLE SECURITY DEFINER
RETURN NOT EXISTS (SELECT FROM sealing);

-- The last release that has passed its trial on the node. An older release does not write it.
ALTER TABLE nodes ADD COLUMN kept_version text;

-- With a sealed value, the column for the clear one is empty or null, and an older release fails for the lack of it.
ALTER TABLE webhooks ADD COLUMN sealed_url text, ADD COLUMN sealed_secret text;
ALTER TABLE parcels ADD COLUMN sealed_key text;
ALTER TABLE rack ADD COLUMN sealed_store_secret text, ADD COLUMN sealed_backup_passphrase text;

-- With this, the column placeholder holds the placeholder's SHA-256, by which a rule's secret is found.
ALTER TABLE credentials ADD COLUMN sealed_placeholder text;

CREATE FUNCTION placeholder_hash(placeholder text) RETURNS text LANGUAGE sql IMMUTABLE
RETURN encode(sha256(convert_to(placeholder, 'UTF8')), 'hex');

GRANT SELECT (sealed_url) ON webhooks TO "space-api";
GRANT UPDATE (sealed_store_secret, sealed_backup_passphrase) ON rack TO "space-api";
GRANT SELECT (sealed_store_secret) ON rack TO "space-worker";
