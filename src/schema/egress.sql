-- Network policies, and the credentials that gateways add to a guest's requests.

-- The gateways of an earlier release know nothing of a key's network ceiling. So a bounded sandbox's policy is stored
-- as one that allows nothing, with the fields that would allow something set aside under "withheld", where such a
-- release does not look. "withheld" is null for a sandbox that has no policy of its own.
CREATE OR REPLACE FUNCTION withhold_egress(policy jsonb) RETURNS jsonb LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    RETURN CASE WHEN policy ? 'withheld' THEN policy ELSE
        (coalesce(policy, '{}') - '{profiles,uses_default_egress}'::text[]) || jsonb_build_object(
            'egress', jsonb '{"default_action": "deny", "allow": [], "deny": []}',
            'withheld', (
                SELECT jsonb_object_agg(key, value) FROM jsonb_each(policy)
                WHERE key IN ('egress', 'profiles', 'uses_default_egress')))
    END;
END $$;

-- Undoes that, as sandbox_decode() does in C.
CREATE OR REPLACE FUNCTION restore_egress(policy jsonb) RETURNS jsonb LANGUAGE sql IMMUTABLE
RETURN CASE WHEN policy ? 'withheld' THEN (policy - 'withheld') || nullif(policy->'withheld', 'null') ELSE policy END;

-- The policies that are in force, and those that a queued operation will put in force.
CREATE OR REPLACE VIEW wanted_policies AS
SELECT id AS sandbox_id, organization_id, restore_egress(network_policy) AS policy
FROM sandboxes WHERE state <> 'deleted' AND network_policy IS NOT NULL
UNION ALL
SELECT sandbox_id, organization_id, input->'network_policy' FROM operations WHERE completed_at IS NULL;

CREATE OR REPLACE FUNCTION policy_credentials(policy jsonb) RETURNS jsonb LANGUAGE sql IMMUTABLE
RETURN jsonb_path_query_array(
    policy, '$.network_credential_rules[*].credential_header_bindings[*].credential_reference_id');

-- Each credential that a policy binds, with the domain or the wildcard that it binds it to.
CREATE OR REPLACE FUNCTION policy_bindings(policy jsonb) RETURNS TABLE (credential text, host text)
LANGUAGE sql IMMUTABLE AS $$
    SELECT id #>> '{}', coalesce(rule->'destination'->>'exact_host', rule->>'domain', rule->>'wildcard_domain')
    FROM jsonb_array_elements(jsonb_path_query_array(policy, '$.network_credential_rules[*]')
            || jsonb_path_query_array(policy, '$.header_transforms[*]')) AS rule,
        jsonb_path_query(rule, 'strict $.**.credential_reference_id') AS id
$$;

-- A credential's hosts are the domains and wildcards that its secret may be sent to. A wildcard covers the
-- domains and the wildcards below it, as it does for hosts_cover() in a gateway.
CREATE OR REPLACE FUNCTION hosts_cover(hosts jsonb, host text) RETURNS boolean LANGUAGE sql IMMUTABLE
RETURN hosts ? host OR EXISTS (
    SELECT FROM jsonb_array_elements_text(hosts) AS own
    WHERE starts_with(own, '*.') AND right(host, length(own) - 1) = substr(own, 2));

CREATE OR REPLACE FUNCTION hosts_union(hosts jsonb, more jsonb) RETURNS jsonb LANGUAGE sql IMMUTABLE
RETURN (
    SELECT coalesce(jsonb_agg(DISTINCT host ORDER BY host), '[]')
    FROM jsonb_array_elements_text(hosts || more) AS host);

-- A placeholder is stored sealed, so a rule's secret is found by this hash of it.
CREATE OR REPLACE FUNCTION placeholder_hash(placeholder text) RETURNS text LANGUAGE sql IMMUTABLE
RETURN encode(sha256(convert_to(placeholder, 'UTF8')), 'hex');

-- Counts one use of each credential that has a rate limit. If any of them is at its limit, this counts none,
-- and returns that credential and the seconds until it is free.
--
-- A credential's uses are numbered. With a limit of N, a use is allowed if the one N before it has left the
-- window, so only the last N are kept. The commit is not flushed, since a lost count does no harm.
CREATE OR REPLACE FUNCTION use_credentials(organization uuid, ids jsonb)
RETURNS TABLE (credential uuid, retry_after bigint) LANGUAGE plpgsql AS $$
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
        UPDATE credentials SET limited_uses = limited_uses + 1 WHERE id = ANY (limited)
        RETURNING id, limited_uses, rate_limit
    ), forgotten AS (
        DELETE FROM credential_uses USING counted
        WHERE credential_id = id AND number <= limited_uses - (rate_limit->>'requests')::bigint
    )
    INSERT INTO credential_uses SELECT id, limited_uses, clock_timestamp() FROM counted;
END $$;

-- space-api calls space-egress after such a change, and waits for the gateways. This notification covers the
-- case that space-api dies between its commit and that call. An empty payload means every organization.
CREATE OR REPLACE FUNCTION announce_egress_change() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pg_notify('egress_changed', coalesce(to_jsonb(NEW)->>'organization_id', ''));
    RETURN NULL;
END $$;

CREATE OR REPLACE TRIGGER changed AFTER INSERT OR UPDATE ON egress_settings
    FOR EACH ROW EXECUTE FUNCTION announce_egress_change();
CREATE OR REPLACE TRIGGER changed AFTER INSERT OR UPDATE ON egress_profiles
    FOR EACH ROW EXECUTE FUNCTION announce_egress_change();
CREATE OR REPLACE TRIGGER changed AFTER UPDATE OF sealed_secret, rate_limit ON credentials
    FOR EACH ROW EXECUTE FUNCTION announce_egress_change();
CREATE OR REPLACE TRIGGER hosts_changed AFTER UPDATE OF hosts, hosts_were_given ON credentials
    FOR EACH ROW WHEN (NEW.hosts_were_given) EXECUTE FUNCTION announce_egress_change();
