/* network.c: translates E2B's network options into a network policy.
 *
 * The two disagree about a destination that is both allowed and denied: in E2B the allow wins, and in a
 * policy the deny. So options that deny everything become a policy that denies by default and has the allow
 * list. Any others become a policy that allows by default, and denies what is left of the denied ranges once
 * the allowed ones are cut out of them. */
#include "api/e2b/network/network.h"

#include <arpa/inet.h>

#include "api/e2b/network/egress_proxy.h"
#include "api/e2b/network/ranges.h"
#include "api/e2b/network/transforms.h"
#include "api/proxy/ports.h"
#include "lib/base/text.h"
#include "lib/service/network/network_policy.h"

#define DENIED_RANGES_MAX 4096

static const char *kind_of(const char *text) {
        if (strchr(text, '/'))
                return "cidr";
        if (strchr(text, ':') || text_is_made_of(text, DIGITS ".", 1, 256))
                return "ip";
        return text[0] == '*' ? "wildcard_domain" : "domain";
}

/* Appends the texts of the named option as destinations. Returns 1 if one of them is a domain or a wildcard.
 */
static int take_destinations(const json_t *options, const char *name, json_t *out, Fault *fault) {
        bool has_name = false;

        for_each_text(text, field(options, name)) {
                auto_json json_t *destination = json_pack("{ss}", kind_of(text), text),
                                 *profile = json_pack("{s[O]}", "allow", destination);

                if (egress_profile_normalize(profile, fault) < 0)
                        return fail(fault, FAULT_INVALID,
                                    "%s: \"%s\" is not an address, a range, a domain "
                                    "or a pattern such as *.example.com",
                                    name, text);
                has_name = has_name || strstr(kind_of(text), "domain");
                json_array_append(out, destination);
        }
        return has_name;
}

/* The gateway answers DNS at any address, so the servers need no rule for that. They get one because E2B
 * opens all of their ports when names are allowed. */
static int take_dns_servers(const json_t *options, bool allows_names, json_t *allow, Fault *fault) {
        struct in_addr address;

        for_each_text(text, field(options, "dnsServers")) {
                if (inet_pton(AF_INET, text, &address) != 1)
                        return fail(fault, FAULT_INVALID, "dnsServers: \"%s\" is not an IPv4 address", text);
                if (allows_names && json_array_append_new(allow, json_pack("{ss}", "ip", text)) < 0)
                        return -ENOMEM;
        }
        return 0;
}

/* Gives a policy with only its egress rules. If the options deny nothing, it leaves *ret alone. */
static int translate_egress(const json_t *options, json_t **ret, Fault *fault) {
        auto_json json_t *allow = json_array(), *given_deny = json_array(), *deny = json_array();
        const json_t *allowed = field(options, "allowOut"), *denied = field(options, "denyOut");
        bool denies_all =
                json_is_false(field(options, "allow_internet_access")) || ranges_have_everything(denied);

        int allows_names = take_destinations(options, "allowOut", allow, fault);
        int r = allows_names < 0 ? allows_names : take_destinations(options, "denyOut", given_deny, fault);
        if (r > 0)
                return fail(fault, FAULT_INVALID, "denyOut takes addresses and ranges, and no domains");
        if (r >= 0)
                r = take_dns_servers(options, allows_names, allow, fault);
        if (r < 0)
                return r;
        if (allows_names && !denies_all)
                return fail(fault, FAULT_INVALID,
                            "a domain in allowOut limits nothing unless denyOut has 0.0.0.0/0");
        if (!denies_all && json_array_size(denied) == 0)
                return 0;

        r = denies_all ? 0 : ranges_subtract(denied, allowed, DENIED_RANGES_MAX, deny);
        if (r < 0)
                return r != -E2BIG
                               ? r
                               : fail(fault, FAULT_INVALID, "allowOut cuts denyOut into more than %d ranges",
                                      DENIED_RANGES_MAX);

        /* Under an allow list of addresses no name resolves. Options that allow every address should have
         * DNS, so they allow by default. */
        *ret = denies_all && !ranges_have_everything(allowed)
                       ? json_pack("{s{ss sO}}", "egress", "default_action", "deny", "allow", allow)
                       : json_pack("{s{ss sO}}", "egress", "default_action", "allow", "deny", deny);
        return *ret ? 0 : -ENOMEM;
}

/* Translates rules and egressProxy into additions to the policy. The form to show replaces each of the two in
 * the options. Their values are not changed in place, since the request shares them and is still to be
 * hashed. */
static int translate_additions(json_t *options, const json_t *secrets, json_t *additions, Fault *fault) {
        auto_json json_t *transforms = NULL, *rules = NULL, *proxy = NULL, *shown_proxy = NULL;
        int r = 0;

        if (json_object_size(field(options, "rules")) > 0)
                r = e2b_rules_translate(field(options, "rules"), secrets, &transforms, &rules, fault);
        if (r >= 0 && field(options, "egressProxy"))
                r = e2b_proxy_translate(field(options, "egressProxy"),
                                        field_text(secrets, SEALED_PROXY_PASSWORD), &proxy, &shown_proxy,
                                        fault);
        if (r < 0)
                return r;
        return json_object_update_new(
                       options, json_pack("{sO* sO*}", "rules", rules, "egressProxy", shown_proxy)) < 0 ||
                               json_object_update_new(additions,
                                                      json_pack("{sO* sO*}", "header_transforms", transforms,
                                                                "socks_proxy", proxy)) < 0
                       ? -ENOMEM
                       : 0;
}

int e2b_network_to_policy(json_t *options, const json_t *secrets, json_t **ret, Fault *fault) {
        auto_json json_t *policy = NULL, *additions = json_object();

        for_each_item(port, field(options, "httpsPorts"))
                if (json_integer_value(port) == ENVD_PORT)
                        return fail(fault, FAULT_INVALID, "httpsPorts cannot have %d, which is envd's",
                                    ENVD_PORT);

        int r = translate_egress(options, &policy, fault);
        if (r >= 0)
                r = translate_additions(options, secrets, additions, fault);
        if (r < 0)
                return r;

        /* The additions need a policy to be in. space-egress puts the operator's default in the place of this
         * policy's egress rules, which deny everything in case it does not. */
        if (!policy && json_object_size(additions) > 0) {
                policy = json_pack("{s{ss} sb}", "egress", "default_action", "deny", "uses_default_egress",
                                   true);
                if (!policy)
                        return -ENOMEM;
        }
        if (policy)
                r = json_object_update(policy, additions) < 0 ? -ENOMEM
                                                              : network_policy_normalize(policy, fault);
        if (r >= 0)
                *ret = TAKE_PTR(policy);
        return r;
}
