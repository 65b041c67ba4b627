-- Bounded keys, and the keys that other keys mint. src/schema/keys.sql has the rules.

ALTER TABLE api_keys
    ADD COLUMN parent_id uuid REFERENCES api_keys ON DELETE CASCADE, -- The key that minted it.
    -- Null unless the key is bounded. The keys that it descends from, the oldest first, and then itself.
    ADD COLUMN lineage uuid[];
CREATE INDEX ON api_keys (parent_id) WHERE parent_id IS NOT NULL;
CREATE INDEX ON api_keys USING gin (lineage) WHERE lineage IS NOT NULL;

-- A row has no foreign key, because it outlives its key for as long as one of the key's sandboxes does.
CREATE TABLE key_bounds (
    key_id uuid PRIMARY KEY,
    organization_id uuid NOT NULL REFERENCES organizations,
    bounds jsonb NOT NULL
);

ALTER TABLE sandboxes
    -- The lineage of the key that created it, if that key is bounded.
    ADD COLUMN owner_keys uuid[],
    -- When the shortest lifetime among the bounds of those keys is over.
    ADD COLUMN delete_at timestamptz;
CREATE INDEX ON sandboxes USING gin (owner_keys) WHERE owner_keys IS NOT NULL;
