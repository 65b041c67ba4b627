/* handlers.h: a function for each route of this folder. Each replies and returns 0, or returns an error. */
#pragma once

#include "api/e2b/call.h"

/* envd.c */
int e2b_get_health(Call *call);
int e2b_get_environment(Call *call);

/* transfer.c */
int e2b_check_path(Call *call, const char *path);
int e2b_download(Call *call);
int e2b_upload(Call *call);

/* processes.c */
int e2b_start_process(Call *call);
int e2b_connect_process(Call *call);
int e2b_list_processes(Call *call);
int e2b_signal_process(Call *call);
int e2b_resize_terminal(Call *call);
int e2b_close_input(Call *call);
int e2b_send_input(Call *call);
int e2b_stream_input(Call *call);

/* filesystem.c */
json_t *e2b_render_metadata(const json_t *entry);
int e2b_stat(Call *call);
int e2b_make_directory(Call *call);
int e2b_move(Call *call);
int e2b_remove(Call *call);
int e2b_list_directory(Call *call);
int e2b_watch_directory(Call *call);
int e2b_create_watcher(Call *call);
int e2b_get_watcher_events(Call *call);
int e2b_remove_watcher(Call *call);
