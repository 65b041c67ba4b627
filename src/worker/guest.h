/* guest.h: what the worker asks of a guest's agent. Every call has a deadline. */
#pragma once

#include "worker/vm.h"

/* Gives the guest the identity in a row of sandboxes (id, env, default_user, max_processes, disk_mib), the
 * time, entropy and the interception CA, and thaws it. old_token is the one that the agent knows; NULL after
 * a boot, which may take longer. */
int guest_activate(Vm *vm, const json_t *sandbox, const char *old_token, const char *new_token, Fault *fault);

/* Stops users' processes and, if asked, syncs the disk. A guest may refuse, so callers that must get on
 * ignore the result. */
int guest_freeze(Vm *vm, const char *token, bool sync);

/* Runs a command, given as the agent takes it, to its end. Fails unless it exits with 0. */
int guest_run(Vm *vm, const char *token, const json_t *start, const char *purpose, Fault *fault);

/* Watches the guest's CPU use for a second. */
bool guest_is_busy(const char *machine, const char *token);
