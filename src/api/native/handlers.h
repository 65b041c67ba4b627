/* handlers.h: a function for each route. Each replies and returns 0, or returns an error. */
#pragma once

#include "api/native/call.h"

typedef struct Outlet Outlet;

/* create.c */
int handle_create_sandbox(Call *call);
int handle_create_sandboxes(Call *call);
int handle_fork_sandbox(Call *call);
int handle_delete_sandboxes(Call *call);

/* checkpoints.c */
#define CHECKPOINT_PREFIX "snap_"
json_t *render_checkpoint_policy(const json_t *policy);
int handle_create_checkpoint(Call *call);
int handle_list_checkpoints(Call *call);
int handle_get_checkpoint(Call *call);
int handle_delete_checkpoint(Call *call);
int handle_rollback(Call *call);
int handle_enable_checkpoints(Call *call);
int handle_disable_checkpoints(Call *call);

/* warm_pools.c */
int handle_list_warm_pools(Call *call);
int handle_put_warm_pool(Call *call);
int handle_put_space_warm_pool(Call *call);
int handle_delete_warm_pool(Call *call);

/* sandboxes.c */
int handle_list_sandboxes(Call *call);
int handle_get_sandbox(Call *call);
int handle_update_sandbox(Call *call);
int handle_delete_sandbox(Call *call);
int handle_sandbox_action(Call *call);
int handle_grow_disk(Call *call);
int handle_set_timeout(Call *call);
int handle_get_network_policy(Call *call);
int handle_list_transitions(Call *call);

/* credentials.c */
int handle_create_credential(Call *call);
int handle_list_credentials(Call *call);
int handle_get_credential(Call *call);
int handle_update_credential(Call *call);
int handle_delete_credential(Call *call);

/* egress.c */
int handle_get_egress_settings(Call *call);
int handle_put_egress_settings(Call *call);
int handle_list_profiles(Call *call);
int handle_put_profile(Call *call);
int handle_delete_profile(Call *call);
int handle_list_network_log(Call *call);

/* stats.c */
int handle_get_stats(Call *call);
int handle_stream_stats(Call *call);

/* operations.c. A handle has the operation if that ends by the deadline, which "Prefer: wait=" may set. */
usec_t handle_deadline(const Call *call);
int await_handle(Call *call, const Uuid *operation, usec_t deadline, json_t **ret);
int await_handles(Call *call, const Uuid *group, usec_t deadline, json_t **ret);
int reply_with_handle(Call *call, const Uuid *operation);
int reply_with_operation(Call *call, const Uuid *operation);
int handle_get_operation(Call *call);
int handle_operation_events(Call *call);
int handle_lifecycle_events(Call *call);

/* sessions.c */
json_t *session_id_to_json(const json_t *session);
int handle_create_command(Call *call);
int handle_create_terminal(Call *call);
int handle_create_target_session(Call *call);
int handle_create_session(Call *call);
int handle_list_sessions(Call *call);
int handle_get_session(Call *call);
int handle_renew_session(Call *call);
int handle_revoke_session(Call *call);
int handle_rotate_sandbox_tokens(Call *call);

/* events.c. The stream opens with first_event, if there is one. */
int stream_session(Call *call, const json_t *session, const json_t *first_event);
int stream_to_outlet(Outlet *outlet, const json_t *session, int64_t position, const json_t *first_event);
void send_attached(Outlet *outlet, const json_t *session, const json_t *sandbox);
int handle_session_events(Call *call);

/* attach.c */
int admit_to_session(Call *call, const char *token);
int handle_session_attach(Call *call);

/* watch.c */
int stream_watch(Outlet *outlet, const json_t *session, int64_t position);

/* files.c. A path may be NULL. */
int check_path(Call *call, const char *name, const char *path);
int run_once(Call *call, int (*work)(Call *call, json_t **ret_answer));
int handle_stat_file(Call *call);
int handle_list_files(Call *call);
int handle_read_file(Call *call);
int handle_write_file(Call *call);
int handle_write_files(Call *call);
int handle_change_names(Call *call);
int handle_upload(Call *call);
int handle_download(Call *call);

/* changes.c */
int handle_enable_changes(Call *call);
int handle_disable_changes(Call *call);
int handle_list_changes(Call *call);

/* ports.c */
int check_port(Call *call, int64_t port);
int handle_list_ports(Call *call);
int handle_change_port(Call *call);
int handle_session_proxy(Call *call);

/* processes.c */
int handle_list_processes(Call *call);
int handle_get_process(Call *call);
int handle_signal_process(Call *call);

/* node.c */
int handle_get_status(Call *call);
int handle_get_health(Call *call);
int handle_get_readiness(Call *call);

/* templates.c */
int handle_list_templates(Call *call);
int handle_get_template(Call *call);
int handle_store_template(Call *call);
int handle_delete_template(Call *call);
int handle_list_releases(Call *call);
int handle_tag_release(Call *call);

/* builds.c */
int handle_get_build(Call *call);
int handle_start_build(Call *call);
int handle_list_builds(Call *call);
int handle_delete_build(Call *call);
int handle_get_build_log(Call *call);
int handle_upload_blob(Call *call);

/* volumes.c */
json_t *render_volume_mounts(const json_t *sandbox);
int take_volume_mounts(const json_t *given, json_t **ret, Fault *fault);
int handle_create_volume(Call *call);
int handle_list_volumes(Call *call);
int handle_get_volume(Call *call);
int handle_grow_volume(Call *call);
int handle_rotate_volume_token(Call *call);
int handle_delete_volume(Call *call);

/* admin.c */
int handle_create_organization(Call *call);
int handle_list_organizations(Call *call);
/* The one that the body names, or else the caller's. */
int take_organization(Call *call, Uuid *ret);
int handle_create_key(Call *call);
int handle_list_keys(Call *call);
int handle_delete_key(Call *call);

/* appliance.c */
int handle_appliance_call(Call *call);
int handle_upgrade(Call *call);
int handle_upload_bundle(Call *call);
int handle_back_up(Call *call);
int handle_restore(Call *call);
int handle_get_ca(Call *call);

/* openapi.c */
int handle_get_openapi(Call *call);

/* users.c */
int handle_create_user(Call *call);
int handle_list_users(Call *call);
int handle_update_user(Call *call);
int handle_delete_user(Call *call);
int handle_change_password(Call *call);
int handle_sign_in(Call *call);
int handle_sign_out(Call *call);
int handle_get_auth_config(Call *call);
int handle_who_am_i(Call *call);

/* limits.c */
int handle_get_limits(Call *call);
int handle_put_limits(Call *call);

/* feed.c */
int last_event(Caller *caller, int64_t *ret);
int handle_list_events(Call *call);

/* webhooks.c */
int handle_create_webhook(Call *call);
int handle_list_webhooks(Call *call);
int handle_delete_webhook(Call *call);

/* audit.c, metrics.c and usage.c */
int handle_list_audit_log(Call *call);
int handle_get_metrics(Call *call);
int handle_list_usage(Call *call);

/* rack.c */
int rack_require(Call *call);
int handle_get_rack(Call *call);
int handle_put_store(Call *call);
int handle_put_backups(Call *call);
int handle_delete_backups(Call *call);
int handle_database_job(Call *call);
int handle_admit_node(Call *call);
int handle_promote(Call *call);

/* rack_nodes.c */
int rack_list_nodes(Call *call, const char *only, json_t **rows);
int handle_cordon(Call *call);
int handle_drain(Call *call);
int handle_fence(Call *call);
int handle_remove_node(Call *call);
