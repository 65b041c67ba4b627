/* test-network-policy.c: random network policies and E2B options, taken through the API's checks to a
 * gateway's verdicts.
 *
 * Each verdict is compared with what the request's own text asks for, as the manual describes that. Addresses
 * and names come from small sets, so that rules often overlap and often match. */
#include <fnmatch.h>

#include "api/e2b/network/network.h"
#include "api/router/schema.h"
#include "lib/netpolicy/config.h"
#include "lib/service/network/network_policy.h"
#include "tests/unit/unit.h"

#define SEED 17
#define ROUNDS 1000
#define TARGETS_PER_ROUND 24

#define NETWORK 0xc6336400 /* 198.51.100.0, of which the first N_HOSTS addresses are used. */
#define N_HOSTS 16

static unsigned seed;

static unsigned below(size_t count) {
        return (unsigned) rand_r(&seed) % (unsigned) count;
}

static uint16_t random_port(void) {
        return (uint16_t[]) { 22, 80, 443 }[below(3)];
}

static Name random_name(void) {
        static const char *const labels[] = { "a", "b", "ab" };
        Name name = { "test" };

        for (unsigned count = 1 + below(3); count > 0; count--)
                text_set(name.text, "%s", FORMAT("%s.%s", labels[below(ELEMENTSOF(labels))], name.text));
        return name;
}

static Target random_target(void) {
        Target target = { .ip = NETWORK + below(N_HOSTS + 1), .port = random_port() };

        if (below(4) > 0)
                text_set(target.name, "%s", random_name().text);
        return target;
}

/* A destination as a request spells it, and what it stands for. */
typedef struct Destination {
        const char *kind;
        Name text;
        Name pattern;  /* For fnmatch(). Empty if the destination is a range. */
        Ip first, end; /* The end is the first address beyond the range. */
        uint16_t port;
} Destination;

static Destination random_range(void) {
        unsigned host = below(N_HOSTS), free_bits = below(2) ? 0 : below(5), size = 1U << free_bits;
        bool is_cidr = free_bits > 0 || below(2), is_mapped = below(4) == 0;
        Destination range = { .kind = is_cidr ? "cidr" : "ip", .first = NETWORK + host / size * size };

        range.end = range.first + size;
        text_set(range.text.text, "%s198.51.100.%u%s", is_mapped ? "::ffff:" : "", host,
                 is_cidr ? FORMAT("/%u", (is_mapped ? 128 : 32) - free_bits) : "");
        return range;
}

static Destination random_domain(void) {
        bool is_wildcard = below(2);
        Destination domain = { .kind = is_wildcard ? "wildcard_domain" : "domain" };

        text_set(domain.pattern.text, "%s%s", is_wildcard ? "*." : "", random_name().text);
        text_set(domain.text.text, "%s%s", domain.pattern.text, below(4) == 0 ? "." : "");
        for (char *p = domain.text.text; *p; p++)
                if (*p >= 'a' && *p <= 'z' && below(4) == 0)
                        *p = (char) (*p - 'a' + 'A');
        return domain;
}

typedef struct List {
        Destination items[4];
        size_t count;
} List;

static List random_list(bool with_names, bool with_ports) {
        List list = { .count = below(ELEMENTSOF(list.items) + 1) };

        for (size_t i = 0; i < list.count; i++) {
                list.items[i] = with_names && below(2) ? random_domain() : random_range();
                list.items[i].port = with_ports && below(3) == 0 ? random_port() : 0;
        }
        return list;
}

static bool list_matches(const List *list, const Target *target) {
        for (const Destination *item = list->items; item < list->items + list->count; item++)
                if ((item->port == 0 || item->port == target->port) &&
                    (item->pattern.text[0] ? fnmatch(item->pattern.text, target->name, 0) == 0
                                           : target->ip >= item->first && target->ip < item->end))
                        return true;
        return false;
}

static json_t *list_to_destinations(const List *list) {
        json_t *array = json_array();

        for (const Destination *item = list->items; item < list->items + list->count; item++)
                json_array_append_new(array, json_pack("{ss so*}", item->kind, item->text.text, "port",
                                                       item->port ? json_integer(item->port) : NULL));
        return array;
}

static json_t *list_to_texts(const List *list) {
        json_t *array = json_array();

        for (size_t i = 0; i < list->count; i++)
                json_array_append_new(array, json_string(list->items[i].text.text));
        return array;
}

