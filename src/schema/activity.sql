-- The activity record: what was done to each sandbox, and by which key.
--
-- Nothing but age removes an entry, so a flood cannot push out what came before it. The record is bounded by
-- daily allowances instead, and what goes past one is counted in an entry of the kind 'loss'. Each class of
-- entries has allowances of its own, so a flood of file writes or of refusals leaves room for commands.
--
-- A bounded key must not act unlisted, so its entries are stored past an allowance too, as an overdraft.
-- store_activity() reports who is overdrawn, and space-api then refuses those keys' calls.
--
-- space-api has no rights on the table. It writes through the functions here, which never change an outcome
-- that is known, and reads through the view at the end.

-- Allowances, in bytes for one class of entries and one day. They follow from the settings activity_days and
-- activity_mib.

CREATE OR REPLACE FUNCTION sandbox_activity_allowance(mib integer) RETURNS bigint LANGUAGE sql IMMUTABLE
RETURN mib::bigint * 1024 * 1024 / 512;

-- An organization's classes share the record's size, over as many days as entries are kept.
CREATE OR REPLACE FUNCTION organization_activity_allowance(class text, days integer, mib integer) RETURNS bigint
LANGUAGE sql IMMUTABLE
RETURN mib::bigint * 1024 * 1024 / days / 16
    * CASE class WHEN 'commands' THEN 8 WHEN 'changes' THEN 3 WHEN 'files' THEN 3 ELSE 1 END;

-- A key may have three times as much as is still free, so some is always left for the organization's others.
-- What they use makes it smaller, and what they overdraw does not.
CREATE OR REPLACE FUNCTION key_activity_allowance(organization uuid, its_class text, key uuid, days integer, mib integer)
RETURNS bigint LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (
        SELECT (organization_activity_allowance(its_class, days, mib) - coalesce(sum(bytes), 0)::bigint) * 3 / 4
        FROM activity_charges
        WHERE (organization_id, day, class, is_key) = (organization, (now() AT TIME ZONE 'UTC')::date, its_class, true)
            AND payer <> key);
END $$;

-- The key whose share of its organization's allowance an entry uses. A minted key uses that of the key at the
-- root of its lineage. If it has been revoked since, its sandbox still knows that key.
CREATE OR REPLACE FUNCTION activity_payer(key uuid, sandbox uuid) RETURNS uuid LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN coalesce(
        (SELECT coalesce(lineage[1], id) FROM api_keys WHERE id = key),
        (SELECT owner_keys[1] FROM sandboxes WHERE id = sandbox),
        key,
        '00000000-0000-0000-0000-000000000000');
END $$;

CREATE OR REPLACE FUNCTION activity_size(entry activity) RETURNS bigint LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    RETURN 400 + coalesce(octet_length(entry.subject), 0) + octet_length(entry.details::text);
END $$;

-- Charges that size to the entry's sandbox and key and returns null, or returns the allowance that has no room for it.
-- The right to an overdraft is as src/lib/service/activity/recorder.h describes it. What overdraws a sandbox is still
-- charged to the key, so new sandboxes bring it no more room.
CREATE OR REPLACE FUNCTION charge_activity(
    entry activity, size bigint, organization uuid, its_class text, its_overdraft text, days integer, mib integer)
RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    today date := now() AT TIME ZONE 'UTC';
    key uuid := activity_payer(entry.key_id, entry.sandbox_id);
    sandbox_is_short boolean;
    key_is_short boolean;
    may_overdraw boolean;
BEGIN
    SELECT coalesce(sum(bytes + overdraft), 0) + size > sandbox_activity_allowance(mib)
    INTO sandbox_is_short FROM activity_charges
    WHERE (organization_id, day, class, is_key, payer) = (organization, today, its_class, false, entry.sandbox_id);

    SELECT coalesce(sum(bytes + overdraft), 0) + size > key_activity_allowance(organization, its_class, key, days, mib),
        CASE its_overdraft
            WHEN 'granted' THEN true
            WHEN 'limited' THEN coalesce(sum(overdraft), 0) + size <= sandbox_activity_allowance(mib)
            ELSE false
        END
    INTO key_is_short, may_overdraw FROM activity_charges
    WHERE (organization_id, day, class, is_key, payer) = (organization, today, its_class, true, key);

    IF (sandbox_is_short OR key_is_short) AND NOT may_overdraw THEN
        RETURN CASE WHEN sandbox_is_short THEN 'sandbox_allowance' ELSE 'key_allowance' END;
    END IF;

    INSERT INTO activity_charges AS had
    SELECT organization, today, its_class, is_key, payer, size * (NOT is_short)::integer, size * is_short::integer
    FROM (VALUES (false, entry.sandbox_id, sandbox_is_short), (true, key, key_is_short))
        AS payers (is_key, payer, is_short)
    ON CONFLICT (organization_id, day, class, is_key, payer)
    DO UPDATE SET bytes = had.bytes + excluded.bytes, overdraft = had.overdraft + excluded.overdraft;
    RETURN NULL;
