-- An organization's events, its usage, and the delivery of events to webhooks.
--
-- Readers need events with numbers that have no gaps and become visible in order, and writers must not wait
-- for each other to get such a number. So the triggers here only append to the table changes, which takes no
-- lock. Whoever wants to read calls settle_changes() first, which moves those rows into events and
-- usage_hours.

-- What counts as usage.

CREATE OR REPLACE FUNCTION billed_vcpu(state text, vcpu bigint) RETURNS bigint LANGUAGE sql IMMUTABLE
RETURN CASE WHEN state = 'running' THEN vcpu ELSE 0 END;

CREATE OR REPLACE FUNCTION billed_memory(state text, memory_mib bigint) RETURNS bigint LANGUAGE sql IMMUTABLE
RETURN CASE WHEN state IN ('running', 'pausing', 'paused', 'resuming', 'suspending') THEN memory_mib ELSE 0 END;

CREATE OR REPLACE FUNCTION billed_storage(state text, api text, disk_mib bigint) RETURNS bigint
LANGUAGE sql IMMUTABLE
RETURN CASE WHEN is_visible(api) THEN promised_disk(state, disk_mib) ELSE 0 END;

-- Recording.

CREATE OR REPLACE FUNCTION record_sandbox_change() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    is_event boolean := is_visible(NEW.api) AND OLD.state IS DISTINCT FROM NEW.state;
    states text[] := states_passed(OLD.state, NEW.state, NEW.state_operation_id);
    before text;
    after text;
BEGIN
    FOR step IN 2..cardinality(states) LOOP
        before := states[step - 1];
        after := states[step];
        INSERT INTO changes (organization_id, type, data, vcpu, memory_mib, storage_mib) VALUES (
            coalesce(NEW.organization_id, OLD.organization_id),
            CASE WHEN is_event THEN 'sandbox.' || after END,
            CASE WHEN is_event THEN jsonb_build_object(
                'sandbox_id', 'sbx_' || NEW.id,
                'name', NEW.name,
                'state', after,
                'previous_state', before,
                'reason', NEW.state_reason,
                'message', NEW.state_message,
                'operation_id', 'op_' || NEW.state_operation_id) END,
            billed_vcpu(after, NEW.vcpu) - billed_vcpu(before, OLD.vcpu),
            billed_memory(after, NEW.memory_mib) - billed_memory(before, OLD.memory_mib),
            billed_storage(after, NEW.api, NEW.disk_mib) - billed_storage(before, OLD.api, OLD.disk_mib));
        OLD := NEW;
    END LOOP;

    IF is_event THEN
        PERFORM notify_or_defer('event', NEW.organization_id::text);
    END IF;
    RETURN NULL;
END $$;

CREATE OR REPLACE TRIGGER recorded_insert AFTER INSERT ON sandboxes
    FOR EACH ROW EXECUTE FUNCTION record_sandbox_change();
CREATE OR REPLACE TRIGGER recorded_update AFTER UPDATE OF state, vcpu, memory_mib, disk_mib ON sandboxes
    FOR EACH ROW
    WHEN (OLD.state <> NEW.state OR OLD.vcpu <> NEW.vcpu OR OLD.memory_mib <> NEW.memory_mib
        OR OLD.disk_mib <> NEW.disk_mib)
    EXECUTE FUNCTION record_sandbox_change();
CREATE OR REPLACE TRIGGER recorded_delete AFTER DELETE ON sandboxes
    FOR EACH ROW WHEN (OLD.state <> 'deleted') EXECUTE FUNCTION record_sandbox_change();

CREATE OR REPLACE FUNCTION record_hold() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF is_visible(NEW.api) THEN
        INSERT INTO changes (organization_id, type, data) VALUES (
            NEW.organization_id,
            CASE WHEN NEW.held_since IS NULL THEN 'sandbox.released' ELSE 'sandbox.held' END,
            jsonb_build_object(
                'sandbox_id', 'sbx_' || NEW.id,
                'name', NEW.name,
                'state', NEW.state,
                'reason', 'storage_full'));
        PERFORM pg_notify('event', NEW.organization_id::text);
    END IF;
    PERFORM pg_notify('sandbox_changed', NEW.id::text);
    RETURN NULL;
