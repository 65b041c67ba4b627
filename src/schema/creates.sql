-- New sandboxes. src/lib/service/sandbox/create.c has the transaction that every create can take, and
-- quick_create.c says when one statement does instead.

-- Inserts a sandbox that has been admitted, with its create, whose ID is in state_operation_id. The stages are those
-- of the spares that it may take, and it then has that VM's ID. If the spare is active, has the right disk and needs
-- no activation for this sandbox, the create has ended when this returns, and the worker is not on its path at all.
CREATE OR REPLACE FUNCTION add_sandbox(wanted sandboxes, its_group uuid, stages text[], needs_activation boolean)
RETURNS SETOF operations LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    spare spares;
    is_done boolean;
    sandbox uuid;
BEGIN
    -- Only from a worker that lives, and so holds its lock: after a reboot the rows outlast their VMs.
    IF stages <> '{}' THEN
        DELETE FROM spares WHERE id = (
            SELECT id FROM spares
            WHERE node_id = wanted.node_id AND template_digest = wanted.template_digest AND vcpu = wanted.vcpu
                AND memory_mib = wanted.memory_mib AND disk_mib <= wanted.disk_mib AND stage = ANY (stages)
            ORDER BY stage = 'prestarted', disk_mib DESC, id LIMIT 1 FOR UPDATE SKIP LOCKED)
        AND worker_is_alive((SELECT lock_key FROM nodes WHERE id = wanted.node_id))
        RETURNING * INTO spare;
    END IF;
    sandbox := coalesce(spare.id, wanted.id);
    is_done := coalesce(spare.stage = 'active' AND spare.disk_mib = wanted.disk_mib AND NOT needs_activation, false);

    -- The guest gets its variables with its first command, and an earlier release's space-api would not send them.
    IF is_done AND (wanted.api <> 'native' OR wanted.env <> '{}') THEN
        is_done := NOT EXISTS (
            SELECT FROM nodes WHERE id <> wanted.node_id AND removed_at IS NULL AND kit IS DISTINCT FROM spare.kit);
    END IF;

    INSERT INTO sandboxes (
        id, organization_id, node_id, api, name, metadata, env, template, template_digest, manifest, default_user,
        requested, vcpu, memory_mib, disk_mib, max_processes, volumes, network_policy, e2b_network, auto_lifecycle,
        lifetime, owner_keys, state_operation_id, generation, driver, kit, snapshot_id, agent_token, state,
        idle_check_at, has_unused_tokens, started_at, ends_at)
    VALUES (
        sandbox, wanted.organization_id, wanted.node_id, wanted.api, wanted.name, coalesce(wanted.metadata, '{}'),
        coalesce(wanted.env, '{}'), wanted.template, wanted.template_digest, wanted.manifest, wanted.manifest->>'user',
        coalesce(wanted.requested, '{}'), wanted.vcpu, wanted.memory_mib, wanted.disk_mib, wanted.max_processes,
        wanted.volumes, wanted.network_policy, wanted.e2b_network, wanted.auto_lifecycle, wanted.lifetime,
        wanted.owner_keys, wanted.state_operation_id, (spare.id IS NOT NULL)::integer, spare.driver, spare.kit,
        spare.snapshot_id, spare.agent_token, CASE WHEN is_done THEN 'running' ELSE 'creating' END,
        CASE WHEN is_done THEN now() + interval '1 second' END, true,
        CASE WHEN is_done AND wanted.lifetime IS NOT NULL THEN now() END,
        CASE WHEN is_done THEN now() + (wanted.lifetime->>'seconds')::bigint * interval '1 second' END);

    RETURN QUERY
    INSERT INTO operations (
        id, organization_id, sandbox_id, verb, reason, group_id, input, state, result_state, started_at, completed_at)
    VALUES (
        wanted.state_operation_id, wanted.organization_id, sandbox, 'create', 'requested', its_group,
        CASE WHEN spare.id IS NOT NULL AND NOT is_done THEN
            jsonb_build_object('spare', jsonb_build_object('stage', spare.stage, 'disk_mib', spare.disk_mib)) END,
        CASE WHEN is_done THEN 'succeeded' ELSE 'queued' END, CASE WHEN is_done THEN 'running' END,
        CASE WHEN is_done THEN now() END, CASE WHEN is_done THEN clock_timestamp() END)
    RETURNING *;
