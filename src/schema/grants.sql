-- What each daemon may do. A daemon connects as the role that is named after it, and has these rights and no
-- others. Most triggers run with the rights of the role that fires them, so a role that writes sandboxes or
-- operations must also be able to write their histories and changes.
--
-- Locking a row takes the right to update one of its columns, which is why roles that only lock a node may
-- update nodes.created_at.

-- Starting from nothing makes a right end when its line is deleted. The database may be an operator's, so
-- objects that have another owner are left alone.
DO $$
DECLARE
    object text;
BEGIN
    FOR object IN
        SELECT format('TABLE %s', oid::regclass) FROM pg_class
        WHERE relnamespace = 'public'::regnamespace AND relkind IN ('r', 'v') AND relowner = current_user::regrole
        UNION ALL
        SELECT format('ROUTINE %s', oid::regprocedure) FROM pg_proc
        WHERE pronamespace = 'public'::regnamespace AND proacl IS NOT NULL AND proowner = current_user::regrole
    LOOP
        EXECUTE format('REVOKE ALL ON %s FROM "space-api", "space-builder", "space-egress", "space-link", '
            '"space-webhooks", "space-worker"', object);
    END LOOP;
END $$;

-- Anyone may call a function unless it is named here. These run with their owner's rights.
REVOKE EXECUTE ON FUNCTION choose_node, fence_node, finish_warm_create, lock_quota, prune_keys, remove_node,
    scrub_clear_tokens, settle_changes, settle_for_wake, start_over FROM PUBLIC;
REVOKE EXECUTE ON FUNCTION claim_running_commands, close_activity_writer, open_activity_writer, prune_activity,
    store_activity FROM PUBLIC;
REVOKE EXECUTE ON FUNCTION count_unfrozen, kept_backups, report_uptime, wind_down_organization FROM PUBLIC;
REVOKE EXECUTE ON FUNCTION claim_aws_secrets FROM PUBLIC;
REVOKE EXECUTE ON FUNCTION evict_imports, only_holder FROM PUBLIC;
REVOKE EXECUTE ON FUNCTION fold_tallies, plan_measurement, possible_crowders, prune_credential_uses, record_measurement,
    review_records FROM PUBLIC;

-- space-api says what is wanted, and only space-worker says what is, so it cannot update a sandbox's state.
-- It stores the secrets of webhooks and of the rack, but cannot read them, nor a parcel's key.

GRANT SELECT, INSERT, UPDATE, DELETE ON api_keys, builds, custom_templates, egress_profiles, egress_settings,
    idempotency_keys, organizations, template_tags, users, warm_pools TO "space-api";
GRANT SELECT, INSERT, UPDATE (bounds) ON key_bounds TO "space-api";
GRANT SELECT, INSERT, UPDATE ON blobs, credentials, operations, port_exposures, sessions, volumes TO "space-api";
GRANT SELECT, INSERT ON operation_events, sandbox_transitions TO "space-api";
GRANT SELECT ON build_logs, events, ledgers, live_tokens, network_counters, network_log, node_status,
    node_templates, node_use, pool_status, promised_disks, releases, resident_sandboxes, sandbox_usage,
    templates, unstored_snapshots, usage_hours, volume_status, wanted_policies, warm_pool_releases
    TO "space-api";
GRANT INSERT ON changes TO "space-api";
GRANT SELECT, INSERT, UPDATE (status, resource_id) ON audit_log TO "space-api";
GRANT SELECT, INSERT, DELETE, UPDATE (name) ON checkpoints TO "space-api";
GRANT SELECT, UPDATE (created_at, is_cordoned, draining_since, drain_problem) ON nodes TO "space-api";
GRANT SELECT (id, state, bytes, check_at), UPDATE (check_at) ON parcels TO "space-api";
GRANT UPDATE (check_at) ON backups TO "space-api";
GRANT SELECT (epoch, primary_node, standby_node, database_hosts, store, backups, backed_up_at, backup_key,
        backup_problem, scrub_problem),
    UPDATE (store, store_secret, sealed_store_secret, backups, backup_passphrase, sealed_backup_passphrase)
    ON rack TO "space-api";
GRANT SELECT, INSERT,
    UPDATE (auto_lifecycle, accessed_at, commanded_at, idle_check_at, updated_at, busy_until, lifetime, ends_at)
    ON sandboxes TO "space-api";
GRANT SELECT (id, kind, sandbox_id, node_id, ready, template_digest, vcpu, memory_mib, stored_at, created_at)
    ON snapshots TO "space-api";
GRANT SELECT, DELETE, UPDATE (pool) ON spares TO "space-api";
GRANT SELECT, INSERT, DELETE, UPDATE (sealed, clear) ON tokens TO "space-api";
GRANT INSERT, DELETE,
    SELECT (id, organization_id, url, sealed_url, event_types, position, failures, next_attempt_at, last_error,
        last_delivered_at, created_at)
    ON webhooks TO "space-api";
GRANT EXECUTE ON FUNCTION choose_node, fence_node, finish_warm_create, lock_quota, remove_node, settle_changes,
    settle_for_wake TO "space-api";
