/* placement.h: which node gets a new sandbox or volume. Placement takes no lock, so its choice is only a
 * good guess until admission has confirmed it. */
#pragma once

#include "lib/service/sandbox/spec.h"

/* Inside a transaction, for a spec whose origin is resolved. Nodes in mid-upgrade ship different versions of
 * a stock template, so such a manifest is replaced by the chosen node's. */
int place_sandbox(Caller *caller, SandboxSpec *spec, const json_t *mounts, Uuid *ret);

/* The node may be NULL, or be wanted for a sandbox that is to mount the volume. */
int place_volume(Caller *caller, const char *node, int64_t size_mib, Uuid *ret);
