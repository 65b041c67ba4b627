-- What a client that recovers commands names a guest's processes by. src/schema/sandboxes.sql says when they change.
ALTER TABLE sandboxes
    ADD COLUMN instance_id uuid NOT NULL DEFAULT gen_random_uuid(),
    ADD COLUMN activation_id uuid NOT NULL DEFAULT gen_random_uuid();

-- Set for a recovery command, which exists only in the guest that had these IDs.
ALTER TABLE sessions ADD COLUMN instance_id uuid, ADD COLUMN activation_id uuid;
