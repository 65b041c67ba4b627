-- Users, and keys that are limited.

CREATE TABLE users (
    id uuid PRIMARY KEY,
    organization_id uuid NOT NULL REFERENCES organizations,
    email text NOT NULL UNIQUE, -- In lower case.
    role text NOT NULL,
    password_hash text NOT NULL, -- crypt(5).
    created_at timestamptz NOT NULL DEFAULT now()
);

-- A key with any of these has "limited:" before its hash. An older release would ignore them, and so must not find it.
ALTER TABLE api_keys
    ADD COLUMN scopes jsonb,
    ADD COLUMN expires_at timestamptz,
    ADD COLUMN user_id uuid REFERENCES users ON DELETE CASCADE; -- It is a sign-in's token.
CREATE INDEX ON api_keys (user_id) WHERE user_id IS NOT NULL;

CREATE TABLE audit_log (
    sequence bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    id uuid NOT NULL UNIQUE,
    record jsonb NOT NULL,
    status integer, -- Null until the request is answered.
    resource_id text,
    created_at timestamptz NOT NULL DEFAULT now()
);

GRANT SELECT, INSERT, UPDATE, DELETE ON users TO "space-api";
GRANT SELECT, INSERT, UPDATE (status, resource_id) ON audit_log TO "space-api";
GRANT SELECT (created_at), DELETE ON audit_log TO "space-worker";

-- Quotas.

ALTER TABLE organizations ADD COLUMN limits jsonb NOT NULL DEFAULT '{}';

-- The hidden sandboxes of builds and volumes count only for the CPUs and the memory that they take.
CREATE FUNCTION is_visible(api text) RETURNS boolean LANGUAGE sql IMMUTABLE RETURN api IN ('native', 'e2b');

-- What an organization has, but for one sandbox or volume.
CREATE FUNCTION organization_use(organization uuid, but uuid) RETURNS jsonb LANGUAGE sql STABLE RETURN (
    SELECT jsonb_build_object('sandboxes', count(*), 'storage_mib', coalesce(sum(promised_disk(state, disk_mib)), 0) + (
        SELECT coalesce(sum(size_mib), 0) FROM volumes
        WHERE organization_id = organization AND id IS DISTINCT FROM but AND deleted_at IS NULL))
    FROM sandboxes WHERE organization_id = organization AND state <> 'deleted' AND is_visible(api) AND id IS DISTINCT FROM but
) || (
    SELECT jsonb_build_object('vcpu', coalesce(sum(resident.vcpu), 0), 'memory_mib', coalesce(sum(resident.memory_mib), 0))
    FROM resident_sandboxes AS resident JOIN sandboxes USING (id)
    WHERE organization_id = organization AND id IS DISTINCT FROM but
);

-- As lock_capacity(). An organization with no quota is neither locked nor counted.
CREATE FUNCTION lock_quota(organization uuid, but uuid, OUT quota jsonb, OUT taken jsonb)
LANGUAGE plpgsql SECURITY DEFINER SET search_path = public, pg_temp AS $$
BEGIN
    SELECT limits INTO quota FROM organizations
    WHERE id = organization AND limits ?| '{sandboxes,vcpu,memory_mib,storage_mib}' FOR NO KEY UPDATE;
    IF FOUND THEN
        taken := organization_use(organization, but);
    END IF;
END $$;
REVOKE EXECUTE ON FUNCTION lock_quota FROM PUBLIC;
GRANT EXECUTE ON FUNCTION lock_quota TO "space-api", "space-worker", "space-builder";

-- Events and usage. A writer only appends to changes, which takes no lock. settle_changes() numbers the events, so
-- that they become visible in the order of their numbers, and adds up the usage.

CREATE TABLE changes (
    position bigint GENERATED ALWAYS AS IDENTITY,
    organization_id uuid NOT NULL,
    type text, -- With data, if it is an event.
    data jsonb,
    -- By how much the organization's use changed.
    vcpu bigint NOT NULL DEFAULT 0,
    memory_mib bigint NOT NULL DEFAULT 0,
    storage_mib bigint NOT NULL DEFAULT 0,
    created_at timestamptz NOT NULL DEFAULT clock_timestamp()
);

