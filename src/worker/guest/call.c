/* call.c: ties a connection to an agent to the life of its VMM. */
#include "worker/guest/call.h"

int guest_connect(AgentLink *link, Vm *vm, usec_t deadline) {
        int r = vm_is_alive(vm, &(Fault) {});
        if (r <= 0)
                return r ?: -ESRCH;

        r = agent_watch_vmm(link, vm->pidfd);
        return r < 0 ? r : agent_connect(link, vm->machine.text, deadline);
}

int guest_begin(AgentLink *link, Vm *vm, const char *token, const char *call, const json_t *arguments,
                usec_t deadline) {
        int r = guest_connect(link, vm, deadline);
        return r < 0 ? r : agent_send(link, token, call, arguments, deadline);
}

int guest_call(Vm *vm, const char *token, const char *call, const json_t *arguments, usec_t deadline,
               json_t **ret) {
        auto_agent_link AgentLink link = AGENT_LINK_INIT;

        int r = guest_begin(&link, vm, token, call, arguments, deadline);
        return r < 0 ? r : agent_receive(&link, deadline, ret);
}
