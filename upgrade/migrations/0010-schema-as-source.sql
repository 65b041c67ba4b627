-- From here on a migration holds only tables and data. Functions, views, triggers and grants are in src/schema,
-- which space-setup applies after the migrations. See docs/database.md.

-- Which version of src/schema the database has.
CREATE TABLE applied_schema (
    is_only boolean PRIMARY KEY DEFAULT true CHECK (is_only),
    revision integer NOT NULL,
    digest text NOT NULL,
    applied_at timestamptz NOT NULL DEFAULT now()
);

-- It is generated, so that it is also right in the rows that an earlier release writes.
ALTER TABLE snapshots ADD COLUMN kind text NOT NULL GENERATED ALWAYS AS (
    CASE WHEN sandbox_id IS NULL THEN 'base' WHEN sandbox_id = id THEN 'capture' ELSE 'sandbox' END
) STORED;
CREATE INDEX ON snapshots (template_digest) WHERE kind = 'base';

-- These functions were stored already parsed, and take or pass a whole row, so PostgreSQL would refuse a later
-- migration that adds a column with a default to nodes or sandboxes. src/schema gives them their bodies again,
-- as text, before this transaction commits.
CREATE OR REPLACE FUNCTION is_alive(node nodes) RETURNS boolean LANGUAGE sql AS 'SELECT NULL::boolean';
CREATE OR REPLACE FUNCTION node_state(node nodes) RETURNS text LANGUAGE sql AS 'SELECT NULL::text';
CREATE OR REPLACE FUNCTION rack_conditions(sandbox uuid) RETURNS jsonb LANGUAGE sql AS 'SELECT NULL::jsonb';
CREATE OR REPLACE FUNCTION enqueue(sandbox sandboxes, verb text, reason text) RETURNS void LANGUAGE sql AS '';
CREATE OR REPLACE FUNCTION wish_to_move(sandbox sandboxes, origin uuid, wakes boolean) RETURNS jsonb
LANGUAGE sql AS 'SELECT NULL::jsonb';