END $$;

-- Whether a node would still have so many eighths of each resource free with the sandbox.
CREATE OR REPLACE FUNCTION leaves_free(node nodes, wanted sandboxes, eighths integer) RETURNS boolean
LANGUAGE plpgsql AS $$
BEGIN
    RETURN (
        SELECT 8 * (node.vcpu - vcpu - wanted.vcpu) >= eighths * node.vcpu
            AND 8 * (node.memory_mib - memory_mib - wanted.memory_mib) >= eighths * node.memory_mib
            AND 8 * (node.disk_mib - disk_mib - wanted.disk_mib) >= eighths * node.disk_mib
        FROM promised_by(node.id, NULL));
END $$;

-- Whether a new sandbox leaves an eighth of its node free. If so, that stays true until the commit.
--
-- Creates that are small for their node do not wait for each other while a quarter of it is free. None of them
-- sees the others, but there are only so many seats, and all of those together take at most an eighth.
CREATE OR REPLACE FUNCTION hold_room(wanted sandboxes) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    node nodes;
    parts CONSTANT bigint := 8 * admission_seats();
BEGIN
    SELECT * INTO node FROM nodes WHERE id = wanted.node_id;
    IF NOT FOUND THEN
        RETURN false;
    END IF;

    -- Who shares the lock cannot go on to take it alone, so the sums are read before it too.
    IF parts * wanted.vcpu <= node.vcpu AND parts * wanted.memory_mib <= node.memory_mib
        AND parts * wanted.disk_mib <= node.disk_mib AND leaves_free(node, wanted, 2)
    THEN
        PERFORM share_admission(node.lock_key);
        RETURN leaves_free(node, wanted, 2);
    END IF;

    SELECT * INTO node FROM nodes WHERE id = wanted.node_id FOR NO KEY UPDATE;
    PERFORM lock_admission(node.lock_key);
    RETURN leaves_free(node, wanted, 1);
END $$;

-- Whether admit() in src/lib/model/admission.c is sure to let a new sandbox in. That holds while it is within its
-- quotas and leaves an eighth of the node free, since nobody is crowding then. It takes admission's locks.
CREATE OR REPLACE FUNCTION is_plainly_admitted(wanted sandboxes) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    own record;
    of_quota jsonb := jsonb_build_object(
        'vcpu', wanted.vcpu, 'memory_mib', wanted.memory_mib, 'sandboxes', 1, 'storage_mib', wanted.disk_mib);
    name text;
BEGIN
    IF hold_room(wanted) IS NOT TRUE THEN
        RETURN false;
    END IF;

    own := lock_quota(wanted.organization_id, wanted.id);
    FOREACH name IN ARRAY '{sandboxes,vcpu,memory_mib,storage_mib}'::text[] LOOP
        IF (own.taken->name)::bigint + (of_quota->name)::bigint > (own.quota->>name)::bigint THEN
            RETURN false;
        END IF;
    END LOOP;
    RETURN NOT crowds_pool(wanted.organization_id, wanted.node_id);
END $$;

-- Whether what space-api has made the sandbox from is still so, and then holds that until the commit. "assumed" has
-- the name of the template, and for a bounded key its "key" and the "bounds" of its lineage.
CREATE OR REPLACE FUNCTION hold_assumptions(wanted sandboxes, assumed jsonb) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    build uuid;
    profiles jsonb := wanted.network_policy->'profiles';
BEGIN
    IF assumed ? 'key' THEN
        PERFORM FROM lock_bounds((assumed->>'key')::uuid) WHERE documents = assumed->'bounds' AND full_at IS NULL;
        IF NOT FOUND THEN
            RETURN false;
        END IF;
    END IF;

    SELECT build_id INTO build FROM find_release(wanted.organization_id, wanted.template)
    WHERE name = assumed->>'template' AND digest = wanted.template_digest
        AND (manifest - 'source_env') || jsonb_build_object('defaults', defaults) = wanted.manifest;
    IF FOUND AND build IS NOT NULL THEN
        PERFORM FROM builds WHERE id = build FOR KEY SHARE;
    END IF;
    IF NOT FOUND OR coalesce(profiles, '[]') = '[]' THEN
        RETURN FOUND;
    END IF;

    RETURN profiles <@ (
        SELECT coalesce(jsonb_agg(name), '[]')
        FROM (SELECT name FROM egress_profiles WHERE profiles ? name FOR KEY SHARE) AS held);
