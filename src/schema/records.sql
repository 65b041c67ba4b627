-- What an organization may keep in the database.
--
-- Its rows fall into three classes, and each class may take as much as its quota records_mib:
--
--   live     What exists: sandboxes, templates, builds, secrets and so on. At the quota, more is refused.
--   history  What has ended: operations, events, deleted sandboxes, builds' logs. The oldest goes early.
--   audit    Its own entries in the audit trail. The oldest go early too, but only more of these push them out.
--
-- The activity record and the network log have bounds of their own.
--
-- Nothing counts a deletion. Triggers tally what is written, so the last measurement and that tally together are
-- an upper bound on the live rows, which costs a write no more than a look at a few rows. When an eighth of the
-- quota has been written, or the bound has reached the quota, a worker measures again and trims the history.

CREATE OR REPLACE FUNCTION records_quota(limits jsonb) RETURNS bigint LANGUAGE sql IMMUTABLE
RETURN least(coalesce((limits->>'records_mib')::bigint, 512), 1 << 30) << 20;

CREATE OR REPLACE FUNCTION records_taken(organization uuid) RETURNS bigint LANGUAGE sql STABLE SECURITY DEFINER
RETURN (SELECT bytes FROM record_sizes WHERE organization_id = organization) + tallied(organization, 'written');

CREATE OR REPLACE FUNCTION watch_records() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = public, pg_temp AS $$
BEGIN
    IF TG_OP = 'INSERT' THEN
        INSERT INTO record_sizes (organization_id, due_at) VALUES (NEW.id, now() + interval '30 minutes');
    ELSE
        UPDATE record_sizes SET due_at = now() WHERE organization_id = NEW.id;
        PERFORM pg_notify('records_due', '');
    END IF;
    RETURN NULL;
END $$;

CREATE OR REPLACE TRIGGER watched AFTER INSERT OR UPDATE OF limits ON organizations
    FOR EACH ROW EXECUTE FUNCTION watch_records();

-- Writing.

-- Tallies a write, and returns the share of its quota that the organization had taken before it. An earlier
-- release's worker never measures, so after a rollback the bound only grows, and soon stops being applied.
CREATE OR REPLACE FUNCTION note_written(organization uuid, size bigint) RETURNS float8 LANGUAGE plpgsql AS $$
DECLARE
    quota bigint;
    measured bigint;
    written bigint;
BEGIN
    SELECT records_quota(limits), bytes,
        (SELECT coalesce(sum(amount), 0) FROM tallies WHERE organization_id = organization AND name = 'written')
    INTO quota, measured, written
    FROM organizations JOIN record_sizes ON organization_id = id
    WHERE id = organization AND measured_at > now() - interval '2 hours';
    IF NOT FOUND THEN
        RETURN 0;
    END IF;

    PERFORM tally(organization, 'written', size);
    IF written + size >= least(quota / 8, quota - measured) THEN
        PERFORM notify_or_defer('records_due', '');
    END IF;
    RETURN (measured + written)::float8 / quota;
END $$;

-- The trigger's first argument says when the row is refused, and its second how many bytes come with the row in
-- its indexes and in tables that have no trigger. Only space-api is refused, so accepted work always ends. The
-- triggers fire before the write, or each refusal would leave a dead row behind.
--
--   new      At the quota.
--   large    At the quota, if the row grows to more than 4 KiB. So a policy can still be made tighter.
--   session  As large, and also at twice the quota. So an organization can still get at its data.
--   never
CREATE OR REPLACE FUNCTION count_record() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = public, pg_temp AS $$
DECLARE
    size bigint := pg_column_size(NEW);
    is_large boolean := size > 4096 AND (TG_OP = 'INSERT' OR size > pg_column_size(OLD));
    refused_from float8 := CASE
        WHEN TG_ARGV[0] = 'new' OR (TG_ARGV[0] IN ('large', 'session') AND is_large) THEN 1
        WHEN TG_ARGV[0] = 'session' THEN 2
    END;
    organization uuid;