END $$;

CREATE OR REPLACE TRIGGER recorded_hold AFTER UPDATE OF held_since ON sandboxes
    FOR EACH ROW WHEN ((OLD.held_since IS NULL) <> (NEW.held_since IS NULL)) EXECUTE FUNCTION record_hold();

CREATE OR REPLACE FUNCTION record_volume_change() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO changes (organization_id, storage_mib) VALUES (
        NEW.organization_id,
        CASE WHEN NEW.deleted_at IS NULL THEN NEW.size_mib ELSE 0 END
            - CASE WHEN OLD.deleted_at IS NULL THEN coalesce(OLD.size_mib, 0) ELSE 0 END);
    RETURN NULL;
END $$;

CREATE OR REPLACE TRIGGER recorded AFTER INSERT OR UPDATE OF size_mib, deleted_at ON volumes
    FOR EACH ROW EXECUTE FUNCTION record_volume_change();

CREATE OR REPLACE FUNCTION record_failed_operation() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO changes (organization_id, type, data)
    SELECT NEW.organization_id, 'operation.failed', jsonb_build_object(
        'operation_id', 'op_' || NEW.id,
        'sandbox_id', 'sbx_' || id,
        'action', NEW.verb,
        'code', NEW.error_code,
        'message', NEW.error_message)
    FROM sandboxes WHERE id = NEW.sandbox_id AND is_visible(api);

    PERFORM pg_notify('event', NEW.organization_id::text);
    RETURN NULL;
END $$;

CREATE OR REPLACE TRIGGER recorded AFTER UPDATE OF state ON operations
    FOR EACH ROW WHEN (NEW.state = 'failed' AND OLD.state <> 'failed')
    EXECUTE FUNCTION record_failed_operation();

CREATE OR REPLACE FUNCTION record_build() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = public, pg_temp AS $$
BEGIN
    INSERT INTO changes (organization_id, type, data)
    SELECT NEW.organization_id, CASE NEW.state WHEN 'ready' THEN 'build.succeeded' ELSE 'build.failed' END,
        jsonb_build_object('job_id', NEW.id, 'template', name, 'message', NEW.error)
    FROM custom_templates WHERE id = NEW.template_id;

    PERFORM pg_notify('event', NEW.organization_id::text);
    RETURN NULL;
END $$;

CREATE OR REPLACE TRIGGER recorded AFTER UPDATE OF state ON builds
    FOR EACH ROW WHEN (NEW.state IN ('ready', 'error') AND OLD.state <> NEW.state)
    EXECUTE FUNCTION record_build();

-- Bytes are a count and not a rate, so they go straight into the current hour.
CREATE OR REPLACE FUNCTION record_egress() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = public, pg_temp AS $$
BEGIN
    INSERT INTO usage_hours AS had (organization_id, hour, egress_bytes)
    SELECT organization_id, date_trunc('hour', now(), 'UTC'),
        NEW.bytes_forwarded - coalesce(OLD.bytes_forwarded, 0)
    FROM sandboxes WHERE id = NEW.sandbox_id AND NEW.bytes_forwarded > coalesce(OLD.bytes_forwarded, 0)
    ON CONFLICT (organization_id, hour) DO UPDATE SET egress_bytes = had.egress_bytes + excluded.egress_bytes;
    RETURN NULL;
END $$;

CREATE OR REPLACE TRIGGER recorded AFTER INSERT OR UPDATE OF bytes_forwarded ON network_counters
    FOR EACH ROW EXECUTE FUNCTION record_egress();

-- Numbers the recorded events, and adds the recorded usage to the hours that it falls in.
--
-- An organization's row of ledgers has its last event's number, and the resources that it has been using
-- since the last call. A change is a difference from those, and counts from its own time on, so one that
-- commits late is still counted in full. With all_usage, organizations that had no change are brought up to
-- date too, and the time for which a node has been down is taken back (see metering.sql).
CREATE OR REPLACE FUNCTION settle_changes(all_usage boolean) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = public, pg_temp AS $$
DECLARE
    moment timestamptz;
