-- A rack's backups, and the parcels that they keep in the object store.
--
-- A backup is a copy of the database, so it refers to each parcel that was in use when it was captured. Such a parcel
-- is not doomed when its last user goes. It becomes 'kept', or 'lost' if it is damaged, until the last of those
-- backups has been replaced. Earlier releases know neither state, and leave such a parcel alone.
--
-- space-admin calls begin_backup(), note_capture() and finish_backup() in turn, for one backup at a time, so the
-- one that is under way is always the newest row.

CREATE OR REPLACE FUNCTION backup_refers_to(backup backups, parcel parcels) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$
    SELECT parcel.created_at <= backup.captured_by AND backup.began_at <= coalesce(parcel.unused_at, 'infinity')
$$;

CREATE OR REPLACE FUNCTION is_in_a_backup(parcel parcels) RETURNS boolean LANGUAGE sql STABLE AS $$
    SELECT EXISTS (SELECT FROM backups WHERE backup_refers_to(backups, parcel))
$$;

-- This is a trigger so that it also holds for the workers of earlier releases.
CREATE OR REPLACE FUNCTION keep_for_backups() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = public, pg_temp AS $$
BEGIN
    NEW.unused_at := clock_timestamp();
    IF is_in_a_backup(NEW) THEN
        NEW.state := CASE OLD.state WHEN 'ready' THEN 'kept' ELSE 'lost' END;
    END IF;
    RETURN NEW;
END $$;

CREATE OR REPLACE TRIGGER backed_up BEFORE UPDATE OF state ON parcels
    FOR EACH ROW WHEN (OLD.state IN ('ready', 'damaged') AND NEW.state = 'doomed')
    EXECUTE FUNCTION keep_for_backups();

-- The lock waits for a parcel that is just being kept for a backup which this transaction has removed.
CREATE OR REPLACE FUNCTION release_kept_parcels() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = public, pg_temp AS $$
BEGIN
    PERFORM lock_parcels();
    UPDATE parcels SET state = 'doomed'
    WHERE state <> 'ready' AND state IN ('kept', 'lost') AND NOT is_in_a_backup(parcels);
    IF FOUND THEN
        PERFORM pg_notify('garbage', '');
    END IF;
    RETURN NULL;
END $$;

CREATE OR REPLACE TRIGGER dropped AFTER DELETE OR UPDATE OF captured_by ON backups
    EXECUTE FUNCTION release_kept_parcels();

-- The backups that can be restored, and how many of the parcels that each refers to are known to be damaged.
CREATE OR REPLACE FUNCTION kept_backups() RETURNS jsonb
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = public, pg_temp AS $$
    SELECT coalesce(jsonb_agg(jsonb_build_object(
        'key', key,
        'created_at', to_char(began_at AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS.US"Z"'),
        'damaged_parcels', (
            SELECT count(*) FROM parcels
            WHERE state <> 'ready' AND state IN ('damaged', 'lost') AND backup_refers_to(backups, parcels))
    ) ORDER BY number DESC), '[]')
    FROM backups WHERE is_uploaded
$$;

-- Making one.

-- Returns the object to write: the first that none of the backups which are to stay has. The lock makes sure that a
-- parcel is either doomed in the copy, or kept for it. A capture that never reports its end is taken to be over when
-- the next begins, or after a day.
CREATE OR REPLACE FUNCTION begin_backup() RETURNS text LANGUAGE sql AS $$
    SELECT lock_parcels();
    UPDATE backups SET captured_by = now() WHERE captured_by > now();

    INSERT INTO backups (key, began_at, captured_by)
    SELECT candidate, clock_timestamp(), now() + interval '1 day'
    FROM rack, CAST(rack.backups->>'keep' AS bigint) AS keep, generate_series(0, keep - 1) AS slot,
        concat('backups/', slot, '.gpg') AS candidate
    WHERE candidate NOT IN (SELECT key FROM backups WHERE is_uploaded ORDER BY number DESC LIMIT keep - 1)
    ORDER BY slot LIMIT 1
    RETURNING key;
$$;

-- From here on the row stays even if the upload reports a failure, since it may still have replaced its object.
CREATE OR REPLACE FUNCTION note_capture(has_succeeded boolean) RETURNS void LANGUAGE sql AS $$
    DELETE FROM backups WHERE number = (SELECT max(number) FROM backups) AND NOT is_uploaded AND NOT has_succeeded;
    UPDATE backups SET captured_by = clock_timestamp() WHERE captured_by > now();
$$;

-- Records that the backup is in the store, in place of the one that had its object and of any failed tries.
CREATE OR REPLACE FUNCTION finish_backup() RETURNS void LANGUAGE sql AS $$
    WITH finished AS (
        UPDATE backups SET is_uploaded = true, captured_by = least(captured_by, now())
        WHERE number = (SELECT max(number) FROM backups) AND NOT is_uploaded RETURNING number, key
    ), replaced AS (
        DELETE FROM backups USING finished
        WHERE backups.number < finished.number AND (backups.key = finished.key OR NOT is_uploaded)
    )
    UPDATE rack SET backup_problem = NULL, backup_key = key, backed_up_at = now(), backup_count = backup_count + 1
    FROM finished
$$;

-- The backups beyond the number that is to be kept, as after that number was lowered.
CREATE OR REPLACE VIEW surplus_backups AS
SELECT number, key FROM backups WHERE is_uploaded
ORDER BY number DESC OFFSET coalesce((SELECT (rack.backups->>'keep')::bigint FROM rack), 2147483647);
