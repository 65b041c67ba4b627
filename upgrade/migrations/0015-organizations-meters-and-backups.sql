-- Suspending and deleting an organization. src/schema/organizations.sql has the rules.

-- An organization that is being deleted is also suspended. `space-setup admin-key` makes its keys in the
-- organization "default", so that one is never suspended.
ALTER TABLE organizations
    ADD COLUMN suspended_at timestamptz CHECK (suspended_at IS NULL OR name <> 'default'),
    ADD COLUMN deleting_since timestamptz;

CREATE INDEX ON organizations (id) WHERE suspended_at IS NOT NULL;

-- How far each node's sandboxes have been billed. See src/schema/metering.sql.
CREATE TABLE meters (
    node_id uuid PRIMARY KEY REFERENCES nodes ON DELETE CASCADE,
    generation bigint NOT NULL, -- Of the last worker that has reported.
    read_at timestamptz NOT NULL,
    was_up boolean NOT NULL
);

-- The rack's backups that are in the object store. See src/schema/rack/backups.sql.
CREATE TABLE backups (
    number bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    key text NOT NULL, -- Its object.
    began_at timestamptz NOT NULL, -- The copy of the database shows a moment between these two times.
    captured_by timestamptz NOT NULL,
    is_uploaded boolean NOT NULL DEFAULT false,
    check_at timestamptz NOT NULL DEFAULT now() + interval '1 day'
);

ALTER TABLE parcels
    ADD COLUMN created_at timestamptz NOT NULL DEFAULT now(),
    ADD COLUMN unused_at timestamptz, -- Since when only backups have referred to it.
    ADD COLUMN check_at timestamptz NOT NULL DEFAULT now(); -- When the scrub next reads it.

-- The parcels that exist now have never been read back, so they are due at once.
ALTER TABLE parcels ALTER COLUMN check_at SET DEFAULT now() + interval '7 days';
CREATE INDEX ON parcels (check_at);

ALTER TABLE rack ADD COLUMN scrub_problem text;

-- The backups that were made before this migration keep whatever the store still has. The oldest comes first.
INSERT INTO backups (key, began_at, captured_by, is_uploaded)
SELECT 'backups/' || earlier % keep || '.gpg', now(), now(), true
FROM rack, CAST(rack.backups->>'keep' AS bigint) AS keep,
    generate_series(greatest(backup_count - keep, 0), backup_count - 1) AS earlier
WHERE keep IS NOT NULL ORDER BY earlier;
