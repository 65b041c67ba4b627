/* handlers.h: a function for each route. Each replies and returns 0, or returns an error. */
#pragma once

#include "api/e2b/call.h"

#define E2B_DEFAULT_TIMEOUT_SECONDS 300
#define E2B_DEFAULT_TAG "default"

/* Of "[team/]name[:tag]". */
typedef struct E2bName {
        char name[300], tag[140];
        bool has_tag;
} E2bName;

/* sandboxes.c */
int e2b_load_sandbox(E2bCall *call, json_t **row);
int e2b_create_sandbox(E2bCall *call);
int e2b_connect_sandbox(E2bCall *call);
int e2b_kill_sandbox(E2bCall *call);
int e2b_pause_sandbox(E2bCall *call);
int e2b_set_timeout(E2bCall *call);
int e2b_refresh_sandbox(E2bCall *call);
int e2b_set_retention(E2bCall *call);
int e2b_set_network(E2bCall *call);

/* listing.c */
int e2b_render_connection(E2bCall *call, const json_t *row, json_t **ret);
int e2b_get_sandbox(E2bCall *call);
int e2b_list_sandboxes(E2bCall *call);
int e2b_list_running_sandboxes(E2bCall *call);
int e2b_get_metrics(E2bCall *call);

/* snapshots.c */
int e2b_create_snapshot(E2bCall *call);
int e2b_list_snapshots(E2bCall *call);
int e2b_fork_sandbox(E2bCall *call);

/* builds.c */
int e2b_create_build(E2bCall *call);
int e2b_offer_upload(E2bCall *call);
int e2b_authenticate_upload(E2bCall *call);
int e2b_receive_upload(E2bCall *call);
int e2b_start_build(E2bCall *call);
int e2b_get_build_status(E2bCall *call);
int e2b_list_builds(E2bCall *call);

/* templates.c */
E2bName e2b_split_name(const char *text);
json_t *e2b_render_sizes(const json_t *sizes);
int e2b_list_templates(E2bCall *call);
int e2b_get_template(E2bCall *call);
int e2b_find_alias(E2bCall *call);
int e2b_delete_template(E2bCall *call);
int e2b_assign_tags(E2bCall *call);
int e2b_remove_tags(E2bCall *call);
int e2b_list_tags(E2bCall *call);

/* secrets.c */
int e2b_get_secret(E2bCall *call);
int e2b_list_secrets(E2bCall *call);
int e2b_create_secret(E2bCall *call);
int e2b_update_secret(E2bCall *call);
int e2b_delete_secret(E2bCall *call);
int e2b_load_secrets(E2bCall *call, const json_t *options, json_t **ret);

/* volumes.c */
int e2b_create_volume(E2bCall *call);
int e2b_list_volumes(E2bCall *call);
int e2b_get_volume(E2bCall *call);
int e2b_delete_volume(E2bCall *call);
int e2b_authenticate_volume(E2bCall *call);
int e2b_stat_in_volume(E2bCall *call);
int e2b_remove_in_volume(E2bCall *call);
int e2b_list_in_volume(E2bCall *call);
int e2b_make_directory_in_volume(E2bCall *call);
int e2b_read_in_volume(E2bCall *call);
int e2b_write_in_volume(E2bCall *call);

/* envd.c */
int e2b_get_health(E2bCall *call);
int e2b_get_environment(E2bCall *call);

/* transfer.c */
int e2b_check_path(E2bCall *call, const char *path);
int e2b_download(E2bCall *call);
int e2b_upload(E2bCall *call);

/* processes.c */
int e2b_start_process(E2bCall *call);
int e2b_connect_process(E2bCall *call);
int e2b_list_processes(E2bCall *call);
int e2b_signal_process(E2bCall *call);
int e2b_resize_terminal(E2bCall *call);
int e2b_close_input(E2bCall *call);
int e2b_send_input(E2bCall *call);
int e2b_stream_input(E2bCall *call);

/* filesystem.c */
json_t *e2b_render_metadata(const json_t *entry);
int e2b_stat(E2bCall *call);
int e2b_make_directory(E2bCall *call);
int e2b_move(E2bCall *call);
int e2b_remove(E2bCall *call);
int e2b_list_directory(E2bCall *call);
int e2b_watch_directory(E2bCall *call);
int e2b_create_watcher(E2bCall *call);
int e2b_get_watcher_events(E2bCall *call);
int e2b_remove_watcher(E2bCall *call);
