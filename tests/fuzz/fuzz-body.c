/* fuzz-body.c: request bodies, through their schemas and the policy checks behind them. */
#include "api/router/schema.h"
#include "fuzz.h"
#include "lib/model/idle_policy.h"
#include "lib/service/network/network_policy.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
        static const char *const names[] = { "CreateSandbox", "UpdateSandbox", "CreateCommand", "NodeEgress",
                                             "OrganizationEgress" };

        for (size_t i = 0; i < ELEMENTSOF(names); i++) {
                auto_json json_t *body = NULL;
                Fault fault = {};

                int r = schema_parse(names[i], (const char *) data, size, &body, &fault);
                if (r >= 0 && i == 0 && field(body, "network_policy"))
                        r = network_policy_normalize(field(body, "network_policy"), &fault);
                if (r >= 0 && i >= 3)
                        r = egress_settings_normalize(body, &fault);
                if (r >= 0 && i == 0)
                        r = idle_policy_check(field(body, "auto_lifecycle"), &fault);
                if (r >= 0) {
                        const Sandbox sandbox = { .state = STATE_RUNNING,
                                                  .ends_at = NEVER,
                                                  .auto_lifecycle = field(body, "auto_lifecycle") };

                        /* No policy that is accepted acts on a sandbox at the moment of its last access. */
                        require(idle_next_event(&sandbox, false, 0).at > 0);
                        continue;
                }

                /* Every refusal must be one that can be sent. */
                auto_json json_t *reply = json_pack("[ss]", fault.message, fault.details[0].value);
                require(r == FAULTED && reply && fault_status(&fault) < 500);
        }
        return 0;
}
