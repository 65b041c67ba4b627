/* tenancy.h: what a guest that was activated as a spare must still learn of the sandbox that it has become.
 *
 * Such a guest runs nothing until it is asked to. So a create does not wait to tell it: the call that starts
 * a command carries the tenancy, and so do the worker's checkups. The agent takes the first that it gets. */
#pragma once

#include "lib/model/sandbox.h"

/* Whether a sandbox's variables are few enough to go with its commands. */
bool tenancy_can_carry(const json_t *env);

/* The sandbox's own variables, and over them those that name it. */
json_t *sandbox_environment(const Sandbox *sandbox);

/* Whether the guest may still lack its tenancy. The row must have its variables. */
bool tenancy_may_be_owed(const Sandbox *sandbox);

/* The arguments of a call, which may be NULL, and with them the tenancy if that may be owed. */
json_t *arguments_with_tenancy(const Sandbox *sandbox, const json_t *arguments);
