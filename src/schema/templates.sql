-- Templates, their builds, and the warm pools that are filled from them. docs/architecture.md describes a
-- template's manifest.

CREATE OR REPLACE FUNCTION manifest_digest(manifest jsonb) RETURNS text LANGUAGE sql IMMUTABLE
RETURN encode(sha256(convert_to(manifest::text, 'UTF8')), 'hex');

-- A build's state as its users see it. One that is queued waits, as one does that has no recipe yet.
CREATE OR REPLACE FUNCTION shown_build_state(state text, is_queued boolean) RETURNS text LANGUAGE sql IMMUTABLE
RETURN CASE WHEN state = 'building' AND is_queued THEN 'waiting' ELSE state END;

-- Ends a build with the manifest that it made, and moves the tags that it was started with over to it.
CREATE OR REPLACE FUNCTION publish_build(build uuid, result jsonb) RETURNS void LANGUAGE sql AS $$
    WITH finished AS (
        UPDATE builds
        SET state = 'ready', recipe = NULL, manifest = result, digest = manifest_digest(result),
            updated_at = now()
        WHERE id = build AND state = 'building'
        RETURNING template_id, tags
    )
    INSERT INTO template_tags (template_id, tag, build_id)
    SELECT DISTINCT template_id, tag, build FROM finished, jsonb_array_elements_text(tags) AS tag
    ON CONFLICT (template_id, tag) DO UPDATE SET build_id = build, created_at = clock_timestamp()
$$;

-- All that a sandbox can be made from. Where names are equal the lowest rank wins: 0 is an organization's own
-- template, 1 is one that the operator shares, and 2 is one that ships with the node.
CREATE OR REPLACE VIEW releases AS
SELECT NULL::uuid AS template_id, NULL::uuid AS organization_id, NULL::uuid AS build_id, 2 AS rank,
    name, aliases, digest, jsonb '["latest"]' AS tags, jsonb '{}' AS defaults, updated_at AS built_at,
    coalesce(manifest, jsonb_build_object('image', digest, 'user', default_user, 'disk_mib', disk_mib))
        AS manifest
FROM templates
UNION ALL
SELECT custom.id, custom.organization_id, builds.id, (custom.organization_id IS NULL)::integer,
    name, '[]', digest,
    (SELECT coalesce(jsonb_agg(tag ORDER BY created_at DESC), '[]') FROM template_tags
        WHERE build_id = builds.id),
    defaults, builds.updated_at, manifest
FROM custom_templates AS custom JOIN builds ON template_id = custom.id AND state = 'ready';

-- Resolves NAME, NAME:TAG or NAME@sha256:DIGEST. A name alone means the tag "latest" in the native API and
-- "default" in E2B's, so each of the two stands in for the other, and the one that was set last wins.
CREATE OR REPLACE FUNCTION find_release(organization uuid, reference text) RETURNS SETOF releases
LANGUAGE sql STABLE AS $$
    SELECT releases.* FROM releases, (
        SELECT split_part(split_part(reference, '@', 1), ':', 1),
            nullif(split_part(split_part(reference, '@', 1), ':', 2), ''),
            nullif(split_part(reference, '@sha256:', 2), '')
    ) AS wanted (name, tag, digest)
    WHERE (organization_id IS NULL OR organization_id = organization)
        AND (releases.name = wanted.name OR aliases ? wanted.name
            OR replace(template_id::text, '-', '') = wanted.name)
        AND CASE
            WHEN wanted.digest IS NOT NULL THEN starts_with(releases.digest, wanted.digest)
            ELSE tags ? wanted.tag OR build_id::text = wanted.tag
                OR (coalesce(wanted.tag, 'latest') IN ('latest', 'default') AND tags ?| '{latest,default}')
        END
    ORDER BY rank, tags ? wanted.tag DESC, (
        SELECT max(created_at) FROM template_tags
        WHERE template_tags.build_id = releases.build_id AND template_tags.tag IN ('latest', 'default')
    ) DESC
    LIMIT 1
$$;

