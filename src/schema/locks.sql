-- Advisory locks. Nodes that run different releases share them, so a lock never changes its number.
--
--   (0, 0)         space-setup is changing the schema. It is taken in src/setup/migrate.c, before any
--                  function exists.
--   (0, 1)         A worker is deleting expired rows.
--   (0, 2)         Someone is numbering events and adding up usage.
--   (0, 4)         Someone is deciding which parcels the object store keeps.
--   (0, 5)         Someone is writing the activity record.
--   (1, lock_key)  The worker of the node with that nodes.lock_key is alive.
--   (2, lock_key)  Someone is admitting to that node. Small creates share this lock.
--   (3, n)         One of those creates is in a node's seat: n is the lock_key times 16, plus the seat's number.

-- The rows that expire are the whole rack's, so a worker that does not get this lock has nothing to do.
CREATE OR REPLACE FUNCTION try_lock_janitor() RETURNS boolean LANGUAGE sql
RETURN pg_try_advisory_xact_lock(0, 1);

CREATE OR REPLACE FUNCTION lock_changes() RETURNS void LANGUAGE sql
RETURN pg_advisory_xact_lock(0, 2);

-- An upload holds this lock while it adds a parcel and checks that the parcel's parent is still there, so
-- that the parent cannot be found unused in between.
CREATE OR REPLACE FUNCTION lock_parcels() RETURNS void LANGUAGE sql
RETURN pg_advisory_xact_lock(0, 4);

-- The nodes of a rack charge the same allowances, each in an order of its own, so they take turns.
CREATE OR REPLACE FUNCTION lock_activity() RETURNS void LANGUAGE sql
RETURN pg_advisory_xact_lock(0, 5);

CREATE OR REPLACE FUNCTION lock_admission(lock_key integer) RETURNS void LANGUAGE sql
RETURN pg_advisory_xact_lock(2, lock_key);

-- So many transactions at most can share a node's admission.
CREATE OR REPLACE FUNCTION admission_seats() RETURNS integer LANGUAGE sql IMMUTABLE
RETURN 16;

-- Takes a free seat, or else waits for one.
CREATE OR REPLACE FUNCTION share_admission(lock_key integer) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    first integer := lock_key * admission_seats();
BEGIN
    PERFORM pg_advisory_xact_lock_shared(2, lock_key);
    FOR seat IN first..first + admission_seats() - 1 LOOP
        IF pg_try_advisory_xact_lock(3, seat) THEN
            RETURN;
        END IF;
    END LOOP;
    PERFORM pg_advisory_xact_lock(3, first + pg_backend_pid() % admission_seats());
END $$;

-- A worker calls this on the connection on which it listens. The lock ends with that connection, so a node
-- needs no heartbeat: it is alive for exactly as long as the database can reach its worker.
CREATE OR REPLACE FUNCTION hold_worker_lock(lock_key integer) RETURNS void LANGUAGE sql
RETURN pg_advisory_lock(1, lock_key);

-- Trying the lock is much cheaper than reading pg_locks. If the worker is dead, the caller gets a shared lock
-- until its transaction ends, and a worker that starts meanwhile waits for that.
CREATE OR REPLACE FUNCTION worker_is_alive(lock_key integer) RETURNS boolean LANGUAGE sql
RETURN NOT pg_try_advisory_xact_lock_shared(1, lock_key);

-- The keys of all living workers. Unlike worker_is_alive(), this takes no lock.
CREATE OR REPLACE VIEW worker_locks AS
SELECT objid::integer AS lock_key FROM pg_locks
WHERE locktype = 'advisory' AND classid = 1 AND granted AND mode = 'ExclusiveLock';
