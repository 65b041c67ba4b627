-- What exists only because an earlier release may use this database: after a rollback, and on the other nodes
-- while a rack is being upgraded.

-- Earlier workers read this view. New code reads resident_sandboxes.
CREATE OR REPLACE VIEW sandbox_usage AS
SELECT id, node_id, vcpu, memory_mib, disk_mib, id IN (SELECT id FROM resident_sandboxes) AS resident
FROM sandboxes WHERE state <> 'deleted' AND state <> 'failed';

-- Earlier releases have this as a table, which their daemons may read.
CREATE OR REPLACE VIEW promised_disks AS SELECT node_id, sum(disk_mib)::bigint AS mib FROM promises GROUP BY node_id;

-- With this, an earlier space-api ends a create that has taken an active spare. New code calls add_sandbox().
CREATE OR REPLACE FUNCTION finish_warm_create(sandbox uuid, operation uuid) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = public, pg_temp AS $$
BEGIN
    UPDATE operations SET state = 'running', started_at = now() WHERE id = operation;

    UPDATE sandboxes SET state = 'running', idle_check_at = now() + interval '1 second'
    WHERE id = sandbox AND state = 'creating';

    UPDATE operations
    SET state = 'succeeded', result_state = 'running', input = NULL, completed_at = clock_timestamp()
    WHERE id = operation;
END $$;

-- Secrets stay in the clear until no earlier release needs them. src/setup/seal.c decides when that is.
CREATE OR REPLACE FUNCTION keeps_clear_secrets() RETURNS boolean LANGUAGE sql STABLE SECURITY DEFINER
RETURN NOT EXISTS (SELECT FROM sealing);

-- An earlier release binds a credential to hosts without adding them to the credential's own list. space-setup
-- calls this at each start to add them, unless a user has given that list.
CREATE OR REPLACE FUNCTION adopt_bound_hosts() RETURNS void LANGUAGE sql AS $$
    UPDATE credentials SET hosts = hosts_union(hosts, bound.more)
    FROM (
        SELECT id, jsonb_agg(DISTINCT host) AS more
        FROM (
            SELECT organization_id, policy FROM wanted_policies
            UNION ALL SELECT organization_id, manifest->'defaults'->'network_policy' FROM sandboxes
                WHERE state <> 'deleted'
            UNION ALL SELECT organization_id, defaults->'network_policy' FROM custom_templates
            UNION ALL SELECT organization_id, recipe->'network_policy' FROM builds
        ) AS policies, policy_bindings(policy), credentials
        WHERE policy ?| '{network_credential_rules,header_transforms}' AND id = credential::uuid
            AND credentials.organization_id = policies.organization_id AND deleted_at IS NULL
            AND NOT hosts_were_given AND NOT hosts_cover(hosts, host)
        GROUP BY id
    ) AS bound
    WHERE credentials.id = bound.id AND NOT hosts_were_given
$$;

-- Inherited tokens. An earlier release keeps a sandbox's or a volume's tokens in that row, where it leaves
-- has_unused_tokens null. Its clients hold those tokens, so they are copied into the table tokens.

CREATE OR REPLACE FUNCTION inherit_token(token text, kind text, organization uuid, id uuid) RETURNS void
LANGUAGE sql AS $$
    INSERT INTO tokens (hash, clear, kind, organization_id, sandbox_id, volume_id, blob_id)
    VALUES (encode(sha256(convert_to(token, 'UTF8')), 'hex'), token, kind, organization,
        CASE WHEN kind IN ('access', 'traffic') THEN id END,
        CASE kind WHEN 'volume' THEN id END,
        CASE kind WHEN 'upload' THEN id END)
$$;

CREATE OR REPLACE FUNCTION inherit_tokens_of_row() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = public, pg_temp AS $$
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

CREATE OR REPLACE TRIGGER inherited AFTER INSERT ON sandboxes
    FOR EACH ROW WHEN (NEW.has_unused_tokens IS NULL AND is_visible(NEW.api))
    EXECUTE FUNCTION inherit_tokens_of_row();
CREATE OR REPLACE TRIGGER inherited AFTER INSERT ON volumes
    FOR EACH ROW WHEN (NEW.has_unused_tokens IS NULL) EXECUTE FUNCTION inherit_tokens_of_row();

-- Overwrites the tokens in those rows, once no earlier release needs them.
CREATE OR REPLACE FUNCTION scrub_clear_tokens() RETURNS void
LANGUAGE sql SECURITY DEFINER SET search_path = public, pg_temp AS $$
    UPDATE sandboxes SET access_token = random_token(), traffic_token = random_token(), has_unused_tokens = true
    WHERE has_unused_tokens IS NULL;

    UPDATE volumes SET token = random_token(), has_unused_tokens = true WHERE has_unused_tokens IS NULL;
$$;