END $$;

-- Gives null where a node of the rack ships another release of a stock template, which placement.c deals with.
CREATE OR REPLACE FUNCTION plain_placement(wanted sandboxes) RETURNS uuid LANGUAGE plpgsql AS $$
DECLARE
    image text := wanted.manifest->>'image';
    node uuid := choose_node(jsonb_build_object(
        'vcpu', wanted.vcpu, 'memory_mib', wanted.memory_mib, 'disk_mib', wanted.disk_mib,
        'digest', wanted.template_digest, 'capture', CASE WHEN pg_input_is_valid(image, 'uuid') THEN image END));
BEGIN
    PERFORM FROM node_templates
    WHERE node_id = node AND name = wanted.manifest->>'name' AND digest <> wanted.template_digest;
    RETURN CASE WHEN NOT FOUND THEN node END;
END $$;

-- A whole create in one statement. Wherever anything is in doubt, it changes nothing and gives no row, and the
-- transaction then decides, and words the refusal. The key is claimed last, so that it need not be given back.
CREATE OR REPLACE FUNCTION create_at_once(
    document jsonb, stages text[], needs_activation boolean, assumed jsonb, in_rack boolean, key text, request text)
RETURNS SETOF operations LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    wanted sandboxes := jsonb_populate_record(NULL::sandboxes, document);
BEGIN
    -- The statement is sent again if its answer was lost.
    RETURN QUERY SELECT * FROM operations WHERE id = wanted.state_operation_id;
    IF FOUND OR NOT hold_assumptions(wanted, assumed) THEN
        RETURN;
    END IF;

    IF in_rack THEN
        wanted.node_id := plain_placement(wanted);
    ELSE
        SELECT id INTO wanted.node_id FROM nodes ORDER BY id LIMIT 1;
    END IF;

    IF is_plainly_admitted(wanted)
        AND claim_idempotency_key(wanted.organization_id, key, request, wanted.state_operation_id)
    THEN
        RETURN QUERY SELECT * FROM add_sandbox(wanted, NULL, stages, needs_activation);
    END IF;
END $$;

-- Commits create_at_once(), and then notifies in a transaction that has nothing to flush, so that creates share their
-- flushes and do not wait for each other's. The server does both without a word from the caller, so the caller's death
-- loses nothing. After a restart of the server, every daemon looks for what it has missed.
--
-- With an offer, as issue_tokens() takes one, the API key also gets its access token for the sandbox. The answer is the
-- operation's row with its sealed_token, or null.
CREATE OR REPLACE PROCEDURE create_and_notify(
    document jsonb, stages text[], needs_activation boolean, assumed jsonb, in_rack boolean, key text, request text,
    api_key uuid, offer jsonb, OUT answer jsonb)
LANGUAGE plpgsql AS $$
DECLARE
    made operations;
    token text;
    deferred text[] := set_config('space.deferred_notifications', '{}', true);
    notification text[];
BEGIN
    SELECT * INTO made FROM create_at_once(document, stages, needs_activation, assumed, in_rack, key, request);
    IF NOT FOUND THEN
        RETURN;
    END IF;

    IF offer IS NOT NULL THEN
        SELECT sealed_token INTO token FROM issue_tokens(
            api_key, made.organization_id, 'access',
            jsonb_build_array(offer || jsonb_build_object('id', made.sandbox_id)));
    END IF;
    answer := to_jsonb(made) || jsonb_build_object('sealed_token', token);
    deferred := current_setting('space.deferred_notifications');
    COMMIT;

    -- The statement was sent again, so the first try may have been ended right here.
    IF deferred = '{}' THEN
        PERFORM notify_worker(made.sandbox_id), pg_notify('event', made.organization_id::text);
        RETURN;
    END IF;

    FOREACH notification SLICE 1 IN ARRAY deferred LOOP
        PERFORM pg_notify(notification[1], notification[2]);
    END LOOP;
END $$;