CREATE TABLE ledgers (
    organization_id uuid PRIMARY KEY,
    last_sequence bigint NOT NULL,
    -- Its use since then, which usage_hours does not have yet.
    since timestamptz NOT NULL,
    vcpu bigint NOT NULL,
    memory_mib bigint NOT NULL,
    storage_mib bigint NOT NULL
);

CREATE TABLE events (
    organization_id uuid NOT NULL,
    sequence bigint NOT NULL, -- From 1, with no gaps.
    type text NOT NULL,
    data jsonb NOT NULL,
    created_at timestamptz NOT NULL,
    PRIMARY KEY (organization_id, sequence)
);

CREATE TABLE usage_hours (
    organization_id uuid NOT NULL,
    hour timestamptz NOT NULL,
    vcpu_seconds numeric NOT NULL DEFAULT 0,
    memory_mib_seconds numeric NOT NULL DEFAULT 0,
    storage_mib_seconds numeric NOT NULL DEFAULT 0,
    egress_bytes bigint NOT NULL DEFAULT 0,
    PRIMARY KEY (organization_id, hour)
);

CREATE FUNCTION billed_vcpu(state text, vcpu bigint) RETURNS bigint LANGUAGE sql IMMUTABLE
RETURN CASE WHEN state = 'running' THEN vcpu ELSE 0 END;
CREATE FUNCTION billed_memory(state text, memory_mib bigint) RETURNS bigint LANGUAGE sql IMMUTABLE
RETURN CASE WHEN state IN ('running', 'pausing', 'paused', 'resuming', 'suspending') THEN memory_mib ELSE 0 END;
CREATE FUNCTION billed_storage(state text, api text, disk_mib bigint) RETURNS bigint LANGUAGE sql IMMUTABLE
RETURN CASE WHEN is_visible(api) THEN promised_disk(state, disk_mib) ELSE 0 END;

INSERT INTO changes (organization_id, vcpu, memory_mib, storage_mib)
SELECT organization_id, billed_vcpu(state, vcpu), billed_memory(state, memory_mib), billed_storage(state, api, disk_mib)
FROM sandboxes WHERE state <> 'deleted'
UNION ALL SELECT organization_id, 0, 0, size_mib FROM volumes WHERE deleted_at IS NULL;

CREATE FUNCTION record_sandbox_change() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    is_event boolean := is_visible(NEW.api) AND OLD.state IS DISTINCT FROM NEW.state;
BEGIN
    INSERT INTO changes (organization_id, type, data, vcpu, memory_mib, storage_mib) VALUES (
        coalesce(NEW.organization_id, OLD.organization_id),
        CASE WHEN is_event THEN 'sandbox.' || NEW.state END,
        CASE WHEN is_event THEN jsonb_build_object('sandbox_id', 'sbx_' || NEW.id, 'name', NEW.name, 'state', NEW.state,
            'previous_state', OLD.state, 'reason', NEW.state_reason, 'message', NEW.state_message,
            'operation_id', 'op_' || NEW.state_operation_id) END,
        billed_vcpu(NEW.state, NEW.vcpu) - billed_vcpu(OLD.state, OLD.vcpu),
        billed_memory(NEW.state, NEW.memory_mib) - billed_memory(OLD.state, OLD.memory_mib),
        billed_storage(NEW.state, NEW.api, NEW.disk_mib) - billed_storage(OLD.state, OLD.api, OLD.disk_mib));
    IF is_event THEN
        PERFORM pg_notify('event', NEW.organization_id::text);
    END IF;
    RETURN NULL;
END $$;

CREATE TRIGGER recorded_insert AFTER INSERT ON sandboxes FOR EACH ROW EXECUTE FUNCTION record_sandbox_change();
CREATE TRIGGER recorded_update AFTER UPDATE OF state, vcpu, memory_mib, disk_mib ON sandboxes FOR EACH ROW
    WHEN (OLD.state <> NEW.state OR OLD.vcpu <> NEW.vcpu OR OLD.memory_mib <> NEW.memory_mib OR OLD.disk_mib <> NEW.disk_mib)
    EXECUTE FUNCTION record_sandbox_change();
CREATE TRIGGER recorded_delete AFTER DELETE ON sandboxes FOR EACH ROW
    WHEN (OLD.state <> 'deleted') EXECUTE FUNCTION record_sandbox_change();