END $$;

-- The sandboxes and the root keys that are overdrawn today, by class, and the second at which that ends:
-- {"renews_at": 1893542400, "spent": {"ID commands": true}}. One that a larger setting has given room is left out.
CREATE OR REPLACE FUNCTION spent_activity_allowances(days integer, mib integer) RETURNS jsonb
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (
        SELECT jsonb_build_object(
            'renews_at', extract(epoch FROM (now() AT TIME ZONE 'UTC')::date + 1)::bigint,
            'spent', coalesce(jsonb_object_agg(payer || ' ' || class, true), '{}'))
        FROM activity_charges
        WHERE day = (now() AT TIME ZONE 'UTC')::date AND overdraft > 0
            AND bytes + overdraft > CASE WHEN is_key THEN key_activity_allowance(organization_id, class, payer, days, mib)
                ELSE sandbox_activity_allowance(mib) END);
END $$;

-- Writing.

-- A sandbox has one such entry a day for each class and cause. It names the key whose entry was lost first.
CREATE OR REPLACE FUNCTION count_lost_activity(first activity, class text, cause text, lost bigint)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO activity AS had
        (sandbox_id, id, time, kind, action, subject, outcome, ended_at, key_id, key_name, details)
    SELECT first.sandbox_id, left(encode(sha256(convert_to(name, 'UTF8')), 'hex'), 32)::uuid, first.time, 'loss',
        cause, class, 'lost', first.time, first.key_id, first.key_name, jsonb_build_object('count', lost)
    FROM concat((now() AT TIME ZONE 'UTC')::date, class, cause) AS name
    ON CONFLICT (sandbox_id, id) DO UPDATE
    SET ended_at = greatest(had.ended_at, first.time),
        details = jsonb_build_object('count', (had.details->>'count')::bigint + lost);
END $$;

-- An end that is known replaces the guess that it never will be.
CREATE OR REPLACE FUNCTION end_activity(ending activity) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    UPDATE activity
    SET outcome = ending.outcome, exit_code = ending.exit_code, writer = NULL, check_at = NULL,
        ended_at = CASE WHEN ending.outcome <> 'unknown' THEN greatest(time, ending.ended_at) END,
        details = (details - 'reason') || ending.details
    WHERE sandbox_id = ending.sandbox_id AND id = ending.id
        AND (outcome = 'running' OR (outcome = 'unknown' AND ending.outcome <> 'unknown'));
END $$;

-- Adds entries that have one sandbox, key, class and right to an overdraft. If they all fit, they are charged and
-- inserted together. If one is refused, so is any later one that is no smaller, with no look at the allowances.
CREATE OR REPLACE FUNCTION add_activities(
    entries activity[], organization uuid, class text, overdraft text, days integer, mib integer)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    fresh activity[];
    size bigint;
    entry activity;
    refused activity;
    refused_size bigint;
    shortage text;
    cause text;
    uncounted bigint := 0;
BEGIN
    SELECT array_agg(entries[place] ORDER BY place), sum(activity_size(entries[place])) INTO fresh, size
    FROM (SELECT min(place) FROM generate_subscripts(entries, 1) AS place GROUP BY (entries[place]).id) AS one (place)
    WHERE NOT EXISTS (
        SELECT FROM activity WHERE sandbox_id = (entries[1]).sandbox_id AND id = (entries[place]).id OFFSET 0);
    IF fresh IS NULL THEN
        RETURN;
    ELSIF charge_activity(fresh[1], size, organization, class, NULL, days, mib) IS NULL THEN
        INSERT INTO activity SELECT * FROM unnest(fresh);
        RETURN;
    END IF;

    FOREACH entry IN ARRAY fresh LOOP
        size := activity_size(entry);
        IF size >= refused_size THEN
            refused := entry;
            uncounted := uncounted + 1;
            CONTINUE;
        END IF;

        shortage := charge_activity(entry, size, organization, class, overdraft, days, mib);
        IF shortage IS NULL THEN
            INSERT INTO activity SELECT entry.*;
        ELSE
            PERFORM count_lost_activity(entry, class, shortage, 1);
            cause := shortage;
            refused_size := size;
        END IF;
    END LOOP;

    IF uncounted > 0 THEN
        PERFORM count_lost_activity(refused, class, cause, uncounted);
    END IF;