typedef struct Policy {
        bool allows_by_default;
        List allow, deny;
} Policy;

static Policy random_policy(void) {
        Policy policy = { .allows_by_default = below(2) };

        policy.allow = random_list(true, true);
        policy.deny = random_list(true, true);
        return policy;
}

static bool policy_allows(const Policy *policy, const Target *target) {
        return !list_matches(&policy->deny, target) &&
               (policy->allows_by_default || list_matches(&policy->allow, target));
}

/* The policy as the API stores it. */
static json_t *policy_to_json(const Policy *policy) {
        json_t *json = json_pack(
                "{s{ss so so}}", "egress", "default_action", policy->allows_by_default ? "allow" : "deny",
                "allow", list_to_destinations(&policy->allow), "deny", list_to_destinations(&policy->deny));
        Fault fault = {};

        if (schema_check("NetworkPolicy", json, "network_policy", &fault) < 0 ||
            network_policy_normalize(json, &fault) < 0)
                fail_msg("%s", fault.message);
        return json;
}

DEFINE_CLEANUP(Config *, config_unref)
#define auto_config auto_cleanup(config_unrefp)

static Config *config_of(const json_t *json) {
        Config *config = NULL;

        assert_int_equal(config_new(json, &config), 0);
        return config;
}

/* How often each verdict was met, so that a test which saw only one of them fails. */
static unsigned n_verdicts[2];

static void expect_verdict(const Config *config, const Target *target, bool allowed, const json_t *request) {
        Verdict verdict = rules_judge(&config->rules, target);

        n_verdicts[allowed]++;
        if (verdict.allowed != allowed)
                fail_msg("\"%s\" at %s:%u got \"%s\" under %s", target->name, ip_format(target->ip).text,
                         target->port, verdict.rule, json_dumps(request, 0));
}

static void expect_both_verdicts(void) {
        assert_true(n_verdicts[false] > ROUNDS && n_verdicts[true] > ROUNDS);
}

static int reset(void **) {
        seed = SEED;
        n_verdicts[false] = n_verdicts[true] = 0;
        return 0;
}

static void test_a_deny_beats_an_allow_and_both_beat_the_default(void **) {
        unsigned n_contested = 0;

        for (int round = 0; round < ROUNDS; round++) {
                Policy policy = random_policy();
                auto_json json_t *json = json_pack("{so}", "policy", policy_to_json(&policy));
                auto_config Config *config = config_of(json);

                for (int i = 0; i < TARGETS_PER_ROUND; i++) {
                        Target target = random_target();

                        n_contested +=
                                list_matches(&policy.allow, &target) && list_matches(&policy.deny, &target);
                        expect_verdict(config, &target, policy_allows(&policy, &target), json);
                }
        }
        expect_both_verdicts();
        assert_true(n_contested > ROUNDS / 10);
}

static void test_a_target_needs_the_policy_and_both_ceilings(void **) {
        for (int round = 0; round < ROUNDS; round++) {
                Policy own = random_policy(), of_organization = random_policy(), of_node = random_policy();
                auto_json json_t *json = json_pack(
                        "{so s{so} s{so}}", "policy", policy_to_json(&own), "organization", "ceiling",
                        policy_to_json(&of_organization), "node", "ceiling", policy_to_json(&of_node));
                auto_config Config *config = config_of(json);

                for (int i = 0; i < TARGETS_PER_ROUND; i++) {
                        Target target = random_target();

                        expect_verdict(config, &target,
                                       policy_allows(&own, &target) &&
                                               policy_allows(&of_organization, &target) &&
                                               policy_allows(&of_node, &target),
                                       json);
                }
        }
        expect_both_verdicts();
}

static void test_a_stored_policy_can_be_sent_back_and_stays_the_same(void **) {
        for (int round = 0; round < ROUNDS; round++) {
                Policy policy = random_policy();
                auto_json json_t *stored = policy_to_json(&policy), *again = json_deep_copy(stored);

                assert_int_equal(schema_check("NetworkPolicy", again, "network_policy", &(Fault) {}), 0);
                assert_int_equal(network_policy_normalize(again, &(Fault) {}), 0);
                assert_true(json_equal(stored, again));
        }
}

