/* status.h: whether the nodes can run sandboxes, and how much room they have. */
#pragma once

#include "lib/service/service.h"

/* The rows of the view node_status: one for a node that stands alone, and one for each node of a rack. */
int node_status_list(Caller *caller, json_t **rows);

/* These take such a row. */
bool node_is_ready(const json_t *status);
bool node_has_hardware_isolation(const json_t *status);

/* Fails unless a sandbox that is created through this node can be started, here or elsewhere in the rack. The
 * fault is fit for a caller without a key. */
int node_check_readiness(Caller *caller);
