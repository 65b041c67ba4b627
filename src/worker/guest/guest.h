/* guest.h: what the worker asks of a guest's agent. The guest is not trusted, so every call has
 * a deadline. */
#pragma once

#include "worker/guest/identity.h"
#include "worker/vmm/vm.h"

/* The guest runs, but a drive could not be mounted or grown. The fault says which. */
#define GUEST_HAS_PROBLEM 1

/* Gives the guest its identity, the time, entropy and the interception CA, and thaws it. old_token is the one
 * that the agent knows, or NULL after a boot, which may take longer. Returns 0 or GUEST_HAS_PROBLEM. */
int guest_activate(Vm *vm, const GuestIdentity *identity, const char *old_token, const char *new_token,
                   Fault *fault);

/* vm_boot(), then guest_activate(). It tries a second time if the VMM exits first. */
int guest_boot(Vm *vm, const GuestIdentity *identity, const char *image, bool for_base, const char *token,
               Fault *fault);

/* vm_restore(), then guest_activate(). It tries a second time if the VMM takes the snapshot and then exits.
 */
int guest_restore(Vm *vm, const GuestIdentity *identity, const Snapshot *snapshot, const char *token,
                  Fault *fault);

/* Stops users' processes and, if asked, syncs the disk. A guest may refuse, so callers that must get on
 * ignore the result. ret_reclaimable, which may be NULL, gets the numbers of the drives that have much free
 * space to give back. */
int guest_freeze(Vm *vm, const char *token, bool sync, json_t **ret_reclaimable);

/* Runs a command, given as the agent takes it, to its end. Fails unless it exits with 0. The purpose names
 * the command in the fault. */
int guest_run(Vm *vm, const char *token, const json_t *start, const char *purpose, Fault *fault);

/* Watches the guest's CPU use for a second. */
bool guest_is_busy(const char *machine, const char *token);
