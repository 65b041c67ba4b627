/* placement.h: which node gets a new sandbox or volume. It takes no lock: admission does. */
#pragma once

#include "lib/service/service.h"

/* Inside a transaction, for a spec that has its manifest. Beside its fields, the spec may have node_id: an
 * operator's choice, or a fork's parent's node. A stock template's manifest is replaced by the one that the
 * node ships. */
int place_sandbox(Caller *caller, json_t *spec, const json_t *mounts, Uuid *ret);

/* The node may be NULL, or be wanted for a sandbox that is to mount the volume. */
int place_volume(Caller *caller, const char *node, int64_t size_mib, Uuid *ret);