BEGIN
    IF TG_TABLE_NAME IN ('sessions', 'port_exposures', 'checkpoints') THEN
        SELECT organization_id INTO organization FROM sandboxes WHERE id = NEW.sandbox_id;
    ELSIF TG_TABLE_NAME = 'template_tags' THEN
        SELECT organization_id INTO organization FROM custom_templates WHERE id = NEW.template_id;
    ELSIF TG_TABLE_NAME = 'audit_log' THEN
        organization := substring(NEW.record->>'organization_id' FROM '^org_([0-9a-f-]{36})$');
    ELSE
        organization := NEW.organization_id;
    END IF;

    IF note_written(organization, size + TG_ARGV[1]::bigint) >= refused_from AND session_user = 'space-api' THEN
        RAISE EXCEPTION 'the organization''s records take all of their quota' USING ERRCODE = 'SP001';
    END IF;
    RETURN NEW;
END $$;

CREATE OR REPLACE TRIGGER weighed BEFORE INSERT ON sandboxes
    FOR EACH ROW WHEN (is_visible(NEW.api)) EXECUTE FUNCTION count_record('new', 1024);
CREATE OR REPLACE TRIGGER weighed BEFORE INSERT ON operations
    FOR EACH ROW EXECUTE FUNCTION count_record('large', 2048);
CREATE OR REPLACE TRIGGER weighed BEFORE INSERT ON sessions
    FOR EACH ROW EXECUTE FUNCTION count_record('session', 128);
CREATE OR REPLACE TRIGGER weighed BEFORE INSERT ON checkpoints
    FOR EACH ROW EXECUTE FUNCTION count_record('new', 1024);
CREATE OR REPLACE TRIGGER weighed BEFORE INSERT ON volumes
    FOR EACH ROW EXECUTE FUNCTION count_record('new', 128);
CREATE OR REPLACE TRIGGER weighed BEFORE INSERT ON port_exposures
    FOR EACH ROW WHEN (NEW.desired_state = 'open') EXECUTE FUNCTION count_record('session', 128);
CREATE OR REPLACE TRIGGER weighed BEFORE INSERT ON blobs
    FOR EACH ROW EXECUTE FUNCTION count_record('new', 128);

CREATE OR REPLACE TRIGGER weighed BEFORE INSERT ON custom_templates
    FOR EACH ROW EXECUTE FUNCTION count_record('new', 128);
CREATE OR REPLACE TRIGGER reweighed BEFORE UPDATE OF description, defaults ON custom_templates
    FOR EACH ROW EXECUTE FUNCTION count_record('large', 0);
-- Moving a tag is an insert that meets a conflict, which a trigger before the write would refuse too.
CREATE OR REPLACE TRIGGER weighed AFTER INSERT ON template_tags
    FOR EACH ROW EXECUTE FUNCTION count_record('new', 128);
CREATE OR REPLACE TRIGGER weighed BEFORE INSERT ON builds
    FOR EACH ROW EXECUTE FUNCTION count_record('new', 128);
CREATE OR REPLACE TRIGGER reweighed BEFORE UPDATE OF recipe, manifest ON builds
    FOR EACH ROW EXECUTE FUNCTION count_record('large', 0);
CREATE OR REPLACE TRIGGER weighed BEFORE INSERT ON build_cache
    FOR EACH ROW EXECUTE FUNCTION count_record('never', 128);

CREATE OR REPLACE TRIGGER weighed BEFORE INSERT ON credentials
    FOR EACH ROW EXECUTE FUNCTION count_record('new', 128);
CREATE OR REPLACE TRIGGER reweighed BEFORE UPDATE OF hosts, metadata, sealed_secret ON credentials
    FOR EACH ROW WHEN (NEW.deleted_at IS NULL) EXECUTE FUNCTION count_record('large', 0);
