-- Secrets from AWS Secrets Manager.
--
-- aws_secrets has a row for each ARN that an organization's credentials name and that the operator allows it. Triggers
-- add the rows, and the space-egress of any node claims and fetches those that are due. A row whose ARN is no longer
-- allowed goes at once. One that no credential names any more stays until it is due, and so counts against the
-- organization's limit for that long. Creating and deleting credentials therefore cannot cause more fetches than
-- keeping them does.

CREATE OR REPLACE FUNCTION aws_secrets_max() RETURNS integer LANGUAGE sql IMMUTABLE
RETURN 256;

-- How long a value is used while it cannot be refreshed.
CREATE OR REPLACE FUNCTION aws_secret_grace() RETURNS interval LANGUAGE sql IMMUTABLE
RETURN interval '1 hour';

-- src/lib/aws/arn.h has the form of a pattern. Its only character that is special to LIKE is the underscore. No ARN
-- is as long as the limit here, which keeps other text out of the table's key.
CREATE OR REPLACE FUNCTION secret_arn_is_allowed(arn text, patterns jsonb) RETURNS boolean
LANGUAGE plpgsql IMMUTABLE STRICT AS $$
BEGIN
    RETURN octet_length(arn) <= 1024 AND EXISTS (
        SELECT FROM jsonb_array_elements_text(patterns) AS pattern
        WHERE arn LIKE translate(replace(pattern, '_', '\_'), '*?', '%_'));
END $$;

-- Why the ARN cannot have a row: 'not_allowed' or 'too_many'. NULL if it has one, or can.
CREATE OR REPLACE FUNCTION aws_secret_obstacle(organization uuid, wanted text) RETURNS text
LANGUAGE plpgsql STABLE STRICT AS $$
BEGIN
    RETURN CASE
        WHEN NOT secret_arn_is_allowed(wanted, (SELECT secret_arns FROM organizations WHERE id = organization))
            THEN 'not_allowed'
        WHEN EXISTS (SELECT FROM aws_secrets WHERE organization_id = organization AND arn = wanted) THEN NULL
        WHEN (SELECT count(*) FROM aws_secrets WHERE organization_id = organization) >= aws_secrets_max()
            THEN 'too_many'
    END;
END $$;

-- The sealed value that gateways may use now, or NULL.
CREATE OR REPLACE FUNCTION aws_secret_value(organization uuid, wanted text) RETURNS text
LANGUAGE plpgsql STABLE STRICT AS $$
BEGIN
    RETURN (
        SELECT sealed_value FROM aws_secrets
        WHERE organization_id = organization AND arn = wanted AND fetched_at > now() - aws_secret_grace());
END $$;

