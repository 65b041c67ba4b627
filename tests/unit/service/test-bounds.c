/* test-bounds.c: what a key's bounds allow, first by example and then over random families of minted keys. */
#include "lib/service/access/bounds.h"
#include "tests/unit/unit.h"

#define SEEDS 2000
#define DEPTH 4
#define MOST 4

static const char *const limit_names[BOUND_LIMITS] = { "max_sandboxes", "max_vcpu", "max_memory_mib",
                                                       "max_disk_mib", "max_lifetime_seconds" };
static const char *const items[] = { "a", "b", "c", ANY_ITEM };
static const char *const patterns[] = { "a.test", "x.a.test", "b.test", "*.a.test", "*.x.a.test" };
static const char *const hosts[] = { "a.test", "x.a.test", "y.a.test", "y.x.a.test", "b.test", "c.test" };

static void test_what_is_left_out_is_safe(void **) {
        auto_json json_t *lineage = parse("[{'max_vcpu': 2}]"), *stock = parse("['seed']"),
                         *policy = parse(
                                 "{'egress': {'default_action': 'deny', 'allow': [{'domain': 'a.test'}]}}");
        auto_bounds Bounds none = {}, bounds = {};
        Fault fault = {};

        assert_int_equal(bounds_combine(NULL, &none), 0);
        assert_false(bounds_are_set(&none));
        assert_int_equal(bounds_check_network(&none, policy, NULL, &fault), 0);

        assert_int_equal(bounds_complete(json_array_get(lineage, 0), &none, stock), 0);
        assert_int_equal(bounds_combine(lineage, &bounds), 0);
        assert_int_equal(bounds.most[BOUND_VCPU], 2);
        assert_int_equal(bounds.most[BOUND_LIFETIME], 86400);
        assert_false(bounds.allows_public_ports);
        assert_int_equal(bounds_check_item(&bounds, BOUND_TEMPLATES, "seed", "base", &fault), 0);
        assert_int_equal(bounds_check_item(&bounds, BOUND_TEMPLATES, "a", "a", &fault), FAULTED);
        assert_int_equal(bounds_check_item(&bounds, BOUND_SECRETS, "a", "a", &fault), FAULTED);
        assert_int_equal(bounds_check_item(&bounds, BOUND_VOLUMES, NULL, "a", &fault), FAULTED);

        assert_int_equal(bounds_check_network(&bounds, policy, NULL, &fault), FAULTED);
        assert_int_equal(fault.kind, FAULT_FORBIDDEN);
        assert_string_equal(fault_detail(&fault, "bound"), "network");
        assert_non_null(strstr(fault.message, "a.test"));
}

static bool one_in(unsigned count) {
        return random() % count == 0;
}

static json_t *network_of(json_t *allow, bool allows_all) {
        return json_pack("{s{ss so}}", "egress", "default_action", allows_all ? "allow" : "deny", "allow",
                         allow);
}

static json_t *random_network(void) {
        json_t *allow = json_array();

        for (size_t i = 0; i < ELEMENTSOF(patterns); i++)
                if (one_in(3))
                        json_array_append_new(
                                allow, json_pack("{ss}", patterns[i][0] == '*' ? "wildcard_domain" : "domain",
                                                 patterns[i]));
        return network_of(allow, one_in(6));
}

/* Each field is there once in so many times. */
static json_t *random_document(unsigned rarity) {
        json_t *document = json_object();

        for (BoundLimit limit = 0; limit < BOUND_LIMITS; limit++)
                if (one_in(rarity))
                        json_object_set_new(document, limit_names[limit], json_integer(1 + random() % MOST));
        for (BoundList list = 0; list < BOUND_LISTS; list++) {
                auto_json json_t *chosen = json_array();

                for (size_t i = 0; i < ELEMENTSOF(items); i++)
                        if (one_in(3))
                                json_array_append_new(chosen, json_string(items[i]));
                if (one_in(rarity))
                        json_object_set(document, bound_list_name(list), chosen);
        }
        if (one_in(rarity))
                json_object_set_new(document, "network", random_network());
        if (one_in(rarity))
                json_object_set_new(document, "public_ports", json_boolean(one_in(2)));
        return document;
}

/* One bit for each of the things that a key might ask for, in a fixed order. */
typedef uint64_t Powers;

static void add_power(Powers *powers, bool is_allowed) {
        *powers = *powers << 1 | is_allowed;
}

