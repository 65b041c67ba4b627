/* handlers.h: a function for each route of this folder. Each replies and returns 0, or returns an error. */
#pragma once

#include "api/native/call.h"

typedef struct FrameWriter FrameWriter;

/* sessions.c */
json_t *session_id_to_json(const Session *session);
json_t *command_to_json(const Session *session);
/* Turns a CreateCommand into what the agent starts. */
int command_request_parse(Call *call, const json_t *command, json_t **ret);
int handle_create_command(Call *call);
int handle_create_terminal(Call *call);
int handle_create_target_session(Call *call);
int handle_create_session(Call *call);
int handle_list_sessions(Call *call);
int handle_get_session(Call *call);
int handle_renew_session(Call *call);
int handle_revoke_session(Call *call);
int handle_rotate_sandbox_tokens(Call *call);

/* command_events.c. The stream opens with first_event, if there is one. */
int stream_session(Call *call, const Session *session, const json_t *first_event);
int stream_to_writer(FrameWriter *writer, const Session *session, int64_t position,
                     const json_t *first_event);
void send_attached(FrameWriter *writer, const Session *session, const Sandbox *sandbox);
int handle_session_events(Call *call);

/* attach.c */
int admit_to_session(Call *call, const char *token);
int handle_session_attach(Call *call);

/* recovery.c. recovery_serve() answers the one request of an authenticated socket, unless it fails. */
#define RECOVERY_SUBPROTOCOL "space.process-recovery.v1"
int handle_get_process_execution(Call *call);
int handle_create_recovery_command(Call *call);
int recovery_serve(FrameWriter *writer, const json_t *request, int64_t position);

/* watch.c */
int stream_watch(FrameWriter *writer, const Session *session, int64_t position);

/* files.c. run_once() replies with the work's answer, or with that of an earlier request with the same key.
 */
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
int handle_list_ports(Call *call);
int handle_change_port(Call *call);
int handle_session_proxy(Call *call);

/* processes.c */
int handle_list_processes(Call *call);
int handle_get_process(Call *call);
int handle_signal_process(Call *call);
