/* commands.h: what spacectl can be told to do.
 * Each returns an exit status, or a negative errno once it has said what went wrong. */
#pragma once

#include "spacectl/cli/options.h"
#include "spacectl/client/api.h"

#define DEFAULT_TEMPLATE "seed"

extern const Collection sandboxes, organizations;

int command_create(Api *api, const Options *options);
int command_fork(Api *api, const Options *options);
int command_list(Api *api, const Options *options);
int command_exec(Api *api, const Options *options);
int command_run(Api *api, const Options *options);
/* Posts an action to the sandbox that the first argument names, and waits for it. With --json it prints the
 * operation. */
int act_on_sandbox(Api *api, const Options *options, const char *action, const json_t *body,
                   json_t **ret_operation);
/* The command's name is the API's action. */
int command_action(Api *api, const Options *options);
int command_remove(Api *api, const Options *options);
int command_rotate(Api *api, const Options *options);
int command_grow(Api *api, const Options *options);

int command_shell(Api *api, const Options *options);
int command_ssh(Api *api, const Options *options);
int command_ssh_config(Api *api, const Options *options);
int command_ssh_proxy(Api *api, const Options *options);
int command_copy(Api *api, const Options *options);
int command_port_forward(Api *api, const Options *options);
int command_port_open(Api *api, const Options *options);
int command_port_link(Api *api, const Options *options);
int command_port_close(Api *api, const Options *options);
int command_port_list(Api *api, const Options *options);

int command_template_list(Api *api, const Options *options);
int command_template_build(Api *api, const Options *options);
int command_template_logs(Api *api, const Options *options);
int command_template_tag(Api *api, const Options *options);
int command_template_remove(Api *api, const Options *options);
int command_upload_list(Api *api, const Options *options);
int command_upload_remove(Api *api, const Options *options);

int command_volume_create(Api *api, const Options *options);
int command_volume_list(Api *api, const Options *options);
int command_volume_grow(Api *api, const Options *options);
int command_volume_rotate(Api *api, const Options *options);
int command_volume_remove(Api *api, const Options *options);

int command_key_create(Api *api, const Options *options);
int command_key_mint(Api *api, const Options *options);
int command_key_set(Api *api, const Options *options);
int command_key_list(Api *api, const Options *options);
int command_key_remove(Api *api, const Options *options);
int command_user_create(Api *api, const Options *options);
int command_user_list(Api *api, const Options *options);
int command_user_set(Api *api, const Options *options);
int command_user_remove(Api *api, const Options *options);
int command_audit(Api *api, const Options *options);

int command_status(Api *api, const Options *options);
int command_bench(Api *api, const Options *options);

/* sandbox/checkpoint.c */
int command_checkpoint_create(Api *api, const Options *options);
int command_checkpoint_every(Api *api, const Options *options);
int command_checkpoint_list(Api *api, const Options *options);
int command_checkpoint_remove(Api *api, const Options *options);
int command_rollback(Api *api, const Options *options);

/* sandbox/warm_pool.c */
int command_pool_list(Api *api, const Options *options);
int command_pool_set(Api *api, const Options *options);
int command_pool_remove(Api *api, const Options *options);

/* network/explain.c */
int command_net_show(Api *api, const Options *options);
int command_net_check(Api *api, const Options *options);
int command_net_suggest(Api *api, const Options *options);

/* network/policy.c */
int command_net_set(Api *api, const Options *options);
int command_net_log(Api *api, const Options *options);
int command_net_settings(Api *api, const Options *options);
int command_profile_list(Api *api, const Options *options);
int command_profile_set(Api *api, const Options *options);
int command_profile_remove(Api *api, const Options *options);

/* network/secret.c */
int command_secret_create(Api *api, const Options *options);
int command_secret_rotate(Api *api, const Options *options);
int command_secret_limit(Api *api, const Options *options);
int command_secret_hosts(Api *api, const Options *options);
int command_secret_list(Api *api, const Options *options);
int command_secret_remove(Api *api, const Options *options);

/* node/node.c */
int command_node_status(Api *api, const Options *options);
int command_node_certificate(Api *api, const Options *options);
int command_node_recovery_key(Api *api, const Options *options);
int command_node_disks(Api *api, const Options *options);
int command_node_scrub(Api *api, const Options *options);

