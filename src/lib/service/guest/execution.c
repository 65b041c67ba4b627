/* execution.c: reads and compares a sandbox's instance and activation IDs. */
#include "lib/service/guest/execution.h"

#include "lib/service/guest/wake.h"

int execution_load(Caller *caller, const Uuid *id, Execution *ret) {
        auto_sandbox Sandbox sandbox = {};

        int r = sandbox_load_for_guest(caller, id, &sandbox);
        if (r >= 0 && !IS_ONE_OF(sandbox.queue.destination, STATE_PAUSED, STATE_SUSPENDED))
                r = sandbox_await_running(caller, id, USE_ACCESS, &sandbox);
        if (r >= 0)
                *ret = sandbox.execution;
        return r;
}

static int refuse(Caller *caller, const char *reason, const char *message) {
        fault_set(&caller->fault, FAULT_CONFLICT, "%s; GET the sandbox's process-execution for its IDs now",
                  message);
        fault_add_detail(&caller->fault, "reason", reason);
        return FAULTED;
}

int execution_check(Caller *caller, const Execution *expected, const Sandbox *sandbox) {
        if (!expected->instance.text[0])
                return 0;
        if (!streq(expected->instance.text, sandbox->execution.instance.text))
                return refuse(caller, STALE_INSTANCE,
                              "the instance ID is stale: the sandbox has lost its processes since, "
                              "or the ID is another sandbox's");
        if (!streq(expected->activation.text, sandbox->execution.activation.text))
                return refuse(caller, STALE_ACTIVATION,
                              "the activation ID is stale: the sandbox has gone back to a snapshot since");
        return 0;
}

int execution_require(Caller *caller, const Execution *expected, const Uuid *id) {
        auto_sandbox Sandbox sandbox = {};

        if (!expected->instance.text[0])
                return 0;

        int r = sandbox_load_for_guest(caller, id, &sandbox);
        return r < 0 ? r : execution_check(caller, expected, &sandbox);
}
