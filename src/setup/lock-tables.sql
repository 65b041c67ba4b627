-- Locks every table and view before space-setup changes any, while a rack's other nodes go on working.
--
-- Their transactions take locks in many orders, so no fixed order is safe from deadlocks. Instead, an attempt
-- waits long only for its first lock, while it holds no other. If a later lock does not come at once, the
-- attempt gives all of them back, and the next one starts with the table that was busy.
--
-- On a very busy rack no such attempt may ever succeed. So after a few seconds an attempt keeps its locks, and
-- ends the daemons' connections that hold the one it needs. A daemon then sends its transaction again, as it
-- does whenever the server goes away (see src/lib/db/db.h). Other sessions, such as a backup, are left alone.
DO $$
DECLARE
    insists_at CONSTANT timestamptz := clock_timestamp() + interval '3 seconds';
    gives_up_at CONSTANT timestamptz := clock_timestamp() + interval '50 seconds';
    -- space-link is not among these, since it would take the end of its connection for the server's.
    can_retry CONSTANT name[] := '{space-api,space-builder,space-egress,space-webhooks,space-worker}';
    -- An owner that is no superuser may end the sessions of the roles that it is a member of.
    may_insist CONSTANT boolean := pg_has_role('pg_signal_backend', 'USAGE')
        OR (SELECT bool_and(pg_has_role(oid, 'USAGE')) IS TRUE FROM pg_roles WHERE rolname = ANY (can_retry));

    relations regclass[] := ARRAY(
        SELECT oid FROM pg_class
        WHERE relnamespace = 'public'::regnamespace AND relkind IN ('r', 'v') AND relowner = current_user::regrole
        ORDER BY relkind DESC, oid);
    wanted regclass;
    holders integer[];
    all_can_retry boolean;
    attempted_at timestamptz;
BEGIN
    LOOP
        attempted_at := clock_timestamp();
        BEGIN
            -- This is longer than deadlock_timeout, after which PostgreSQL makes autovacuum give way.
            SET LOCAL lock_timeout = '1500ms';
            FOREACH wanted IN ARRAY relations LOOP
                LOOP
                    BEGIN
                        -- This changes nothing. Unlike LOCK TABLE, it locks a view without its tables.
                        EXECUTE format('ALTER TABLE %s OWNER TO CURRENT_USER', wanted);
                        EXIT;
                    EXCEPTION WHEN lock_not_available THEN
                        IF NOT may_insist OR clock_timestamp() NOT BETWEEN insists_at AND gives_up_at THEN
                            RAISE;
                        END IF;

                        PERFORM pg_stat_clear_snapshot();
                        SELECT array_agg(pid), bool_and(coalesce(usename = ANY (can_retry), false))
                        INTO holders, all_can_retry
                        FROM pg_locks JOIN pg_stat_activity USING (pid)
                        WHERE relation = wanted AND datname = current_database();

                        IF NOT all_can_retry THEN
                            RAISE;
                        END IF;

                        -- PostgreSQL warns of a holder that has ended by itself meanwhile, which is no fault.
                        SET LOCAL client_min_messages = error;
                        PERFORM pg_terminate_backend(pid) FROM unnest(holders) AS pid;
                        SET LOCAL client_min_messages TO DEFAULT;
                    END;
                END LOOP;
                SET LOCAL lock_timeout = '20ms';
            END LOOP;
            SET LOCAL lock_timeout TO DEFAULT;
            RETURN;
        EXCEPTION WHEN lock_not_available OR deadlock_detected THEN
            relations := wanted || array_remove(relations, wanted);
        END;

        IF clock_timestamp() > gives_up_at THEN
            RAISE 'another transaction has kept the table % busy for too long', wanted;
        END IF;
        -- The others get at least half of the time.
        PERFORM pg_sleep_for(clock_timestamp() - attempted_at);
    END LOOP;
END $$;