GRANT SELECT ON aws_secrets, timeline TO "space-api";
GRANT EXECUTE ON FUNCTION claim_running_commands, close_activity_writer, open_activity_writer, prune_activity,
    store_activity TO "space-api";
GRANT EXECUTE ON FUNCTION count_unfrozen, kept_backups, wind_down_organization TO "space-api";

-- space-worker sees no API key and no credential. It deletes expired records without reading them.

GRANT SELECT, INSERT, UPDATE, DELETE ON holdings, node_templates, nodes, operations, parcels, sandboxes,
    sessions, snapshots, spares, templates TO "space-worker";
GRANT SELECT, INSERT ON operation_events, sandbox_transitions TO "space-worker";
GRANT SELECT, DELETE ON blobs, build_cache, builds TO "space-worker";
GRANT SELECT (created_at), DELETE ON audit_log, events, idempotency_keys TO "space-worker";
GRANT SELECT ON node_status, node_use, old_snapshots, promised_disks, releases, resident_sandboxes,
    sandbox_usage, template_tags, unstored_snapshots, unused_captures, unused_holdings, volume_status,
    warm_pool_releases TO "space-worker";
GRANT INSERT ON changes TO "space-worker";
GRANT SELECT, INSERT, DELETE ON checkpoints TO "space-worker";
GRANT SELECT, INSERT, UPDATE ON pool_status TO "space-worker";
GRANT SELECT (epoch, store, store_secret, sealed_store_secret, backups, scrub_problem), UPDATE (scrub_problem)
    ON rack TO "space-worker";
GRANT SELECT, DELETE, UPDATE (check_at) ON backups TO "space-worker";
GRANT SELECT (id, suspended_at) ON organizations TO "space-worker";
GRANT EXECUTE ON FUNCTION evict_imports, report_uptime, wind_down_organization TO "space-worker";
GRANT SELECT, DELETE, UPDATE (node_id, arrives_from) ON volumes TO "space-worker";
GRANT SELECT, UPDATE (problem) ON warm_pools TO "space-worker";
GRANT SELECT (id) ON webhooks TO "space-worker";
GRANT SELECT (sandbox_id, kind) ON activity TO "space-worker";
GRANT EXECUTE ON FUNCTION choose_node, lock_quota, prune_keys, settle_changes, settle_for_wake, start_over
    TO "space-worker";
GRANT SELECT ON due_charges, due_records, record_sizes TO "space-worker";
GRANT UPDATE (size_bytes) ON blobs TO "space-worker";
GRANT EXECUTE ON FUNCTION fold_tallies, plan_measurement, possible_crowders, prune_credential_uses, record_measurement,
    review_records TO "space-worker";

-- space-builder is a client of its own sandboxes, as space-api is of all. It sees no key and no credential.

GRANT SELECT, INSERT, UPDATE, DELETE ON build_cache, build_logs, template_tags TO "space-builder";
GRANT SELECT, UPDATE ON blobs, builds TO "space-builder";
GRANT SELECT, INSERT ON operation_events, sandbox_transitions TO "space-builder";
GRANT SELECT ON node_templates, pool_status, promised_disks, releases, resident_sandboxes, sandbox_usage,
    trusted_cas TO "space-builder";
GRANT INSERT ON changes TO "space-builder";
GRANT SELECT, UPDATE (created_at) ON nodes TO "space-builder";
GRANT SELECT, INSERT, UPDATE ON operations TO "space-builder";
GRANT SELECT, INSERT, UPDATE (accessed_at, commanded_at, busy_until) ON sandboxes TO "space-builder";
GRANT SELECT (id, state) ON sessions TO "space-builder";
GRANT SELECT (id, node_id, size_mib, deleted_at, arrives_from) ON volumes TO "space-builder";
GRANT EXECUTE ON FUNCTION choose_node, lock_quota, only_holder, settle_for_wake TO "space-builder";

-- space-egress reads policies and credentials, and writes what the gateways report. It reads a sandbox's
-- manifest for the template's default policy.

GRANT SELECT, INSERT, UPDATE, DELETE ON credential_uses, network_counters, network_log TO "space-egress";
GRANT SELECT ON egress_profiles, egress_settings, key_bounds TO "space-egress";
GRANT SELECT, UPDATE (limited_uses) ON credentials TO "space-egress";
GRANT SELECT, UPDATE (sealed_value, fetched_at, problem) ON aws_secrets TO "space-egress";
GRANT EXECUTE ON FUNCTION claim_aws_secrets TO "space-egress";
GRANT SELECT (id, organization_id, generation, api, network_policy, manifest, owner_keys) ON sandboxes
    TO "space-egress";

-- space-webhooks delivers events, under the operator's egress settings.

GRANT SELECT ON egress_profiles, egress_settings, events, ledgers TO "space-webhooks";
GRANT SELECT, UPDATE (position, failures, next_attempt_at, last_error, last_delivered_at) ON webhooks
    TO "space-webhooks";
GRANT EXECUTE ON FUNCTION settle_changes TO "space-webhooks";

-- space-link finds the rack's database and its nodes.

GRANT SELECT ON rack_directory TO "space-link";

-- Whoever judges a destination must know the cluster's networks.
GRANT SELECT (cluster) ON rack TO "space-api", "space-builder", "space-egress", "space-webhooks";