CREATE OR REPLACE TRIGGER weighed BEFORE INSERT ON api_keys
    FOR EACH ROW WHEN (NEW.parent_id IS NOT NULL) EXECUTE FUNCTION count_record('new', 128);
CREATE OR REPLACE TRIGGER weighed BEFORE INSERT ON key_bounds
    FOR EACH ROW EXECUTE FUNCTION count_record('large', 128);
CREATE OR REPLACE TRIGGER reweighed BEFORE UPDATE OF bounds ON key_bounds
    FOR EACH ROW EXECUTE FUNCTION count_record('large', 0);
CREATE OR REPLACE TRIGGER weighed BEFORE INSERT ON idempotency_keys
    FOR EACH ROW EXECUTE FUNCTION count_record('never', 256);
CREATE OR REPLACE TRIGGER weighed BEFORE INSERT ON audit_log
    FOR EACH ROW EXECUTE FUNCTION count_record('never', 128);

-- A build's log comes in batches of many lines, and is tallied once, at the build's end.
CREATE OR REPLACE FUNCTION count_build_log() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = public, pg_temp AS $$
BEGIN
    PERFORM note_written(NEW.organization_id,
        (SELECT coalesce(sum(128 + pg_column_size(message)), 0)::bigint FROM build_logs WHERE build_id = NEW.id));
    RETURN NULL;
END $$;

CREATE OR REPLACE TRIGGER logged AFTER UPDATE OF state ON builds
    FOR EACH ROW WHEN (NEW.state IN ('ready', 'error')) EXECUTE FUNCTION count_build_log();

-- Measuring and trimming.

CREATE OR REPLACE FUNCTION has_activity(sandbox uuid) RETURNS boolean LANGUAGE sql STABLE
RETURN EXISTS (SELECT FROM activity WHERE sandbox_id = sandbox AND kind <> 'loss');

-- An organization's own entries. Those of the admin routes are the operator's, and only their age removes them.
CREATE OR REPLACE FUNCTION is_audit_of(organization uuid, record jsonb) RETURNS boolean LANGUAGE sql STABLE
RETURN record->>'organization_id' = 'org_' || organization AND NOT starts_with(record->>'path', '/admin/');

