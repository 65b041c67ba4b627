-- The sessions of commands whose client has gone. A stream closes its session when it sees the exit. With no
-- stream, space-api has to ask the guest.

-- A stream keeps its lease only by renewing it, so this also holds after a space-api has died.
CREATE OR REPLACE FUNCTION session_is_unread(state text, target jsonb, attached_until timestamptz) RETURNS boolean
LANGUAGE sql STABLE
RETURN state IN ('attaching', 'open') AND target IS NULL AND (attached_until IS NULL OR attached_until < now());

-- Returns some of the running sandboxes that are due to be asked about such commands, with the process IDs, and
-- puts their next checks off. Organizations take turns. A command is checked less often as it gets older.
CREATE OR REPLACE FUNCTION claim_unread_sessions(most integer) RETURNS TABLE (sandbox uuid, processes jsonb)
LANGUAGE sql AS $$
    WITH due AS (
        SELECT (array_agg(sessions.id ORDER BY check_at NULLS FIRST))[:64] AS ids
        FROM sessions JOIN sandboxes ON sandboxes.id = sandbox_id
        WHERE session_is_unread(sessions.state, target, attached_until) AND coalesce(check_at <= now(), true)
            AND sandboxes.state = 'running'
        GROUP BY sandbox_id, sandboxes.organization_id
        ORDER BY row_number() OVER (
            PARTITION BY sandboxes.organization_id ORDER BY min(coalesce(check_at, sessions.created_at)))
        LIMIT most
    ), claimed AS (
        UPDATE sessions
        SET check_at = now() + least(greatest((now() - created_at) / 10, '5 seconds'), '10 minutes')
        WHERE id IN (SELECT id FROM sessions WHERE id IN (SELECT unnest(ids) FROM due) FOR NO KEY UPDATE SKIP LOCKED)
        RETURNING sandbox_id, CASE kind WHEN 'terminal' THEN 'term_' ELSE 'proc_' END || id AS process
    )
    SELECT sandbox_id, jsonb_agg(process) FROM claimed GROUP BY sandbox_id
$$;

-- For a command that has exited, or that its guest does not know. The guest may have missed its start, and a
-- client that comes back within ten minutes sends that again, so until then only an exit closes the session.
CREATE OR REPLACE FUNCTION close_unread_session(session uuid, has_exited boolean) RETURNS void LANGUAGE sql AS $$
    UPDATE sessions SET state = 'closed', request = NULL, attached_until = NULL, updated_at = now()
    WHERE id = session AND session_is_unread(state, target, attached_until)
        AND (has_exited OR request IS NULL OR first_attached_at < now() - interval '10 minutes')
$$;
