/* handlers.h: a function for each route of this folder. Each replies and returns 0, or returns an error. */
#pragma once

#include "api/e2b/call.h"

#define E2B_DEFAULT_TIMEOUT_SECONDS 300

/* sandboxes.c */
int e2b_load_sandbox(Call *call, Sandbox *sandbox);
int e2b_create_sandbox(Call *call);
int e2b_connect_sandbox(Call *call);
int e2b_kill_sandbox(Call *call);
int e2b_pause_sandbox(Call *call);
int e2b_set_timeout(Call *call);
int e2b_refresh_sandbox(Call *call);
int e2b_set_retention(Call *call);
int e2b_set_network(Call *call);

/* listing.c */
/* The access token is NULL, unless the caller has been issued it just now. */
int e2b_render_connection(Call *call, const Sandbox *sandbox, json_t *token, json_t **ret);
int e2b_get_sandbox(Call *call);
int e2b_list_sandboxes(Call *call);
int e2b_list_running_sandboxes(Call *call);
int e2b_get_metrics(Call *call);

/* snapshots.c */
int e2b_create_snapshot(Call *call);
int e2b_list_snapshots(Call *call);
int e2b_fork_sandbox(Call *call);

/* volumes.c */
int e2b_create_volume(Call *call);
int e2b_list_volumes(Call *call);
int e2b_get_volume(Call *call);
int e2b_delete_volume(Call *call);
int e2b_authenticate_volume(Call *call);
int e2b_stat_in_volume(Call *call);
int e2b_remove_in_volume(Call *call);
int e2b_list_in_volume(Call *call);
int e2b_make_directory_in_volume(Call *call);
int e2b_read_in_volume(Call *call);
int e2b_write_in_volume(Call *call);
