/* guest.h: what the worker asks of a guest's agent. Every call has a deadline. */
#pragma once

#include "worker/vmm/vm.h"

/* Gives the guest the identity in a row of sandboxes (id, env, manifest, default_user, max_processes,
 * disk_mib, volumes), the time, entropy and the interception CA, and thaws it. old_token is the one that the
 * agent knows; NULL after a boot, which may take longer. Returns 1, with the fault, if it runs but a drive
 * could not be mounted or grown. */
int guest_activate(Vm *vm, const json_t *sandbox, const char *old_token, const char *new_token, Fault *fault);

/* vm_boot(), then guest_activate(). It tries a second time if the VMM exits first. */
int guest_boot(Vm *vm, const json_t *sandbox, const char *image, bool for_base, const char *token,
               Fault *fault);

/* What stands for such a row where a guest has no tenant: in a base snapshot or a warm pool. */
json_t *guest_without_tenant(const Vm *vm, const json_t *manifest, Shape shape);

/* Stops users' processes and, if asked, syncs the disk. A guest may refuse, so callers that must get on
 * ignore the result. ret_reclaimable, which may be NULL, gets the drives that have much free space to report.
 */
int guest_freeze(Vm *vm, const char *token, bool sync, json_t **ret_reclaimable);

/* Runs a command, given as the agent takes it, to its end. Fails unless it exits with 0. */
int guest_run(Vm *vm, const char *token, const json_t *start, const char *purpose, Fault *fault);

/* Watches the guest's CPU use for a second. */
bool guest_is_busy(const char *machine, const char *token);