-- Each of an organization's rows, with its class, its size with its indexes, and for history the time of its end.
CREATE OR REPLACE FUNCTION records_of(organization uuid)
RETURNS TABLE (class text, ended_at timestamptz, bytes bigint) LANGUAGE sql STABLE AS $$
    WITH own AS (
        SELECT id FROM sandboxes WHERE organization_id = organization AND state <> 'deleted'
        UNION ALL SELECT id FROM sandboxes WHERE organization_id = organization AND state = 'deleted'
    ), ended_builds AS (
        SELECT id, updated_at FROM builds WHERE organization_id = organization AND state IN ('ready', 'error')
    )
    SELECT CASE WHEN ended_at IS NULL THEN 'live' ELSE 'history' END, ended_at, 128 + bytes::bigint FROM (
        -- What is left of a deleted sandbox after trimming stays with its activity record, which bounds it.
        SELECT CASE WHEN state = 'deleted' THEN updated_at END, pg_column_size(sandboxes)
        FROM sandboxes WHERE id IN (TABLE own) AND (state <> 'deleted' OR manifest IS NOT NULL OR NOT has_activity(id))
        UNION ALL SELECT created_at, pg_column_size(sandbox_transitions)
        FROM sandbox_transitions WHERE sandbox_id IN (TABLE own)
        -- An operation has three events of its own.
        UNION ALL SELECT completed_at, 512 + pg_column_size(operations)
        FROM operations WHERE organization_id = organization
        UNION ALL SELECT CASE WHEN state NOT IN ('pending', 'attaching', 'open') THEN updated_at END,
            pg_column_size(sessions)
        FROM sessions WHERE sandbox_id IN (TABLE own)
        UNION ALL SELECT NULL, pg_column_size(port_exposures) FROM port_exposures
        WHERE sandbox_id IN (SELECT id FROM sandboxes WHERE organization_id = organization AND state <> 'deleted')
        UNION ALL SELECT NULL, pg_column_size(checkpoints) FROM checkpoints WHERE sandbox_id IN (TABLE own)
        UNION ALL SELECT NULL, pg_column_size(volumes.*) FROM volumes WHERE organization_id = organization
        UNION ALL SELECT NULL, pg_column_size(blobs) FROM blobs WHERE organization_id = organization
        UNION ALL SELECT NULL, pg_column_size(custom_templates)
        FROM custom_templates WHERE organization_id = organization
        UNION ALL SELECT NULL, pg_column_size(template_tags)
        FROM template_tags JOIN custom_templates ON id = template_id WHERE organization_id = organization
        UNION ALL SELECT CASE WHEN state = 'error' THEN updated_at END, pg_column_size(builds)
        FROM builds WHERE organization_id = organization
        UNION ALL SELECT updated_at, pg_column_size(build_logs) FROM build_logs JOIN ended_builds ON id = build_id
        UNION ALL SELECT updated_at, pg_column_size(build_cache)
        FROM build_cache LEFT JOIN ended_builds ON id = build_id WHERE organization_id = organization
        UNION ALL SELECT deleted_at, pg_column_size(credentials) FROM credentials WHERE organization_id = organization
        UNION ALL SELECT NULL, 0 FROM credential_uses JOIN credentials ON id = credential_id
        WHERE organization_id = organization AND deleted_at IS NULL
        UNION ALL SELECT NULL, pg_column_size(api_keys) FROM api_keys WHERE organization_id = organization
        UNION ALL SELECT NULL, pg_column_size(key_bounds) FROM key_bounds WHERE organization_id = organization
        UNION ALL SELECT created_at, pg_column_size(idempotency_keys)
        FROM idempotency_keys WHERE organization_id = organization
        UNION ALL SELECT created_at, pg_column_size(events) FROM events WHERE organization_id = organization
    ) AS each (ended_at, bytes)
    UNION ALL
    SELECT 'audit', created_at, 128 + pg_column_size(audit_log) FROM audit_log WHERE is_audit_of(organization, record)
$$;

-- A secret's uses matter only for its rate limit, whose window can be set to at most 31 days.
CREATE OR REPLACE FUNCTION prune_credential_uses() RETURNS void
LANGUAGE sql SECURITY DEFINER SET search_path = public, pg_temp AS $$
    DELETE FROM credential_uses USING credentials
    WHERE id = credential_id AND (deleted_at IS NOT NULL OR used_at < now() - interval '31 days');
$$;

-- Removes the history that ended before a time. Clients wait for operations and repeat requests, so the last
-- minute always stays, except for the large columns of deleted sandboxes.
CREATE OR REPLACE FUNCTION trim_history(organization uuid, cutoff timestamptz) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    old_builds uuid[];
BEGIN
    UPDATE sandboxes SET metadata = '{}', env = '{}', manifest = NULL, network_policy = NULL, e2b_network = NULL
    WHERE organization_id = organization AND state = 'deleted' AND updated_at < cutoff AND manifest IS NOT NULL;

    cutoff := least(cutoff, now() - interval '1 minute');
    DELETE FROM sandboxes
    WHERE organization_id = organization AND state = 'deleted' AND updated_at < cutoff AND NOT has_activity(id);
    DELETE FROM operations WHERE organization_id = organization AND completed_at < cutoff;
    DELETE FROM sandbox_transitions USING sandboxes
    WHERE id = sandbox_id AND organization_id = organization AND sandbox_transitions.created_at < cutoff;
    DELETE FROM sessions USING sandboxes
    WHERE sandboxes.id = sandbox_id AND organization_id = organization AND sessions.updated_at < cutoff
        AND sessions.state NOT IN ('pending', 'attaching', 'open');
    DELETE FROM idempotency_keys WHERE organization_id = organization AND created_at < cutoff;
    DELETE FROM events WHERE organization_id = organization AND created_at < cutoff;

    DELETE FROM credential_uses USING credentials
    WHERE id = credential_id AND organization_id = organization AND deleted_at < cutoff;
    DELETE FROM credentials WHERE organization_id = organization AND deleted_at < cutoff;

    old_builds := ARRAY(
        SELECT id FROM builds WHERE organization_id = organization AND state IN ('ready', 'error')
            AND updated_at < cutoff);
    DELETE FROM build_logs WHERE build_id = ANY (old_builds);
    DELETE FROM build_cache WHERE build_id = ANY (old_builds);
    DELETE FROM builds WHERE id = ANY (old_builds) AND state = 'error';