BEGIN
    IF NOT all_usage AND NOT EXISTS (SELECT FROM changes) THEN
        RETURN;
    END IF;
    PERFORM lock_changes();
    moment := clock_timestamp();
    IF all_usage THEN
        PERFORM read_all_meters(moment);
    END IF;

    WITH taken AS (
        DELETE FROM changes RETURNING *
    ), published AS (
        INSERT INTO events (organization_id, sequence, type, data, created_at)
        SELECT organization_id,
            coalesce(last_sequence, 0) + row_number() OVER (PARTITION BY organization_id ORDER BY position),
            type, data, created_at
        FROM taken LEFT JOIN ledgers USING (organization_id) WHERE type IS NOT NULL
    ), amounts AS (
        SELECT organization_id, (type IS NOT NULL)::integer::bigint AS events, created_at AS since,
            vcpu, memory_mib, storage_mib
        FROM taken
        UNION ALL
        SELECT organization_id, last_sequence, since, vcpu, memory_mib, storage_mib FROM ledgers
        WHERE organization_id IN (SELECT organization_id FROM taken)
            OR (all_usage AND (vcpu, memory_mib, storage_mib) <> (0, 0, 0))
    ), accrued AS (
        INSERT INTO usage_hours AS had
            (organization_id, hour, vcpu_seconds, memory_mib_seconds, storage_mib_seconds)
        SELECT organization_id, hour, sum(vcpu * seconds), sum(memory_mib * seconds), sum(storage_mib * seconds)
        FROM amounts,
            generate_series(date_trunc('hour', least(since, moment), 'UTC'), moment, '1 hour') AS hour,
            extract(epoch FROM least(hour + '1 hour', moment) - greatest(hour, since)) AS seconds
        WHERE (vcpu, memory_mib, storage_mib) <> (0, 0, 0)
        GROUP BY organization_id, hour
        ON CONFLICT (organization_id, hour) DO UPDATE
        SET vcpu_seconds = had.vcpu_seconds + excluded.vcpu_seconds,
            memory_mib_seconds = had.memory_mib_seconds + excluded.memory_mib_seconds,
            storage_mib_seconds = had.storage_mib_seconds + excluded.storage_mib_seconds
    )
    INSERT INTO ledgers (organization_id, last_sequence, since, vcpu, memory_mib, storage_mib)
    SELECT organization_id, sum(events), moment, sum(vcpu), sum(memory_mib), sum(storage_mib)
    FROM amounts GROUP BY organization_id
    ON CONFLICT (organization_id) DO UPDATE
    SET last_sequence = excluded.last_sequence, since = excluded.since, vcpu = excluded.vcpu,
        memory_mib = excluded.memory_mib, storage_mib = excluded.storage_mib;
END $$;

-- Webhooks. Each has a position in its organization's events.

-- Moves each webhook that is due up to the next event that it wants, and returns that event's number, or null
-- if there is none. No other node claims the webhook until the lease is over.
CREATE OR REPLACE FUNCTION claim_deliveries(most integer, lease interval)
RETURNS TABLE (webhook uuid, event bigint) LANGUAGE sql AS $$
    WITH due AS (
        SELECT id, last_sequence, (
            SELECT min(sequence) FROM events
            WHERE events.organization_id = webhooks.organization_id AND sequence > position
                AND events.created_at > now() - interval '3 days'
                AND (event_types IS NULL OR event_types ?| ARRAY[type, split_part(type, '.', 1) || '.*'])
        ) AS wanted
        FROM webhooks JOIN ledgers USING (organization_id)
        WHERE position < last_sequence AND next_attempt_at <= now()
        ORDER BY next_attempt_at LIMIT most FOR UPDATE OF webhooks SKIP LOCKED
    )
    UPDATE webhooks
    SET position = coalesce(wanted - 1, last_sequence),
        next_attempt_at = CASE WHEN wanted IS NULL THEN now() ELSE now() + lease END
    FROM due WHERE webhooks.id = due.id
    RETURNING webhooks.id, wanted
$$;