CREATE FUNCTION record_volume_change() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO changes (organization_id, storage_mib) VALUES (NEW.organization_id,
        CASE WHEN NEW.deleted_at IS NULL THEN NEW.size_mib ELSE 0 END
        - CASE WHEN OLD.deleted_at IS NULL THEN coalesce(OLD.size_mib, 0) ELSE 0 END);
    RETURN NULL;
END $$;

CREATE TRIGGER recorded AFTER INSERT OR UPDATE OF size_mib, deleted_at ON volumes FOR EACH ROW
    EXECUTE FUNCTION record_volume_change();

CREATE FUNCTION record_failed_operation() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO changes (organization_id, type, data)
    SELECT NEW.organization_id, 'operation.failed', jsonb_build_object('operation_id', 'op_' || NEW.id,
        'sandbox_id', 'sbx_' || id, 'action', NEW.verb, 'code', NEW.error_code, 'message', NEW.error_message)
    FROM sandboxes WHERE id = NEW.sandbox_id AND is_visible(api);
    PERFORM pg_notify('event', NEW.organization_id::text);
    RETURN NULL;
END $$;

CREATE TRIGGER recorded AFTER UPDATE OF state ON operations FOR EACH ROW
    WHEN (NEW.state = 'failed' AND OLD.state <> 'failed') EXECUTE FUNCTION record_failed_operation();

CREATE FUNCTION record_build() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER SET search_path = public, pg_temp AS $$
BEGIN
    INSERT INTO changes (organization_id, type, data)
    SELECT NEW.organization_id, CASE NEW.state WHEN 'ready' THEN 'build.succeeded' ELSE 'build.failed' END,
        jsonb_build_object('job_id', NEW.id, 'template', name, 'message', NEW.error)
    FROM custom_templates WHERE id = NEW.template_id;
    PERFORM pg_notify('event', NEW.organization_id::text);
    RETURN NULL;
END $$;

CREATE TRIGGER recorded AFTER UPDATE OF state ON builds FOR EACH ROW
    WHEN (NEW.state IN ('ready', 'error') AND OLD.state <> NEW.state) EXECUTE FUNCTION record_build();

CREATE FUNCTION record_egress() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER SET search_path = public, pg_temp AS $$
BEGIN
    INSERT INTO usage_hours AS had (organization_id, hour, egress_bytes)
    SELECT organization_id, date_trunc('hour', now(), 'UTC'), NEW.bytes_forwarded - coalesce(OLD.bytes_forwarded, 0)
    FROM sandboxes WHERE id = NEW.sandbox_id AND NEW.bytes_forwarded > coalesce(OLD.bytes_forwarded, 0)
    ON CONFLICT (organization_id, hour) DO UPDATE SET egress_bytes = had.egress_bytes + excluded.egress_bytes;
    RETURN NULL;
END $$;

CREATE TRIGGER recorded AFTER INSERT OR UPDATE OF bytes_forwarded ON network_counters FOR EACH ROW
    EXECUTE FUNCTION record_egress();

-- A change in use counts from its own time on, so one that commits late is still counted in full. With all_usage,
-- the organizations that had no change are brought up to date too.
CREATE FUNCTION settle_changes(all_usage boolean) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = public, pg_temp AS $$
DECLARE
    moment timestamptz;