END $$;

-- Takes an array of the items that src/lib/service/activity/recorder.h describes, in order. An item for a
-- sandbox that is hidden, or is not its organization's, is passed over: a stranger cannot write to a record.
-- So is the refusal of a call that came after the sandbox was deleted. Returns spent_activity_allowances().
CREATE OR REPLACE FUNCTION store_activity(its_writer text, items jsonb, days integer, mib integer) RETURNS jsonb
LANGUAGE plpgsql SECURITY DEFINER SET search_path = public, pg_temp SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    given record;
    entry activity;
    run activity[] := '{}'; -- Entries in a row that add_activities() can take together.
    run_kind text[];
    its_kind text[];
    endings activity[] := '{}';
BEGIN
    PERFORM lock_activity();
    UPDATE activity_writers SET written_at = now() WHERE writer = its_writer;

    FOR given IN
        SELECT item, item->>'class' AS class, verb, sandbox.*
        FROM jsonb_array_elements(items) WITH ORDINALITY AS list (item, place)
        LEFT JOIN LATERAL (
            SELECT sandbox_id, verb FROM operations
            WHERE id = (item->>'operation_id')::uuid OR group_id = (item->>'operation_id')::uuid OFFSET 0
        ) AS operation ON true
        CROSS JOIN LATERAL (
            SELECT id, organization_id, CASE WHEN state = 'deleted' THEN updated_at END AS deleted_at
            FROM sandboxes
            WHERE id = coalesce((item->>'sandbox_id')::uuid, operation.sandbox_id)
                AND organization_id = (item->>'organization_id')::uuid AND is_visible(api) OFFSET 0
        ) AS sandbox
        ORDER BY place
    LOOP
        entry := jsonb_populate_record(NULL::activity, given.item);
        CONTINUE WHEN given.class = 'refusals' AND given.deleted_at < entry.time;

        entry.sandbox_id := given.id;
        entry.details := coalesce(entry.details, '{}');
        IF entry.key_name IS NULL AND entry.key_id IS NOT NULL THEN
            entry.key_name := (SELECT name FROM api_keys WHERE id = entry.key_id);
        END IF;
        entry.action := coalesce(given.verb, entry.action);
        IF given.verb <> 'update' OR (given.verb = 'update' AND entry.kind <> 'policy') THEN
            entry.kind := 'lifecycle';
        END IF;
        IF entry.outcome = 'running' THEN
            entry.writer := its_writer;
            entry.check_at := CASE WHEN entry.kind IN ('command', 'terminal') THEN now() + interval '1 second' END;
        END IF;

        IF given.item ? 'lost' THEN
            PERFORM count_lost_activity(entry, given.class, 'backlog', (given.item->>'lost')::bigint);
        ELSIF given.class IS NULL THEN
            endings := endings || entry;
        ELSE
            its_kind := ARRAY[
                given.organization_id::text, given.class, given.item->>'overdraft', given.id::text, entry.key_id::text];
            IF its_kind <> run_kind THEN
                PERFORM add_activities(run, run_kind[1]::uuid, run_kind[2], run_kind[3], days, mib);
                run := '{}';
            END IF;
            run := run || entry;
            run_kind := its_kind;
        END IF;
    END LOOP;

    IF run_kind IS NOT NULL THEN
        PERFORM add_activities(run, run_kind[1]::uuid, run_kind[2], run_kind[3], days, mib);
    END IF;
    FOREACH entry IN ARRAY endings LOOP
        PERFORM end_activity(entry);
    END LOOP;
    RETURN spent_activity_allowances(days, mib);
END $$;

-- Called when a space-api starts. The transfers and cells that its predecessor was relaying have been cut. If
-- that one did not stop cleanly, it may have taken entries with it, so each sandbox that was in use says so.
CREATE OR REPLACE FUNCTION open_activity_writer(its_writer text) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = public, pg_temp AS $$
BEGIN
    PERFORM lock_activity();

    UPDATE activity SET outcome = 'unknown', writer = NULL, details = details || '{"reason": "api_restarted"}'
    WHERE outcome = 'running' AND writer = its_writer AND check_at IS NULL;

    INSERT INTO activity (sandbox_id, id, time, kind, action, outcome, ended_at, details)
    SELECT id, new_id(), written_at, 'loss', 'crash', 'unknown', now(), '{}'
    FROM sandboxes, activity_writers
    WHERE writer = its_writer AND is_visible(api)
        AND greatest(accessed_at, updated_at) > written_at - interval '1 second';

    INSERT INTO activity_writers VALUES (its_writer, now())
    ON CONFLICT (writer) DO UPDATE SET written_at = now();
