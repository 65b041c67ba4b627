/* policy.c: the routes that show the network policy in force, check a URL against it, and suggest another. */
#include "api/native/network/handlers.h"
#include "lib/service/network/policy_in_force.h"

int handle_get_policy_in_force(Call *call) {
        json_t *policy = NULL;

        int r = policy_in_force_describe(&call->caller, &call->sandbox, &policy);
        return r < 0 ? r : call_reply(call, policy);
}

static int read_attempt(const json_t *body, Attempt *attempt, Fault *fault) {
        const char *method = field_text(body, "method"), *ip = field_text(body, "ip");

        int r = attempt_from_url(field_text(body, "url"), attempt, fault);
        if (r < 0)
                return r;
        if (!attempt->method && (method || field_bool(body, "has_body")))
                return fail_field(fault, FAULT_INVALID, "url", "a tcp:// URL takes no method and no body");
        if (ip && !attempt->target.lacks_address)
                return fail_field(fault, FAULT_INVALID, "ip", "ip is only for a URL with a domain");
        if (ip && !ip_parse(ip, &attempt->target.ip))
                return fail_field(fault, FAULT_INVALID, "ip", "ip must be an IPv4 address");

        attempt->target.lacks_address &= !ip;
        attempt->method = method ?: attempt->method;
        attempt->has_body |= field_bool(body, "has_body");
        return 0;
}

int handle_check_policy(Call *call) {
        json_t *ruling = NULL;
        Attempt attempt;

        int r = read_attempt(call->body, &attempt, &call->caller.fault);
        if (r >= 0)
                r = policy_in_force_check(&call->caller, &call->sandbox, &attempt, &ruling);
        return r < 0 ? r : call_reply(call, ruling);
}

int handle_suggest_policy(Call *call) {
        json_t *suggestion = NULL;

        int r = policy_suggest(&call->caller, &call->sandbox, field(call->body, "profiles"), &suggestion);
        return r < 0 ? r : call_reply(call, suggestion);
}
