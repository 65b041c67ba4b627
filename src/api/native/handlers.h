/* handlers.h: a function for each route. Each replies and returns 0, or returns an error. */
#pragma once

#include "api/native/call.h"

/* sandboxes.c */
int handle_create_sandbox(Call *call);
int handle_list_sandboxes(Call *call);
int handle_get_sandbox(Call *call);
int handle_update_sandbox(Call *call);
int handle_delete_sandbox(Call *call);
int handle_sandbox_action(Call *call);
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

/* operations.c */
int reply_with_handle(Call *call, const Uuid *operation);
int handle_get_operation(Call *call);
int handle_operation_events(Call *call);
int handle_lifecycle_events(Call *call);

/* sessions.c */
int handle_create_command(Call *call);
int handle_create_session(Call *call);
int handle_list_sessions(Call *call);
int handle_get_session(Call *call);
int handle_renew_session(Call *call);
int handle_revoke_session(Call *call);

/* events.c. The stream opens with first_event, if there is one. */
int stream_session(Call *call, const json_t *session, const json_t *first_event);
int handle_session_events(Call *call);

/* processes.c */
int handle_list_processes(Call *call);
int handle_get_process(Call *call);
int handle_signal_process(Call *call);

/* node.c */
int handle_get_status(Call *call);
int handle_list_templates(Call *call);
int handle_get_template(Call *call);

/* admin.c */
int handle_create_organization(Call *call);
int handle_list_organizations(Call *call);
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
