/* call.h: agent_connect(), agent_begin() and agent_call() for a VM of this worker. Every wait on the link
 * ends with -ESRCH as soon as the VMM exits. */
#pragma once

#include "lib/agent/client.h"
#include "worker/vmm/vm.h"

int guest_connect(AgentLink *link, Vm *vm, usec_t deadline);
int guest_begin(AgentLink *link, Vm *vm, const char *token, const char *call, const json_t *arguments,
                usec_t deadline);
int guest_call(Vm *vm, const char *token, const char *call, const json_t *arguments, usec_t deadline,
               json_t **ret);