-- A build that ends or goes may leave captures and uploads that nothing needs.
CREATE OR REPLACE TRIGGER dropped AFTER DELETE OR UPDATE OF state ON builds
    EXECUTE FUNCTION announce('garbage');
CREATE OR REPLACE TRIGGER dropped AFTER UPDATE OF expires_at ON blobs
    EXECUTE FUNCTION announce('garbage');

-- Images and their layers.

-- The one node of a rack that has a capture, while the object store lacks it. Null for any other image.
CREATE OR REPLACE FUNCTION only_holder(image text) RETURNS uuid
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = public, pg_temp AS $$
BEGIN
    IF length(image) <> 36 THEN
        RETURN NULL;
    END IF;
    RETURN (SELECT node_id FROM snapshots WHERE id = image::uuid AND stored_at IS NULL);
END $$;

-- What a build must trust in order to reach the operator's registries.
CREATE OR REPLACE VIEW trusted_cas AS
SELECT settings->>'trusted_cas' AS pem FROM egress_settings WHERE organization_id IS NULL AND settings ? 'trusted_cas';

-- Deletes imports that no sandbox uses: those that no create has named for 7 days, and the oldest of the rest while
-- the node's pool or their organization's quota is nearly used up. Their room shows only later, so one call takes
-- just a twentieth of the rest.
CREATE OR REPLACE FUNCTION evict_imports(node uuid) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = public, pg_temp AS $$
DECLARE
    is_short boolean := EXISTS (SELECT FROM pool_status WHERE node_id = node AND free_mib < reserve_mib + size_mib / 8);
    doomed uuid[];
BEGIN
    WITH unused AS MATERIALIZED (
        SELECT id, organization_id, used_at FROM custom_templates AS import
        WHERE imported_from IS NOT NULL AND used_at < now() - interval '5 minutes'
            AND NOT EXISTS (SELECT FROM builds WHERE template_id = import.id AND state = 'building')
            AND NOT EXISTS (
                SELECT FROM sandboxes
                WHERE organization_id = import.organization_id AND template = import.name AND state <> 'deleted')
    ), nearly_full AS MATERIALIZED (
        SELECT id FROM organizations WHERE CASE WHEN limits ? 'storage_mib' AND id IN (SELECT organization_id FROM unused)
            THEN (organization_use(id, NULL)->>'storage_mib')::bigint > (limits->>'storage_mib')::bigint / 8 * 7 END
    ), in_the_way AS (
        SELECT id, row_number() OVER (ORDER BY used_at) AS place, count(*) OVER () AS total FROM unused
        WHERE organization_id IN (SELECT id FROM nearly_full) OR is_short AND EXISTS (
            SELECT FROM builds JOIN snapshots ON snapshots.id = (manifest->>'image')::uuid
            WHERE template_id = unused.id AND state = 'ready' AND snapshots.node_id = node)
    )
    SELECT array_agg(id) INTO doomed FROM (
        SELECT id FROM unused WHERE used_at < now() - interval '7 days'
        UNION SELECT id FROM in_the_way WHERE place <= 1 + total / 20) AS chosen;

    -- A create may have named one meanwhile.
    IF doomed IS NOT NULL THEN
        DELETE FROM custom_templates WHERE id = ANY (doomed) AND used_at < now() - interval '5 minutes';
    END IF;
END $$;

-- Warm pools.

-- The digest and the manifest are null while a pool's template does not exist.
CREATE OR REPLACE VIEW warm_pool_releases AS
SELECT name, organization_id, template, resources, size, problem, digest, manifest
FROM warm_pools LEFT JOIN LATERAL (
    SELECT digest, manifest FROM find_release(warm_pools.organization_id, template)
) AS found ON true;

CREATE OR REPLACE TRIGGER changed AFTER INSERT OR DELETE OR UPDATE OF size ON warm_pools
    EXECUTE FUNCTION announce('pools_changed');
CREATE OR REPLACE TRIGGER changed AFTER INSERT OR DELETE OR UPDATE ON template_tags
    EXECUTE FUNCTION announce('pools_changed');
