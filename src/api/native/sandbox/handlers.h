/* handlers.h: a function for each route of this folder. Each replies and returns 0, or returns an error. */
#pragma once

#include "api/native/call.h"
#include "lib/model/sandbox.h"

/* create.c */
int handle_create_sandbox(Call *call);
int handle_create_sandboxes(Call *call);
int handle_fork_sandbox(Call *call);
int handle_delete_sandboxes(Call *call);

/* checkpoints.c */
json_t *render_checkpoint_policy(const json_t *policy);
int handle_create_checkpoint(Call *call);
int handle_list_checkpoints(Call *call);
int handle_get_checkpoint(Call *call);
int handle_delete_checkpoint(Call *call);
int handle_rollback(Call *call);
int handle_enable_checkpoints(Call *call);
int handle_disable_checkpoints(Call *call);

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

/* stats.c */
int handle_get_stats(Call *call);
int handle_stream_stats(Call *call);

/* operations.c. A handle has the operation if that ends by the deadline, which "Prefer: wait=" may set. */
usec_t handle_deadline(const Call *call);
int await_handle(Call *call, const Uuid *id, usec_t deadline, json_t **ret);
int await_handles(Call *call, const Uuid *group, usec_t deadline, json_t **ret);
json_t *render_handle(const Operation *operation);
int reply_with_handle(Call *call, const Uuid *operation);
int reply_with_operation(Call *call, const Uuid *id);
int handle_get_operation(Call *call);
int handle_operation_events(Call *call);
int handle_lifecycle_events(Call *call);

/* volumes.c */
json_t *render_volume_mounts(const Sandbox *sandbox);
/* Adds to the array what lib/service/volume/mounts.h takes. */
int take_volume_mounts(const json_t *given, json_t *wanted, Fault *fault);
int handle_create_volume(Call *call);
int handle_list_volumes(Call *call);
int handle_get_volume(Call *call);
int handle_grow_volume(Call *call);
int handle_rotate_volume_token(Call *call);
int handle_delete_volume(Call *call);