BEGIN
    IF NOT all_usage AND NOT EXISTS (SELECT FROM changes) THEN
        RETURN;
    END IF;
    PERFORM pg_advisory_xact_lock(0, 2);
    moment := clock_timestamp();

    WITH taken AS (
        DELETE FROM changes RETURNING *
    ), published AS (
        INSERT INTO events
        SELECT organization_id, coalesce(last_sequence, 0) + row_number() OVER (PARTITION BY organization_id ORDER BY position),
            type, data, created_at
        FROM taken LEFT JOIN ledgers USING (organization_id) WHERE type IS NOT NULL
    ), amounts AS (
        SELECT organization_id, (type IS NOT NULL)::integer::bigint AS events, created_at AS since, vcpu, memory_mib, storage_mib
        FROM taken
        UNION ALL
        SELECT * FROM ledgers WHERE organization_id IN (SELECT organization_id FROM taken)
            OR (all_usage AND (vcpu, memory_mib, storage_mib) <> (0, 0, 0))
    ), accrued AS (
        INSERT INTO usage_hours AS had (organization_id, hour, vcpu_seconds, memory_mib_seconds, storage_mib_seconds)
        SELECT organization_id, hour, sum(vcpu * seconds), sum(memory_mib * seconds), sum(storage_mib * seconds)
        FROM amounts, generate_series(date_trunc('hour', least(since, moment), 'UTC'), moment, '1 hour') AS hour,
            extract(epoch FROM least(hour + '1 hour', moment) - greatest(hour, since)) AS seconds
        WHERE (vcpu, memory_mib, storage_mib) <> (0, 0, 0) GROUP BY organization_id, hour
        ON CONFLICT (organization_id, hour) DO UPDATE SET vcpu_seconds = had.vcpu_seconds + excluded.vcpu_seconds,
            memory_mib_seconds = had.memory_mib_seconds + excluded.memory_mib_seconds,
            storage_mib_seconds = had.storage_mib_seconds + excluded.storage_mib_seconds
    )
    INSERT INTO ledgers
    SELECT organization_id, sum(events), moment, sum(vcpu), sum(memory_mib), sum(storage_mib) FROM amounts GROUP BY organization_id
    ON CONFLICT (organization_id) DO UPDATE SET (last_sequence, since, vcpu, memory_mib, storage_mib) =
        (excluded.last_sequence, excluded.since, excluded.vcpu, excluded.memory_mib, excluded.storage_mib);
END $$;

-- Webhooks. Each is a place in its organization's events.

DO $$ BEGIN
    CREATE ROLE "space-webhooks" LOGIN;
EXCEPTION WHEN duplicate_object THEN NULL;
END $$;

CREATE TABLE webhooks (
    id uuid PRIMARY KEY,
    organization_id uuid NOT NULL REFERENCES organizations,
    url text NOT NULL,
    event_types jsonb, -- Null for all.
    secret text NOT NULL,
    position bigint NOT NULL, -- The last event that it is done with.
    failures integer NOT NULL DEFAULT 0,
    next_attempt_at timestamptz NOT NULL DEFAULT now(), -- Also the lease of a delivery.
    last_error text,
    last_delivered_at timestamptz,
    created_at timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX ON webhooks (organization_id);

-- Moves each webhook that is due up to the next event that it wants, and gives it that event.
CREATE FUNCTION claim_deliveries(most integer, lease interval) RETURNS TABLE (webhook uuid, event bigint) LANGUAGE sql AS $$
    WITH due AS (
        SELECT id, last_sequence, (
            SELECT min(sequence) FROM events
            WHERE events.organization_id = webhooks.organization_id AND sequence > position
                AND events.created_at > now() - interval '3 days'
                AND (event_types IS NULL OR event_types ?| ARRAY[type, split_part(type, '.', 1) || '.*'])
        ) AS wanted
        FROM webhooks JOIN ledgers USING (organization_id) WHERE position < last_sequence AND next_attempt_at <= now()
        ORDER BY next_attempt_at LIMIT most FOR UPDATE OF webhooks SKIP LOCKED
    )
    UPDATE webhooks SET position = coalesce(wanted - 1, last_sequence),
        next_attempt_at = CASE WHEN wanted IS NULL THEN now() ELSE now() + lease END
    FROM due WHERE webhooks.id = due.id RETURNING webhooks.id, wanted
$$;

REVOKE EXECUTE ON FUNCTION settle_changes FROM PUBLIC;
GRANT EXECUTE ON FUNCTION settle_changes TO "space-api", "space-worker", "space-webhooks";
GRANT INSERT ON changes TO "space-api", "space-worker", "space-builder";
GRANT SELECT ON events, ledgers, usage_hours TO "space-api";
GRANT SELECT (created_at), DELETE ON events TO "space-worker";

-- space-api stores a secret, and cannot read one.
GRANT INSERT, DELETE, SELECT (id, organization_id, url, event_types, position, failures, next_attempt_at, last_error,
    last_delivered_at, created_at) ON webhooks TO "space-api";
GRANT SELECT (id) ON webhooks TO "space-worker";
GRANT SELECT, UPDATE (position, failures, next_attempt_at, last_error, last_delivered_at) ON webhooks TO "space-webhooks";
GRANT SELECT ON events, ledgers, egress_settings, egress_profiles TO "space-webhooks";
