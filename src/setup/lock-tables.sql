-- Locks every table and view before space-setup changes any, so that the change cannot deadlock with the
-- transactions of a rack's other nodes.
--
-- Those transactions take their locks in many orders, so no fixed order is safe. Instead, an attempt waits
-- long only for its first lock, while it holds no other. If a later lock does not come at once, the attempt
-- gives all of them back, and the next one starts with the table that was busy. The others therefore never
-- wait for long, and PostgreSQL has no deadlock to break by cancelling one of them.
DO $$
DECLARE
    relations regclass[] := ARRAY(
        SELECT oid FROM pg_class
        WHERE relnamespace = 'public'::regnamespace AND relkind IN ('r', 'v') AND relowner = current_user::regrole
        ORDER BY relkind DESC, oid);
    relation regclass;
    attempted_at timestamptz;
BEGIN
    LOOP
        attempted_at := clock_timestamp();
        BEGIN
            -- This is longer than deadlock_timeout, after which PostgreSQL makes autovacuum give way.
            SET LOCAL lock_timeout = '1500ms';
            FOREACH relation IN ARRAY relations LOOP
                -- This changes nothing. Unlike LOCK TABLE, it locks a view without the tables behind it.
                EXECUTE format('ALTER TABLE %s OWNER TO CURRENT_USER', relation);
                SET LOCAL lock_timeout = '20ms';
            END LOOP;
            SET LOCAL lock_timeout TO DEFAULT;
            RETURN;
        EXCEPTION WHEN lock_not_available OR deadlock_detected THEN
            relations := relation || array_remove(relations, relation);
        END;

        IF clock_timestamp() > statement_timestamp() + interval '50 seconds' THEN
            RAISE 'another transaction has kept the table % busy for too long', relation;
        END IF;
        -- The others get at least half of the time.
        PERFORM pg_sleep_for(clock_timestamp() - attempted_at);
    END LOOP;
END $$;
