/* network.c: see network.h. In E2B an allow beats a deny, and in a policy the deny wins, so the allowed
 * ranges are cut out of the denied ones. */
#include "api/e2b/network.h"

#include <arpa/inet.h>

#include "api/native/network_policy.h"
#include "api/ports.h"
#include "lib/base/text.h"

#define DENIED_RANGES_MAX 4096

typedef struct Range {
        uint32_t address;
        int64_t bits;
} Range;

static bool range_parse(const char *text, Range *ret) {
        const char *slash = strchr(text, '/');
        struct in_addr address;

        ret->bits = 32;
        if (inet_pton(AF_INET, FORMAT("%.*s", (int) strcspn(text, "/"), text), &address) != 1 ||
            (slash && parse_decimal(slash + 1, 32, &ret->bits) < 0))
                return false;
        ret->address = ret->bits == 0 ? 0 : ntohl(address.s_addr) >> (32 - ret->bits) << (32 - ret->bits);
        return true;
}

static bool range_holds(Range outer, Range inner) {
        return outer.bits <= inner.bits &&
               (outer.bits == 0 || (outer.address ^ inner.address) >> (32 - outer.bits) == 0);
}

static void deny_the_rest(Range denied, const json_t *allowed, json_t *out) {
        bool is_split = false;
        Range range;

        if (json_array_size(out) > DENIED_RANGES_MAX)
                return;
        for_each_text(text, allowed)
                if (range_parse(text, &range)) {
                        if (range_holds(range, denied))
                                return;
                        is_split = is_split || range_holds(denied, range);
                }

        if (!is_split) {
                json_array_append_new(
                        out, json_pack("{ss}", "cidr",
                                       FORMAT("%s/%d", inet_ntoa((struct in_addr) { htonl(denied.address) }),
                                              (int) denied.bits)));
                return;
        }
        denied.bits++;
        deny_the_rest(denied, allowed, out);
        denied.address |= 1U << (32 - denied.bits);
        deny_the_rest(denied, allowed, out);
}

static const char *kind_of(const char *text) {
        if (strchr(text, '/'))
                return "cidr";
        if (strchr(text, ':') || text_is_made_of(text, DIGITS ".", 1, 256))
                return "ip";
        return text[0] == '*' ? "wildcard_domain" : "domain";
}

/* Returns 1 if one of them is a name. */
static int take_destinations(const json_t *options, const char *name, json_t *out, Fault *fault) {
        bool has_name = false;

        for_each_text(text, field(options, name)) {
                auto_json json_t *destination = json_pack("{ss}", kind_of(text), text),
                                 *profile = json_pack("{s[O]}", "allow", destination);

                if (egress_profile_normalize(profile, fault) < 0)
                        return fail(
                                fault, FAULT_INVALID,
                                "%s: \"%s\" is not an address, a range, a domain or a pattern such as *.example.com",
                                name, text);
                has_name = has_name || strstr(kind_of(text), "domain");
                json_array_append(out, destination);
        }
        return has_name;
}

static int translate_egress(const json_t *options, json_t **ret, Fault *fault) {
        auto_json json_t *allow = json_array(), *given_deny = json_array(), *deny = json_array();
        bool denies_all = json_is_false(field(options, "allow_internet_access"));
        Range range;

        int allows_names = take_destinations(options, "allowOut", allow, fault);
        int r = allows_names < 0 ? allows_names : take_destinations(options, "denyOut", given_deny, fault);
        if (r != 0)
                return r < 0 ? r
                             : fail(fault, FAULT_INVALID,
                                    "denyOut takes addresses and ranges, and no domains");

        for_each_text(text, field(options, "denyOut"))
                if (range_parse(text, &range)) {
                        denies_all = denies_all || range.bits == 0;
                        deny_the_rest(range, field(options, "allowOut"), deny);
                }
        if (allows_names && !denies_all)
                return fail(fault, FAULT_INVALID,
                            "a domain in allowOut limits nothing unless denyOut has 0.0.0.0/0");
        if (!denies_all && json_array_size(deny) > DENIED_RANGES_MAX)
                return fail(fault, FAULT_INVALID, "allowOut cuts denyOut into more than %d ranges",
                            DENIED_RANGES_MAX);

        if (denies_all)
                *ret = json_pack("{s{ss sO}}", "egress", "default_action", "deny", "allow", allow);
        else if (json_array_size(given_deny) > 0)
                *ret = json_pack("{s{ss sO}}", "egress", "default_action", "allow", "deny", deny);
        return 0;
}

int e2b_network_to_policy(json_t *options, const json_t *, json_t **ret, Fault *fault) {
        static const char *const unbuilt[] = { "rules", "egressProxy" };
        auto_json json_t *policy = NULL;

        for (size_t i = 0; i < ELEMENTSOF(unbuilt); i++)
                if (field(options, unbuilt[i]))
                        return fail(fault, FAULT_UNSUPPORTED, "this node does not support %s", unbuilt[i]);
        for_each_item(port, field(options, "httpsPorts"))
                if (json_integer_value(port) == ENVD_PORT)
                        return fail(fault, FAULT_INVALID, "httpsPorts cannot have %d, which is envd's",
                                    ENVD_PORT);

        int r = translate_egress(options, &policy, fault);
        if (r >= 0 && policy)
                r = network_policy_normalize(policy, fault);
        if (r >= 0)
                *ret = TAKE_PTR(policy);
        return r;
}
