/* trial.h: protects saved memory while a new release is on trial (see upgrade/upgrade.h).
 *
 * A release brings another host kernel and another QEMU, which may not run the memory that the older release
 * saved. The health check finds that out on a copy. Until it has, no sandbox is woken and no base snapshot is
 * collected, so a rollback finds all memory as the older release left it. */
#pragma once

#include "lib/base/file.h"
#include "lib/base/paths.h"
#include "worker/worker.h"

static inline bool release_is_on_trial(void) {
        return file_exists(ON_TRIAL_FLAG);
}

/* Waits a while for the trial to end, and fails if it has not. */
int trial_await_end(Fault *fault);

/* The handler of CheckSavedMemory. It wakes a copy of a snapshot that was saved before the time in
 * "saved_before". The reply has the ID of the one that woke in "snapshot", or else the reason why none did in
 * "problem", or neither if the node has no such snapshot. */
int method_check_saved_memory(void *userdata, const json_t *parameters, IpcReply *reply, Fault *fault);
