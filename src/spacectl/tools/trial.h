/* trial.h: one timed use of the API. Nothing is retried. The clock stops at the first byte of a command's
 * output, or for a suspend or a checkpoint when that is acknowledged.
 *
 * A sample has milliseconds: "total", and each stage of the Server-Timing headers. "client" is the rest: the
 * way to the node and back, and the time from a command's start to its output. */
#pragma once

#include "spacectl/client/api.h"

#define TRIAL_SANDBOXES "/v1/sandboxes"

/* Makes the connection that the trials share, and gives the node's status. */
int trials_begin(Api *api, json_t **ret_status);

/* trial_start() runs no command. With ret_id, trial_create() keeps the sandbox. */
int trial_start(Api *api, const json_t *spec, json_t *sample, Id *ret_id);
int trial_create(Api *api, const json_t *spec, json_t *sample, Id *ret_id);
int trial_command(Api *api, const Id *sandbox, json_t *sample);

/* The action is suspend, wake or checkpoint. */
int trial_action(Api *api, const Id *sandbox, const char *action, json_t *sample);

/* Until each of the children has answered. */
int trial_fork(Api *api, const Id *sandbox, int64_t count, json_t *sample);

int trial_discard(Api *api, const char *sandbox);