END $$;

CREATE OR REPLACE VIEW due_records AS
SELECT id, due_at FROM organizations JOIN record_sizes ON organization_id = id
WHERE due_at <= now()
    OR tallied(id, 'written') >= greatest(least(records_quota(limits) / 8, records_quota(limits) - bytes), 1);

-- Measures an organization's records, and trims a class that is over the quota to three quarters of it. One call
-- removes at most 256 MiB of a class, so that it stays short.
CREATE OR REPLACE FUNCTION review_records(organization uuid) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = public, pg_temp AS $$
DECLARE
    written bigint;
    quota bigint;
    live bigint;
    history_cutoff timestamptz;
    audit_cutoff timestamptz;
    may_trim boolean;
    is_urgent boolean;
BEGIN
    -- In a rack every worker finds the same organizations due, and one of them is enough.
    SELECT records_quota(limits), limits ? 'records_mib' OR coalesce(grace_until < now(), true) INTO quota, may_trim
    FROM organizations JOIN record_sizes ON organization_id = id
    WHERE id = organization FOR NO KEY UPDATE OF record_sizes SKIP LOCKED;
    IF NOT FOUND THEN
        RETURN;
    END IF;

    written := tallied(organization, 'written');
    WITH seconds AS (
        SELECT class, date_trunc('second', ended_at) + '1 second' AS until, sum(bytes) AS bytes
        FROM records_of(organization) GROUP BY 1, 2
    ), running AS (
        SELECT class, until, sum(bytes) OVER (PARTITION BY class) AS total,
            sum(bytes) OVER (PARTITION BY class ORDER BY until) - bytes AS older
        FROM seconds
    ), excess AS (
        SELECT * FROM running WHERE may_trim AND total > quota AND older < least(total - quota / 4 * 3, 256 << 20)
    )
    SELECT (SELECT coalesce(sum(bytes), 0) FROM seconds WHERE class = 'live'),
        (SELECT max(until) FROM excess WHERE class = 'history'), (SELECT max(until) FROM excess WHERE class = 'audit')
    INTO live, history_cutoff, audit_cutoff;

    IF history_cutoff IS NOT NULL THEN
        PERFORM trim_history(organization, history_cutoff);
    END IF;
    IF audit_cutoff IS NOT NULL THEN
        DELETE FROM audit_log WHERE is_audit_of(organization, record) AND created_at < audit_cutoff;
    END IF;

    -- An organization that is at its quota is due again soon, since only a measurement notices what it deletes.
    is_urgent := live >= quota OR coalesce(history_cutoff, audit_cutoff) IS NOT NULL;
    PERFORM tally(organization, 'written', -written);
    UPDATE record_sizes SET bytes = live, measured_at = now(), due_at = CASE
        WHEN is_urgent THEN clock_timestamp() + 20 * (clock_timestamp() - statement_timestamp())
        ELSE now() + interval '30 minutes'
    END
    WHERE organization_id = organization;
END $$;
