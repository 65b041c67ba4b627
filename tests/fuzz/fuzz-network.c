/* fuzz-network.c: E2B's network options and a native policy. A gateway must take whatever the API has
 * accepted. */
#include "api/e2b/network/network.h"
#include "api/router/schema.h"
#include "fuzz.h"
#include "lib/netpolicy/ceiling.h"
#include "lib/netpolicy/config.h"
#include "lib/service/network/network_policy.h"

#define CREDENTIAL "01900000-0000-7000-8000-000000000000"

static void check(int result, json_t *policy, const Fault *fault) {
        auto_json json_t *message = json_string(fault->message);
        const Target target = { .name = "a.good.test", .ip = 0xc0000201, .port = 443 };
        Config *config = NULL;

        require(result >= 0 || (result == FAULTED && message && fault->kind != FAULT_INTERNAL));
        if (result < 0 || !json_is_object(policy))
                return;

        auto_json json_t *json = json_pack("{sO s{s{ss}}}", "policy", policy, "credentials", CREDENTIAL,
                                           "secret", "s3cr3t-t0k3n");
        require(config_new(json, &config) >= 0);
        (void) rules_judge(&config->rules, &target);
        (void) rules_judge_request(&config->rules, &target,
                                   &(Request) { .method = "GET", .path = "/a/b%2fc" });
        require(policy_is_within(policy, policy, NULL, (char[RULE_TEXT_SIZE]) {}) == 1);
        config_unref(config);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
        auto_json json_t *secrets =
                json_pack("{ss ss}", "${e2b.secrets.key}", CREDENTIAL, "${e2b.secrets.v2.x}", CREDENTIAL);
        auto_json json_t *options = NULL, *policy = NULL, *body = NULL;
        Fault fault = {};

        int r = schema_parse("E2bNetwork", (const char *) data, size, &options, &fault);
        if (r >= 0)
                r = e2b_network_to_policy(options, secrets, &policy, &fault);
        check(r, policy, &fault);

        fault = (Fault) {};
        r = schema_parse("UpdateSandbox", (const char *) data, size, &body, &fault);
        if (r >= 0 && field(body, "network_policy"))
                r = network_policy_normalize(field(body, "network_policy"), &fault);
        check(r, field(body, "network_policy"), &fault);
        return 0;
}
