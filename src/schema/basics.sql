-- IDs, random tokens and notifications, which every other file may use.

-- IDs are UUIDv7, which begin with the time in milliseconds, so ordering by ID is ordering by creation.
CREATE OR REPLACE FUNCTION new_id() RETURNS uuid LANGUAGE sql VOLATILE
RETURN (
    lpad(to_hex((extract(epoch FROM clock_timestamp()) * 1000)::bigint), 12, '0')
    || '7'
    || right(replace(gen_random_uuid()::text, '-', ''), 19)
)::uuid;

CREATE OR REPLACE FUNCTION uuid_time(id uuid) RETURNS timestamptz LANGUAGE sql IMMUTABLE
RETURN to_timestamp(('x' || left(replace(id::text, '-', ''), 12))::bit(48)::bigint / 1000.0);

CREATE OR REPLACE FUNCTION random_token() RETURNS text LANGUAGE sql VOLATILE
RETURN replace(gen_random_uuid()::text || gen_random_uuid()::text, '-', '');

-- Triggers send the notifications that daemons wait for, so that no writer can forget to. This one notifies
-- the channel that the trigger names as its argument.
CREATE OR REPLACE FUNCTION announce() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pg_notify(TG_ARGV[0], '');
    RETURN NULL;
END $$;

-- PostgreSQL commits the transactions that notify one at a time, each with its flush to the disk. A caller that sets
-- space.deferred_notifications to an array gets the notifications added to that instead, and must send them itself
-- after its commit. The triggers that a create fires therefore notify through this.
CREATE OR REPLACE FUNCTION notify_or_defer(channel text, payload text) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    deferred text := current_setting('space.deferred_notifications', true);
BEGIN
    IF deferred <> '' THEN
        deferred := deferred::text[] || ARRAY[[channel, payload]];
        deferred := set_config('space.deferred_notifications', deferred, true);
    ELSE
        PERFORM pg_notify(channel, payload);
    END IF;
END $$;