END $$;

CREATE OR REPLACE FUNCTION close_activity_writer(its_writer text) RETURNS void
LANGUAGE sql SECURITY DEFINER SET search_path = public, pg_temp AS $$
    DELETE FROM activity_writers WHERE writer = its_writer
$$;

-- Gives up on the commands whose guest is gone. Then returns some of the running sandboxes that are due to be
-- asked about commands, with those commands' process IDs, and puts their next checks off. Organizations take
-- turns. A command is checked less often as it gets older.
CREATE OR REPLACE FUNCTION claim_running_commands(most integer)
RETURNS TABLE (sandbox uuid, processes jsonb)
LANGUAGE plpgsql SECURITY DEFINER SET search_path = public, pg_temp AS $$
BEGIN
    SET LOCAL synchronous_commit = off;
    PERFORM lock_activity();

    UPDATE activity
    SET outcome = 'unknown', writer = NULL, check_at = NULL,
        details = details || jsonb_build_object('reason', 'sandbox_' || state)
    FROM sandboxes
    WHERE outcome = 'running' AND check_at IS NOT NULL AND sandboxes.id = sandbox_id
        AND state IN ('stopped', 'failed', 'deleted');

    RETURN QUERY
    WITH due AS (
        SELECT sandbox_id, (array_agg(activity.id ORDER BY check_at))[:64] AS ids
        FROM activity JOIN sandboxes ON sandboxes.id = sandbox_id
        WHERE outcome = 'running' AND check_at <= now() AND state = 'running'
        GROUP BY sandbox_id, organization_id
        ORDER BY row_number() OVER (PARTITION BY organization_id ORDER BY min(check_at)), min(check_at)
        LIMIT most
    ), claimed AS (
        UPDATE activity SET check_at = now() + least(greatest((now() - time) / 10, '0.5 seconds'), '15 seconds')
        FROM due WHERE activity.sandbox_id = due.sandbox_id AND id = ANY (ids)
        RETURNING due.sandbox_id, details->'process_id' AS process
    )
    SELECT sandbox_id, jsonb_agg(process) FROM claimed GROUP BY sandbox_id;
END $$;

-- Removes some of what has expired, and returns whether there may be more.
CREATE OR REPLACE FUNCTION prune_activity(days integer) RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER SET search_path = public, pg_temp AS $$
BEGIN
    PERFORM lock_activity();
    DELETE FROM activity_charges WHERE day < (now() AT TIME ZONE 'UTC')::date;
    DELETE FROM activity WHERE ctid = ANY (ARRAY(
        SELECT ctid FROM activity
        WHERE time AT TIME ZONE 'UTC' < now() AT TIME ZONE 'UTC' - greatest(days, 1) * interval '1 day' LIMIT 5000));
    RETURN FOUND;
END $$;

-- Reading.

-- The record, the network log and the history of states as one list, which (time, id) orders. A row with
-- is_end repeats a command or a cell at the time that it ended, for readers that follow the list as a log.
CREATE OR REPLACE VIEW timeline AS
SELECT sandbox_id, time, id, false AS is_end, kind, action, subject, outcome, exit_code, ended_at,
    'key_' || key_id AS key_id, key_name, api, call, request_id, details
FROM activity
UNION ALL
SELECT sandbox_id, ended_at, id, true, kind, action, subject, outcome, exit_code, ended_at,
    'key_' || key_id, key_name, api, call, request_id, details
FROM activity WHERE kind IN ('command', 'terminal', 'cell') AND ended_at IS NOT NULL
UNION ALL
SELECT sandbox_id, (record->>'time')::timestamptz, ('f1' || lpad(to_hex(sequence), 30, '0'))::uuid, false,
    'network', record->>'kind',
    concat((record->>'method') || ' ', coalesce(record->>'host', record->>'address'), ':' || (record->>'port'),
        record->>'path'),
    record->>'decision', NULL, NULL, NULL, NULL, NULL, NULL, NULL, record - '{time, kind, decision}'::text[]
FROM network_log
UNION ALL
SELECT sandbox_id, created_at, ('f0' || lpad(to_hex(sequence), 30, '0'))::uuid, false,
    'state', to_state, nullif(message, ''), NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL,
    jsonb_build_object('previous_state', from_state, 'reason', reason)
FROM sandbox_transitions;
