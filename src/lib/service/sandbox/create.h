/* create.h: new sandboxes: one, a batch, or the children of a fork. A request is admitted whole or not at
 * all. */
#pragma once

#include "lib/service/service.h"

/* spec has env, metadata, resources and auto_lifecycle, and one origin: template, snapshot_id (a checkpoint's
 * UUID), or a manifest with template and template_digest. It may have name, network_policy, volumes, api,
 * lifetime, e2b_network, inherits_lifecycle and use_warm_pool. */
int sandbox_create(Caller *caller, const json_t *spec, Uuid *ret_operation);

int sandboxes_create(Caller *caller, const json_t *specs, Uuid *ret_group);

/* Each child is as its parent but for the changes, which are fields of a spec; env and metadata add to the
 * parent's. The operation ends once the parent is saved, and its ID is the group of the children's creates.
 */
int sandbox_fork(Caller *caller, const Uuid *parent, int64_t count, const json_t *changes,
                 Uuid *ret_operation);

/* Both return when the create has ended, and fail with it. One that fails leaves no sandbox. */
int sandbox_await_create(Caller *caller, const Uuid *operation, Uuid *ret_sandbox);
int sandbox_create_and_wait(Caller *caller, const json_t *spec, Uuid *ret_sandbox);