static bool reaches(const json_t *network, const char *host) {
        for_each_item(rule, field(field(network, "egress"), "allow")) {
                const char *wildcard = field_text(rule, "wildcard_domain");

                if (wildcard ? streq(strstr(host, wildcard + 1), wildcard + 1)
                             : field_is(rule, "domain", host))
                        return true;
        }
        return field_is(field(network, "egress"), "default_action", "allow");
}

/* Read straight from one document, with no use of the code under test. A field that is missing allows
 * nothing. */
static Powers powers_of_document(const json_t *document) {
        Powers powers = 0;

        for (BoundLimit limit = 0; limit < BOUND_LIMITS; limit++)
                for (int wanted = 1; wanted <= MOST; wanted++)
                        add_power(&powers, wanted <= field_int(document, limit_names[limit]));
        for (BoundList list = 0; list < BOUND_LISTS; list++)
                for (size_t i = 0; i < ELEMENTSOF(items); i++) {
                        const json_t *allowed = field(document, bound_list_name(list));

                        add_power(&powers,
                                  array_has_text(allowed, items[i]) || array_has_text(allowed, ANY_ITEM));
                }
        for (size_t i = 0; i < ELEMENTSOF(hosts); i++)
                add_power(&powers, reaches(field(document, "network"), hosts[i]));
        add_power(&powers, field_bool(document, "public_ports"));
        return powers;
}

/* What the checks let the last key of the lineage do. */
static Powers powers_in_force(const json_t *lineage) {
        auto_bounds Bounds bounds = {};
        Powers powers = 0;
        Fault fault;

        assert_int_equal(bounds_combine(lineage, &bounds), 0);
        for (BoundLimit limit = 0; limit < BOUND_LIMITS; limit++)
                for (int wanted = 1; wanted <= MOST; wanted++)
                        add_power(&powers, bounds_check_limit(&bounds, limit, wanted, &fault) == 0);
        for (BoundList list = 0; list < BOUND_LISTS; list++)
                for (size_t i = 0; i < ELEMENTSOF(items); i++)
                        add_power(&powers, bounds_check_item(&bounds, list, items[i], items[i], &fault) == 0);
        for (size_t i = 0; i < ELEMENTSOF(hosts); i++) {
                auto_json json_t *policy = network_of(json_pack("[{ss}]", "domain", hosts[i]), false);

                add_power(&powers, bounds_check_network(&bounds, policy, NULL, &fault) == 0);
        }
        add_power(&powers, bounds.allows_public_ports);
        return powers;
}

/* Asks for random bounds below the lineage's last key, and adds the key if it is granted. */
static bool try_to_mint(json_t *lineage, unsigned seed) {
        auto_json json_t *document = random_document(5);
        auto_bounds Bounds parent = {};
        Powers parents = powers_in_force(lineage);
        bool asks_for_more = powers_of_document(document) & ~parents;
        Fault fault = {};

        assert_int_equal(bounds_combine(lineage, &parent), 0);
        bool is_granted = bounds_check_document(&parent, document, NULL, &fault) == 0;
        if (is_granted == asks_for_more)
                fail_msg("With the seed %u, a key that asks for %s than its parent has is %s", seed,
                         asks_for_more ? "more" : "no more", is_granted ? "granted" : "refused");
        if (!is_granted)
                return false;

        assert_int_equal(bounds_complete(document, &parent, NULL), 0);
        json_array_append(lineage, document);
        if (powers_in_force(lineage) & ~parents)
                fail_msg("With the seed %u, a minted key exceeds its parent", seed);
        return true;
}

/* Between mintings, some key of the lineage is given other bounds, with no check at all. */
static void test_a_minted_key_never_exceeds_its_parent(void **) {
        unsigned granted = 0;

        for (unsigned seed = 1; seed <= SEEDS; seed++) {
                srandom(seed);
                auto_json json_t *lineage = json_pack("[o]", random_document(1));

                for (int round = 1; round < DEPTH; round++) {
                        granted += try_to_mint(lineage, seed);
                        json_object_update_new(
                                json_array_get(lineage, (size_t) random() % json_array_size(lineage)),
                                random_document(4));

                        Powers common = UINT64_MAX;
                        for_each_item(document, lineage)
                                common &= powers_of_document(document);
                        if (powers_in_force(lineage) != common)
                                fail_msg(
                                        "With the seed %u, a key has other than what its whole lineage allows",
                                        seed);
                }
        }
        assert_in_range(granted, SEEDS / 2, SEEDS * (DEPTH - 2));
}

int main(void) {
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(test_what_is_left_out_is_safe),
                cmocka_unit_test(test_a_minted_key_never_exceeds_its_parent),
        };
        return cmocka_run_group_tests(tests, NULL, NULL);
}
