-- A template that a create has imported from an image, and when a create last named that image.
ALTER TABLE custom_templates ADD COLUMN imported_from text, ADD COLUMN used_at timestamptz;
CREATE INDEX ON custom_templates (used_at) WHERE imported_from IS NOT NULL;

-- Dockerfiles used to be stored as steps, some of which only the earlier releases can run.
UPDATE builds
SET state = 'error', recipe = NULL, manifest = NULL, digest = NULL, updated_at = now(),
    error = 'the node was upgraded before the build of this Dockerfile had ended; start it again'
WHERE state = 'building' AND (
    recipe @? '$.steps[*] ? (exists(@.stage) || exists(@.exact) || exists(@.shares_blob))'
    OR jsonb_array_length(jsonb_path_query_array(recipe, '$.steps[*] ? (@.type == "from")')) > 1);
