-- What makes space-api forget a row that it has cached. src/lib/db/cache.h has the rules.
--
-- space-api also takes each notification on sandbox_changed for a change of that sandbox.

-- The notification tells every space-api. The message tells the connection that made the change, which then holds
-- its answer back. Only a connection that asks gets it, since an earlier release would log it.
CREATE OR REPLACE FUNCTION report_stale(subject uuid, withdraws_access boolean) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pg_notify('cache_stale', subject::text);
    IF current_setting('space.reports_stale', true) = 'on' THEN
        RAISE INFO 'stale' USING ERRCODE = CASE WHEN withdraws_access THEN 'SP003' ELSE 'SP002' END;
    END IF;
END $$;

-- Keys, tokens and ports.

-- The trigger's argument names the column that has the subject.
CREATE OR REPLACE FUNCTION report_withdrawal() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM report_stale((to_jsonb(coalesce(OLD, NEW))->>TG_ARGV[0])::uuid, true);
    RETURN NULL;
END $$;

CREATE OR REPLACE TRIGGER stale AFTER UPDATE OR DELETE ON organizations
    FOR EACH ROW EXECUTE FUNCTION report_withdrawal('id');
CREATE OR REPLACE TRIGGER stale AFTER UPDATE OR DELETE ON api_keys
    FOR EACH ROW EXECUTE FUNCTION report_withdrawal('organization_id');
CREATE OR REPLACE TRIGGER stale AFTER UPDATE ON key_bounds
    FOR EACH ROW EXECUTE FUNCTION report_withdrawal('organization_id');
CREATE OR REPLACE TRIGGER stale AFTER DELETE ON tokens
    FOR EACH ROW EXECUTE FUNCTION report_withdrawal('subject');

-- Even a new row can take access away: an E2B sandbox's ports are public until one says otherwise.
CREATE OR REPLACE TRIGGER stale AFTER INSERT OR UPDATE OR DELETE ON port_exposures
    FOR EACH ROW EXECUTE FUNCTION report_withdrawal('sandbox_id');

-- Of the sessions, only a port's is cached, since each request to the port shows its token.
CREATE OR REPLACE FUNCTION session_is_cached(state text, target jsonb) RETURNS boolean LANGUAGE sql IMMUTABLE
RETURN state = 'open' AND target ? 'port';

CREATE OR REPLACE TRIGGER stale AFTER UPDATE OF state, token_hash, expires_at, token_expires_at ON sessions
    FOR EACH ROW
    WHEN (session_is_cached(OLD.state, OLD.target)
        AND (OLD.state, OLD.token_hash, OLD.expires_at, OLD.token_expires_at)
            <> (NEW.state, NEW.token_hash, NEW.expires_at, NEW.token_expires_at))
    EXECUTE FUNCTION report_withdrawal('sandbox_id');

-- Sandboxes. One is cached only while it runs with an empty queue, so an operation makes it stale when it is
-- queued, and whatever the operation then writes needs no trigger.

CREATE OR REPLACE FUNCTION sandbox_cache_msec(sandbox uuid, state text, held_since timestamptz) RETURNS integer
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF state <> 'running' OR held_since IS NOT NULL
        OR EXISTS (SELECT FROM operations WHERE sandbox_id = sandbox AND completed_at IS NULL) THEN
        RETURN NULL;
    END IF;
    RETURN 60000;
END $$;

CREATE OR REPLACE FUNCTION report_stale_queue() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM report_stale(NEW.sandbox_id, false);
    RETURN NULL;
END $$;

CREATE OR REPLACE TRIGGER stale AFTER INSERT ON operations
    FOR EACH ROW WHEN (NEW.sandbox_id IS NOT NULL AND NEW.verb <> 'create') EXECUTE FUNCTION report_stale_queue();

CREATE OR REPLACE FUNCTION report_stale_sandbox() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM report_stale(OLD.id, OLD.e2b_network IS DISTINCT FROM NEW.e2b_network);
    RETURN NULL;
END $$;

-- These are the columns that can change with no operation and no change of state, apart from the idle clocks.
CREATE OR REPLACE TRIGGER stale
    AFTER UPDATE OF auto_lifecycle, lifetime, ends_at, e2b_network, env, owner_keys, node_id, generation, agent_token
        OR DELETE ON sandboxes
    FOR EACH ROW WHEN (OLD.state = 'running') EXECUTE FUNCTION report_stale_sandbox();

-- A row that a key vouches for is good until that key expires. Nothing says when an inherited token does.
CREATE OR REPLACE FUNCTION key_cache_msec(key uuid) RETURNS integer LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (
        SELECT greatest(least(floor(extract(epoch FROM expires_at - now()) * 1000), 60000), 0)
        FROM api_keys WHERE id = key);
END $$;

CREATE OR REPLACE FUNCTION session_cache_msec(session sessions) RETURNS integer LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF session_is_cached(session.state, session.target) AND session.expires_at > now() + interval '1 minute'
        AND key_is_live(session.key_id)
    THEN
        RETURN key_cache_msec(session.key_id);
    END IF;
    RETURN NULL;
END $$;