/* Changes, adds or drops one byte. */
static void damage(Name *name) {
        static const char bytes[] = "aZ019.-_*/: ";
        char *place = name->text + below(strlen(name->text));
        unsigned how = below(3);

        if (how == 0)
                memmove(place, place + 1, strlen(place));
        if (how == 1)
                memmove(place + 1, place, strlen(place) + 1);
        if (how != 0)
                *place = bytes[below(sizeof(bytes) - 1)];
}

/* A rule that a gateway passed over would deny nothing, and nobody would be told. A gateway does pass over
 * IPv6 on purpose, since guests have none. */
static void test_a_gateway_has_a_rule_for_whatever_the_check_accepts(void **) {
        static const char *const kinds[] = { "ip", "cidr", "domain", "wildcard_domain" };
        unsigned n_accepted = 0, n_refused = 0;

        for (int round = 0; round < 10 * ROUNDS; round++) {
                Destination destination = below(2) ? random_domain() : random_range();
                Fault fault = {};

                if (below(8) == 0)
                        destination.kind = kinds[below(ELEMENTSOF(kinds))];
                else
                        damage(&destination.text);
                auto_json json_t *json = json_pack("{s{s{ss s[{ss}]}}}", "policy", "egress", "default_action",
                                                   "allow", "deny", destination.kind, destination.text.text);
                if (network_policy_normalize(field(json, "policy"), &fault) < 0) {
                        assert_string_equal(fault_detail(&fault, "field"), "network_policy.egress.deny");
                        n_refused++;
                        continue;
                }

                auto_config Config *config = config_of(json);
                const RuleList *deny = &config->rules.layers[0].deny.hosts;
                char name[HOST_NAME_SIZE];

                n_accepted++;
                if (deny->count == 0 && strchr(destination.text.text, ':'))
                        continue;
                assert_int_equal(deny->count, 1);
                if (!deny->items[0].name)
                        continue;

                /* The rule denies a name that a guest can ask for. */
                const char *host =
                        FORMAT("%s%s", deny->items[0].name[0] == '.' ? "x" : "", deny->items[0].name);
                if (!host_name_parse(host, strlen(host), name))
                        fail_msg("a gateway knows no such name as %s", destination.text.text);
                assert_false(rules_judge_lookup(&config->rules, name).allowed);
        }
        assert_true(n_accepted > ROUNDS && n_refused > ROUNDS);
}

/* In E2B an allow beats a deny. Names can be allowed only when all addresses are denied. */
static void test_e2b_options_allow_exactly_what_they_ask_for(void **) {
        for (int round = 0; round < ROUNDS; round++) {
                bool denies_all = below(2), says_so_with_a_range = denies_all && below(2);
                List allow = random_list(denies_all, false), deny = random_list(false, false);
                auto_json json_t *options = json_pack(
                        "{so so sb}", "allowOut", list_to_texts(&allow), "denyOut", list_to_texts(&deny),
                        "allow_internet_access", !denies_all || says_so_with_a_range);
                json_t *policy = NULL;
                Fault fault = {};

                if (says_so_with_a_range)
                        json_array_append_new(field(options, "denyOut"), json_string("0.0.0.0/0"));
                if (e2b_network_to_policy(options, NULL, &policy, &fault) < 0)
                        fail_msg("%s", fault.message);

                /* Options that deny nothing leave the sandbox with the operator's default. */
                assert_int_equal(policy != NULL, denies_all || deny.count > 0);
                if (!policy)
                        continue;

                auto_json json_t *json = json_pack("{so}", "policy", policy);
                auto_config Config *config = config_of(json);
                for (int i = 0; i < TARGETS_PER_ROUND; i++) {
                        Target target = random_target();

                        expect_verdict(config, &target,
                                       list_matches(&allow, &target) ||
                                               (!denies_all && !list_matches(&deny, &target)),
                                       options);
                }
        }
        expect_both_verdicts();
}

int main(void) {
        const struct CMUnitTest tests[] = {
                cmocka_unit_test_setup(test_a_deny_beats_an_allow_and_both_beat_the_default, reset),
                cmocka_unit_test_setup(test_a_target_needs_the_policy_and_both_ceilings, reset),
                cmocka_unit_test_setup(test_a_stored_policy_can_be_sent_back_and_stays_the_same, reset),
                cmocka_unit_test_setup(test_a_gateway_has_a_rule_for_whatever_the_check_accepts, reset),
                cmocka_unit_test_setup(test_e2b_options_allow_exactly_what_they_ask_for, reset),
        };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