/* node/settings.c */
int command_node_settings(Api *api, const Options *options);
int command_node_set(Api *api, const Options *options);
int command_node_confirm(Api *api, const Options *options);
int command_node_check(Api *api, const Options *options);
int command_node_trust(Api *api, const Options *options);
int command_node_claim(Api *api, const Options *options);

/* node/jobs.c */
int command_node_change_pool(Api *api, const Options *options);
int command_node_selftest(Api *api, const Options *options);
int command_node_upgrade(Api *api, const Options *options);
int command_node_restart(Api *api, const Options *options);
int command_node_power_off(Api *api, const Options *options);
int command_node_factory_reset(Api *api, const Options *options);

/* node/apply.c */
int command_apply(Api *api, const Options *options);

/* node/backup.c */
int command_node_backup(Api *api, const Options *options);
int command_node_restore(Api *api, const Options *options);

/* sandbox/activity.c */
int command_activity(Api *api, const Options *options);

/* sandbox/inspect.c */
int command_show(Api *api, const Options *options);
int command_stats(Api *api, const Options *options);
int command_history(Api *api, const Options *options);
int command_process_list(Api *api, const Options *options);
int command_process_kill(Api *api, const Options *options);
int command_file_list(Api *api, const Options *options);
int command_resize(Api *api, const Options *options);
int command_timeout(Api *api, const Options *options);

/* account/account.c */
int command_login(Api *api, const Options *options);
int command_logout(Api *api, const Options *options);
int command_whoami(Api *api, const Options *options);
int command_passwd(Api *api, const Options *options);

/* account/organizations.c */
int command_org_create(Api *api, const Options *options);
int command_org_list(Api *api, const Options *options);
int command_org_rename(Api *api, const Options *options);
int command_org_secret_arns(Api *api, const Options *options);
int command_org_act(Api *api, const Options *options);
int command_org_remove(Api *api, const Options *options);
int command_org_list_sandboxes(Api *api, const Options *options);
int command_org_end_sandboxes(Api *api, const Options *options);

/* account/events.c */
int command_events(Api *api, const Options *options);
int command_webhook_create(Api *api, const Options *options);
int command_webhook_list(Api *api, const Options *options);
int command_webhook_remove(Api *api, const Options *options);

/* account/limits.c */
int command_limits(Api *api, const Options *options);
int command_usage(Api *api, const Options *options);

/* tools/doctor.c, tools/raw.c and tools/support.c */
int command_doctor(Api *api, const Options *options);
int command_api(Api *api, const Options *options);
int command_node_support_bundle(Api *api, const Options *options);

/* node/jobs.c and node/backup.c. A job is followed to its end unless --no-wait is given, and the node is then
 * described. */
int run_job(Api *api, const Options *options, const char *path, const json_t *body, json_t **ret_node);
#define PASSPHRASE_MAX 256
int get_passphrase(bool twice, char out[PASSPHRASE_MAX + 1]);

/* node/rack.c */
int command_rack_init(Api *api, const Options *options);
int command_rack_status(Api *api, const Options *options);
int command_rack_token(Api *api, const Options *options);
int command_rack_store(Api *api, const Options *options);
int command_rack_scrub(Api *api, const Options *options);
int command_rack_backups(Api *api, const Options *options);
int command_rack_ca(Api *api, const Options *options);
int command_node_join(Api *api, const Options *options);
int command_node_standby(Api *api, const Options *options);
int command_node_promote(Api *api, const Options *options);

/* Adds the file that --ca names to the body, if there is one. */
int add_ca(json_t *body, const Options *options);
/* If the database is the operator's own, the job runs on the node that has answered. */
int run_on_database_node(Api *api, const Options *options, const char *path, const json_t *body);

/* node/rack_database.c */
int command_rack_database(Api *api, const Options *options);

/* node/rack_nodes.c */
int node_resolve(Api *api, const char *name, Id *ret);
void print_rack_nodes(const json_t *nodes);
int command_node_act(Api *api, const Options *options);
int command_rack_upgrade(Api *api, const Options *options);
