/* sealing.c: finds and seals the secrets in an E2B sandbox's network options, so that none is stored in the
 * clear. */
#include "api/e2b/network/sealing.h"

#include "api/e2b/network/egress_proxy.h"
#include "api/e2b/network/network.h"
#include "lib/egress/sealed.h"
#include "lib/service/network/egress.h"
#include "lib/service/network/placeholders.h"

static int add_proxy_password(Caller *caller, const json_t *proxy, json_t *secrets) {
        const char *password = field_text_or(proxy, "password", "");
        auto_buffer Buffer sealed = {};
        ProxyAddress address;

        if (!password[0])
                return 0;

        int r = e2b_proxy_address(proxy, &address, &caller->fault);
        if (r >= 0)
                r = egress_seal(caller, PROXY_OWNER(address.host, address.port), password, &sealed);
        if (r < 0)
                return r;
        return json_object_set_new(secrets, SEALED_PROXY_PASSWORD, json_string(buffer_data(&sealed))) < 0
                       ? -ENOMEM
                       : 0;
}

int e2b_load_secrets(Call *call, const json_t *options, json_t **ret) {
        int r = placeholders_resolve(&call->caller, field(options, "rules"), ret);

        return r < 0 ? r : add_proxy_password(&call->caller, field(options, "egressProxy"), *ret);
}

int e2b_seal_rules(Call *call, json_t *changes) {
        Caller *caller = &call->caller;
        Sealer sealer;

        if (!field(field(changes, "network_policy"), "header_transforms"))
                return 0;

        int r = sealer_load(caller->service->db, &sealer, &caller->fault);
        return r < 0 ? r : e2b_rules_seal(&sealer, organization_of(caller), changes);
}

int e2b_open_rules(Call *call, const json_t *sandbox) {
        return field_open(SECRET_SHOWN, organization_of(&call->caller), field(sandbox, "e2b_network"),
                          "rules", &call->caller.fault);
}

json_t *e2b_salted_body(const Call *call) {
        const json_t *network = field(call->body, "network");

        return field(network, "rules") || field(network, "egressProxy")
                       ? json_pack("[Os]", call->body, http_header(call->http, "idempotency-key"))
                       : json_incref(call->body);
}
