-- Placement: which node of a rack gets a sandbox or a volume.
--
-- Placement only advises. It takes no row lock, so two requests may be sent to the last room of one node, and
-- admission (admission.sql) then refuses the second. What is to be placed is described by a JSON object, the
-- parameter "wish", in which every member is optional:
--
--   vcpu, memory_mib, disk_mib  The room that it needs.
--   digest                      Its template, whose spares and base snapshots make a node faster for it.
--   capture                     A snapshot that the node must hold, unless it is in the object store.
--   memory                      A snapshot whose memory the node must be able to run.
--   prefers                     A node that wins if it has room.

-- The share of its scarcest resource that a node would have left, from 1 down to 0. Below 0 there is no room.
-- A resource that is not asked for does not count, however full it is. A node whose pool is low has no room.
CREATE OR REPLACE FUNCTION room_after(node uuid, wish jsonb) RETURNS float8 LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (
        SELECT least(
            CASE WHEN pool_is_low(node) THEN -1 ELSE 1 END,
            (vcpu - used_vcpu - nullif((wish->>'vcpu')::bigint, 0))::float8 / greatest(vcpu, 1),
            (memory_mib - used_memory_mib - nullif((wish->>'memory_mib')::bigint, 0))::float8
                / greatest(memory_mib, 1),
            (disk_mib - used_disk_mib - nullif((wish->>'disk_mib')::bigint, 0))::float8
                / greatest(disk_mib, 1))
        FROM nodes JOIN node_use USING (id) WHERE id = node);
END $$;

-- Returns the best node. If no node has room it returns the one that comes closest, so that admission can say
-- what is lacking, and it returns null only if no node is eligible.
--
-- A node's score is its room_after() plus its affinity, which rewards what the node already has at hand.
-- Affinity is cheap to find for all nodes, but room means adding up a node's sandboxes. So the nodes are
-- visited in a random order that favours affinity, and the search ends at the third that has room. That
-- spreads the load nearly as well as a full search, at a cost that does not grow with the rack.
CREATE OR REPLACE FUNCTION choose_node(wish jsonb) RETURNS uuid
LANGUAGE plpgsql SECURITY DEFINER SET search_path = public, pg_temp SET plan_cache_mode = force_generic_plan
AS $$
DECLARE
    -- Room is at most 1, so the first of these outweighs everything else together.
    if_preferred CONSTANT float8 := 4;
    if_holds_capture CONSTANT float8 := 0.5;
    if_has_spare CONSTANT float8 := 0.3;
    if_has_base CONSTANT float8 := 0.15;
    sample_size CONSTANT integer := 3;

    capture snapshots;
    memory snapshots;
    candidate record;
    score float8;
    best uuid;
    best_score float8;
    fitting integer := 0;
BEGIN
    IF wish ?| '{capture,memory}' THEN
        SELECT * INTO capture FROM snapshots WHERE id = (wish->>'capture')::uuid;
        -- A snapshot with no kit is a disk alone, which runs anywhere.
        SELECT * INTO memory FROM snapshots WHERE id = (wish->>'memory')::uuid AND kit <> '';
    END IF;

    FOR candidate IN
        SELECT id, lock_key, affinity FROM (
            SELECT id, lock_key, holds_capture,
                if_holds_capture * holds_capture::integer
                + if_preferred * (id IS NOT DISTINCT FROM (wish->>'prefers')::uuid)::integer
                + if_has_spare * (id IN (
                    SELECT node_id FROM spares
                    WHERE template_digest = wish->>'digest' AND stage IN ('restored', 'active')
                        AND vcpu = (wish->>'vcpu')::bigint AND memory_mib = (wish->>'memory_mib')::bigint
                ))::integer
                + if_has_base * (id IN (
                    SELECT node_id FROM snapshots WHERE kind = 'base' AND template_digest = wish->>'digest'
                ))::integer AS affinity
            FROM nodes, LATERAL (
                SELECT capture.id IS NOT NULL AND CASE
                    WHEN capture.stored_at IS NULL THEN nodes.id = capture.node_id
                    ELSE nodes.id IN (SELECT node_id FROM holdings WHERE holdings.id = capture.id)
                END AS holds_capture
            ) AS origin
            -- Memory that ran under emulation needs emulation, and any other needs the same model of CPU,
            -- with all the features that it had. An earlier release records none.
            WHERE ready AND NOT is_cordoned AND (memory.id IS NULL OR CASE memory.driver
                WHEN 'qemu' THEN driver = 'qemu'
                ELSE driver <> 'qemu' AND cpu = memory.cpu AND coalesce(memory.cpu_features <@ cpu_features, true)
            END)
        ) AS eligible
        WHERE capture.id IS NULL OR holds_capture OR capture.stored_at IS NOT NULL
        ORDER BY 3 * affinity + random() DESC
    LOOP
        CONTINUE WHEN NOT worker_is_alive(candidate.lock_key);

        score := room_after(candidate.id, wish);
        IF score >= 0 THEN
            score := score + candidate.affinity;
            fitting := fitting + 1;
        END IF;
        IF best IS NULL OR score > best_score THEN
            best := candidate.id;
            best_score := score;
        END IF;
        EXIT WHEN fitting = sample_size;
    END LOOP;
    RETURN best;
END $$;

-- The node of an organization's newest volume. Volumes can be mounted together only if they are on one node.
CREATE OR REPLACE FUNCTION volume_home(organization uuid) RETURNS uuid LANGUAGE sql STABLE
RETURN (
    SELECT node_id FROM volumes JOIN nodes ON nodes.id = node_id
    WHERE organization_id = organization AND deleted_at IS NULL AND NOT is_cordoned
    ORDER BY volumes.id DESC LIMIT 1);
