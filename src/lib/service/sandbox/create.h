/* create.h: new sandboxes: one, a batch, or the children of a fork. A request is admitted whole or not at
 * all. */
#pragma once

#include "lib/service/sandbox/operations.h"
#include "lib/service/sandbox/spec.h"

/* Lets a create that finds the node full wait for room. Wherever one is taken, NULL or a timeout of 0 means
 * that it does not. */
typedef struct CapacityWait {
        usec_t timeout;
        /* Asked before each wait and after it. The task must be woken when the answer changes. */
        bool (*is_abandoned)(void *userdata);
        void *userdata;
} CapacityWait;

/* The operation may have only its ID. Hand it on to operation_await(). */
int sandbox_create(Caller *caller, const SandboxSpec *spec, const CapacityWait *wait, Operation *operation);

int sandboxes_create(Caller *caller, const SandboxSpec *specs, size_t count, const CapacityWait *wait,
                     Uuid *ret_group);

/* Each child is as its parent but for the changes: see spec_describe_child(). The operation ends once the
 * parent is saved, and its ID is the group of the children's creates. */
int sandbox_fork(Caller *caller, const Uuid *parent, size_t count, const SandboxSpec *changes,
                 const CapacityWait *wait, Uuid *ret_operation);

/* After sandbox_create() and before a wait: the sandbox's TOKEN_ACCESS, if the create has issued it. Else the
 * result stays NULL. */
int sandbox_token_of_create(Caller *caller, const Operation *operation, json_t **ret);

/* Both return when the create has ended, and fail with it. One that fails leaves no sandbox. The operation
 * needs only its ID. */
int sandbox_await_create(Caller *caller, Operation *operation, Uuid *ret_sandbox);
int sandbox_create_and_wait(Caller *caller, const SandboxSpec *spec, Uuid *ret_sandbox);