CREATE OR REPLACE FUNCTION aws_secret_status(organization uuid, wanted text) RETURNS jsonb
LANGUAGE plpgsql STABLE STRICT AS $$
BEGIN
    RETURN coalesce(
        (SELECT jsonb_build_object('problem', problem,
            'fetched_at', to_char(fetched_at AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS.US"Z"'),
            'has_value', aws_secret_value(organization, wanted) IS NOT NULL)
         FROM aws_secrets WHERE organization_id = organization AND arn = wanted),
        jsonb_build_object('obstacle', aws_secret_obstacle(organization, wanted)));
END $$;

-- A credential that was given a secret of its own uses that.
CREATE OR REPLACE VIEW wanted_aws_secrets AS
SELECT organization_id, request->>'secret_arn' AS arn FROM credentials
WHERE request->>'secret_arn' IS NOT NULL AND deleted_at IS NULL AND sealed_secret IS NULL;

-- Adds the rows that are missing, or only that of one ARN. The lock holds the patterns and the count still.
CREATE OR REPLACE FUNCTION add_aws_secrets(organization uuid, only_arn text) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    patterns jsonb;
BEGIN
    SELECT secret_arns INTO patterns FROM organizations WHERE id = organization FOR NO KEY UPDATE;

    INSERT INTO aws_secrets (organization_id, arn)
    SELECT organization, arn FROM (
        (SELECT only_arn WHERE only_arn IS NOT NULL
         UNION SELECT arn FROM wanted_aws_secrets WHERE only_arn IS NULL AND organization_id = organization)
        EXCEPT SELECT arn FROM aws_secrets WHERE organization_id = organization
    ) AS missing (arn)
    WHERE secret_arn_is_allowed(arn, patterns)
    ORDER BY arn
    LIMIT (SELECT greatest(aws_secrets_max() - count(*), 0) FROM aws_secrets WHERE organization_id = organization);

    IF FOUND THEN
        PERFORM pg_notify('aws_secrets_due', '');
    END IF;
END $$;

CREATE OR REPLACE FUNCTION follow_secret_arns() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = public, pg_temp AS $$
BEGIN
    IF TG_TABLE_NAME = 'credentials' THEN
        PERFORM add_aws_secrets(NEW.organization_id, NEW.request->>'secret_arn');
    ELSE
        DELETE FROM aws_secrets WHERE organization_id = NEW.id AND NOT secret_arn_is_allowed(arn, NEW.secret_arns);
        PERFORM add_aws_secrets(NEW.id, NULL);
    END IF;
    RETURN NULL;
END $$;

CREATE OR REPLACE TRIGGER names_arn AFTER INSERT ON credentials
    FOR EACH ROW WHEN (NEW.request->>'secret_arn' IS NOT NULL AND NEW.sealed_secret IS NULL)
    EXECUTE FUNCTION follow_secret_arns();
CREATE OR REPLACE TRIGGER arns_changed AFTER UPDATE OF secret_arns ON organizations
    FOR EACH ROW WHEN (NEW.secret_arns <> OLD.secret_arns) EXECUTE FUNCTION follow_secret_arns();

CREATE OR REPLACE FUNCTION announce_aws_secret() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pg_notify('egress_changed', OLD.organization_id::text);
    RETURN NULL;
END $$;

CREATE OR REPLACE TRIGGER changed AFTER UPDATE ON aws_secrets
    FOR EACH ROW WHEN (NEW.sealed_value IS DISTINCT FROM OLD.sealed_value) EXECUTE FUNCTION announce_aws_secret();
CREATE OR REPLACE TRIGGER removed AFTER DELETE ON aws_secrets
    FOR EACH ROW WHEN (OLD.sealed_value IS NOT NULL) EXECUTE FUNCTION announce_aws_secret();

-- Takes up to that many rows for a fetch, if any is due, and makes them due again after the period. Those that are
-- nearly due come along, so that the rows gather into few batches.
--
-- Everyone else locks an organization before its rows. This locks the rows first, so it waits for neither.
CREATE OR REPLACE FUNCTION claim_aws_secrets(count integer, period interval) RETURNS SETOF aws_secrets
LANGUAGE plpgsql SECURITY DEFINER SET search_path = public, pg_temp AS $$
DECLARE
    secret aws_secrets;
    has_room uuid[];
BEGIN
    IF NOT EXISTS (SELECT FROM aws_secrets WHERE due_at <= now()) THEN
        RETURN;
    END IF;

    FOR secret IN
        SELECT * FROM aws_secrets WHERE due_at <= now() + period / 4 ORDER BY due_at LIMIT count FOR UPDATE SKIP LOCKED
    LOOP
        IF aws_secret_obstacle(secret.organization_id, secret.arn) IS NULL AND EXISTS (
            SELECT FROM wanted_aws_secrets WHERE organization_id = secret.organization_id AND arn = secret.arn)
        THEN
            RETURN QUERY
            UPDATE aws_secrets
            SET due_at = now() + period, claim = new_id(), sealed_value = aws_secret_value(organization_id, arn)
            WHERE organization_id = secret.organization_id AND arn = secret.arn RETURNING *;
        ELSE
            PERFORM FROM organizations WHERE id = secret.organization_id FOR NO KEY UPDATE SKIP LOCKED;
            CONTINUE WHEN NOT FOUND;

            -- A credential that was committed just before the lock gets the row back below.
            DELETE FROM aws_secrets WHERE organization_id = secret.organization_id AND arn = secret.arn;
            has_room := has_room || secret.organization_id;
        END IF;
    END LOOP;

    PERFORM add_aws_secrets(id, NULL) FROM (SELECT DISTINCT unnest(has_room)) AS distinct_ones (id);
END $$;
