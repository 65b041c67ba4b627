-- What organizations keep in the pool and in the database. src/schema/storage.sql and records.sql explain these.

CREATE TABLE tallies (
    organization_id uuid NOT NULL,
    name text NOT NULL,
    shard integer NOT NULL, -- The process ID of the connection that writes this row, or 0.
    amount bigint NOT NULL,
    PRIMARY KEY (organization_id, name, shard)
) WITH (fillfactor = 50);

INSERT INTO tallies
SELECT organization_id, totals.name, 0, sum(amount)
FROM sandboxes, LATERAL (
    SELECT api IN ('native', 'e2b'), state NOT IN ('suspended', 'stopped', 'failed')
) AS facts (is_visible, is_resident), LATERAL (
    VALUES ('sandboxes', is_visible::integer), ('disks', (is_visible AND state <> 'failed')::integer * disk_mib),
        ('vcpu', is_resident::integer * vcpu), ('memory', is_resident::integer * memory_mib)
) AS totals (name, amount)
WHERE state <> 'deleted' GROUP BY organization_id, totals.name;

CREATE TABLE storage_charges (
    id uuid PRIMARY KEY,
    organization_id uuid NOT NULL,
    kind text NOT NULL, -- checkpoints, saved_memory, templates or volumes.
    snapshot_id uuid UNIQUE REFERENCES snapshots ON DELETE CASCADE,
    sandbox_id uuid, -- The sandbox that the snapshot was made of.
    template_id uuid, -- The template that it was made for.
    volume_id uuid, -- In place of a snapshot: the volume whose read-only copies on one node are charged.
    node_id uuid, -- The node of those copies.
    mib bigint NOT NULL DEFAULT 0,
    shares_with uuid[], -- The snapshots whose blocks the last measurement left out.
    due_at timestamptz DEFAULT now() -- When it is to be measured, or null if it cannot change.
);
CREATE INDEX ON storage_charges (due_at) WHERE due_at IS NOT NULL;
CREATE INDEX ON storage_charges (organization_id);
CREATE INDEX ON storage_charges (sandbox_id, id);
CREATE INDEX ON storage_charges (template_id, id) WHERE template_id IS NOT NULL;
CREATE INDEX ON storage_charges USING gin (shares_with);

CREATE TABLE record_sizes (
    organization_id uuid PRIMARY KEY REFERENCES organizations ON DELETE CASCADE,
    bytes bigint NOT NULL DEFAULT 0, -- Of what exists, without its history.
    measured_at timestamptz NOT NULL DEFAULT now(),
    due_at timestamptz NOT NULL DEFAULT now(),
    grace_until timestamptz -- Until then, nothing is trimmed unless the organization has a quota of its own.
);

-- The operator gets a week to raise the quota of an organization that has more history than the default allows.
INSERT INTO record_sizes (organization_id, grace_until) SELECT id, now() + interval '7 days' FROM organizations;

CREATE INDEX ON api_keys (organization_id);
CREATE INDEX ON builds (organization_id);
CREATE INDEX ON custom_templates (organization_id);
CREATE INDEX ON key_bounds (organization_id);
CREATE INDEX ON operations (organization_id);
CREATE INDEX ON volumes (organization_id);
CREATE INDEX ON audit_log ((record->>'organization_id'));

-- An upload that an earlier release has stored has no size until a worker has measured it.
ALTER TABLE blobs ADD COLUMN size_bytes bigint;
CREATE INDEX ON blobs (id) WHERE ready AND size_bytes IS NULL;

ALTER TABLE pool_status
    ADD COLUMN state_size_mib bigint,
    ADD COLUMN state_free_mib bigint,
    ADD COLUMN crowded_by uuid[]; -- The organizations that hold more of this pool than they may.

-- The snapshots that exist are charged from now on. A worker measures them when it starts.
INSERT INTO storage_charges (id, snapshot_id, organization_id, kind, sandbox_id, template_id)
SELECT DISTINCT ON (snapshots.id) snapshots.id, snapshots.id, organization_id, owners.kind, source, template_id
FROM snapshots JOIN (
    SELECT 1, checkpoints.id::text, organization_id, 'checkpoints', sandbox_id, NULL::uuid
    FROM checkpoints JOIN sandboxes ON sandboxes.id = sandbox_id
    UNION ALL
    SELECT 2, made.snapshot, custom_templates.organization_id, 'templates', source_sandbox_id, template_id
    FROM (
        SELECT manifest->>'image', id FROM builds
        UNION ALL SELECT manifest->>'image', build_id FROM build_cache
        UNION ALL SELECT snapshots.id::text, builds.id FROM snapshots JOIN builds ON digest = template_digest
            WHERE kind = 'base'
    ) AS made (snapshot, build)
    JOIN builds ON builds.id = build JOIN custom_templates ON custom_templates.id = template_id
    UNION ALL
    SELECT 3, snapshots.id::text, organization_id, 'saved_memory', sandboxes.id, NULL
    FROM snapshots JOIN sandboxes ON sandboxes.id = sandbox_id
    UNION ALL
    SELECT 4, snapshots.id::text, organization_id, 'saved_memory', NULL, NULL
    FROM snapshots JOIN sandboxes ON snapshots.id = snapshot_id WHERE kind = 'capture'
) AS owners (rank, snapshot, organization_id, kind, source, template_id) ON snapshot = snapshots.id::text
WHERE ready
-- A shared template has no organization, and its snapshots are charged to nobody.
    AND organization_id IS NOT NULL AND snapshots.id::text NOT IN (
        SELECT manifest->>'image' FROM builds JOIN custom_templates ON custom_templates.id = template_id
        WHERE custom_templates.organization_id IS NULL AND manifest ? 'image')
ORDER BY snapshots.id, rank;

INSERT INTO storage_charges (id, organization_id, kind, volume_id, node_id)
SELECT DISTINCT md5(node_id || (mount->>'id'))::uuid, organization_id, 'volumes', (mount->>'id')::uuid, node_id
FROM sandboxes, jsonb_array_elements(volumes) AS mount
WHERE state <> 'deleted' AND api IN ('native', 'e2b') AND mount @> '{"read_only": true}';
