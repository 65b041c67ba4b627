/* test-authorize.c: every action against every kind of principal. Who may do what is spelled out here, scope
 * by scope, with no use of the server's table or of its rule that a scope includes the lower ones. */
#include "api/router/schema.h"
#include "lib/service/access/action.h"
#include "tests/unit/unit.h"

#define ORGANIZATION "01900000-0000-7000-8000-000000000001"
#define KEY "01900000-0000-7000-8000-000000000002"

typedef enum Who {
        NOBODY,
        ANYONE,
        TOKEN_HOLDERS,
        ANY_KEY,
        KEYS, /* With one of the listed scopes, or with no limit. */
        ANY_ADMIN,
        ADMIN_KEYS, /* The same. */
} Who;

static const struct {
        Action action;
        Who who;
        const char *scopes[4]; /* Each of these is enough alone. */
} expected[] = {
        /* clang-format off */
        { ACTION_NONE,                     NOBODY,        {} },
        { ACTION_PUBLIC,                   ANYONE,        {} },
        { ACTION_READ_BASICS,              ANY_KEY,       {} },
        { ACTION_CHANGE_OWN_PASSWORD,      ANY_KEY,       {} },
        { ACTION_SIGN_OUT,                 ANY_KEY,       {} },
        { ACTION_MINT_KEYS,                ANY_KEY,       {} },
        { ACTION_REVOKE_MINTED_KEYS,       ANY_KEY,       {} },
        { ACTION_READ_SANDBOXES,           KEYS,          { "sandboxes:read", "sandboxes:exec", "sandboxes:write" } },
        { ACTION_CHANGE_SANDBOXES,         KEYS,          { "sandboxes:write" } },
        { ACTION_ROTATE_SANDBOX_TOKENS,    KEYS,          { "sandboxes:write" } },
        { ACTION_SAVE_SANDBOX_AS_TEMPLATE, KEYS,          {} },
        { ACTION_CHOOSE_NODE,              ANY_ADMIN,     {} },
        { ACTION_USE_GUEST,                KEYS,          { "sandboxes:exec", "sandboxes:write" } },
        { ACTION_CLOSE_GUEST_ACCESS,       KEYS,          { "sandboxes:exec", "sandboxes:write" } },
        { ACTION_PUBLISH_PORT,             KEYS,          { "sandboxes:write" } },
        { ACTION_READ_TEMPLATES,           KEYS,          { "templates:read", "templates:write" } },
        { ACTION_CHANGE_TEMPLATES,         KEYS,          { "templates:write" } },
        { ACTION_READ_VOLUMES,             KEYS,          { "volumes:read", "volumes:write" } },
        { ACTION_CHANGE_VOLUMES,           KEYS,          { "volumes:write" } },
        { ACTION_ROTATE_VOLUME_TOKENS,     KEYS,          { "volumes:write" } },
        { ACTION_READ_SECRETS,             KEYS,          { "secrets:read", "secrets:write" } },
        { ACTION_CHANGE_SECRETS,           KEYS,          { "secrets:write" } },
        { ACTION_BIND_SECRETS,             KEYS,          { "secrets:write" } },
        { ACTION_READ_EVENTS,              KEYS,          { "events:read", "events:write" } },
        { ACTION_READ_USAGE,               KEYS,          { "events:read", "events:write" } },
        { ACTION_READ_WEBHOOKS,            KEYS,          { "events:read", "events:write" } },
        { ACTION_CHANGE_WEBHOOKS,          KEYS,          { "events:write" } },
        { ACTION_SEE_NODE_DETAILS,         ANY_ADMIN,     {} },
        { ACTION_READ_METRICS,             ADMIN_KEYS,    { "metrics:read" } },
        { ACTION_ADMIN_READ,               ADMIN_KEYS,    { "admin:read", "admin:write" } },
        { ACTION_ADMIN_READ_SECRETS,       ADMIN_KEYS,    { "admin:write" } },
        { ACTION_ADMIN_CHANGE,             ADMIN_KEYS,    { "admin:write" } },
        { ACTION_USE_SESSION,              TOKEN_HOLDERS, {} },
        { ACTION_ATTACH_TO_SESSION,        ANYONE,        {} },
        { ACTION_USE_ENVD,                 TOKEN_HOLDERS, {} },
        { ACTION_CHECK_ENVD_HEALTH,        ANYONE,        {} },
        { ACTION_USE_VOLUME_CONTENTS,      TOKEN_HOLDERS, {} },
        { ACTION_UPLOAD_BUILD_FILES,       TOKEN_HOLDERS, {} },
        /* clang-format on */
};

/* Consumes the scopes, which are NULL for a key with no limit. */
static json_t *key_row(const char *role, json_t *scopes) {
        return json_pack("{ss ss ss ss so? s{} sn sn sb sb}", "id", KEY, "organization_id", ORGANIZATION,
                         "name", "a key", "role", role, "scopes", scopes, "limits", "has_expired",
                         "is_suspended", "is_bounded", false, "allows_public_ports", true);
}

static Principal key_with(bool is_admin, json_t *scopes) {
        auto_json json_t *row = key_row(is_admin ? "admin" : "user", scopes);
        Principal principal;

        assert_int_equal(principal_decode(row, &principal, &(Fault) {}), 0);
        return principal;
}

/* scope is the key's only one, or NULL if it has none or has no limit. */
static void check_every_action(bool is_admin, bool is_limited, const char *scope) {
        Principal principal = key_with(is_admin, is_limited ? json_pack("[s*]", scope) : NULL);

        for (size_t i = 0; i < ELEMENTSOF(expected); i++) {
                Who who = expected[i].who;
                bool has_scope = !is_limited || str_in_list(scope, expected[i].scopes);
                bool may = who == ANYONE || who == ANY_KEY || (who == KEYS && has_scope) ||
                           (who == ANY_ADMIN && is_admin) || (who == ADMIN_KEYS && is_admin && has_scope);

                if (is_authorized(&principal, expected[i].action) != may)
                        fail_msg("action %d is %s to %s key with %s", expected[i].action,
                                 may ? "refused" : "allowed", is_admin ? "an admin's" : "a user's",
                                 scope
                                         ?: is_limited ? "no scope"
                                                       : "no limit");
        }
}

static void test_every_action_is_listed_here(void **) {
        assert_int_equal(ELEMENTSOF(expected), ACTION_COUNT);
        for (size_t i = 0; i < ELEMENTSOF(expected); i++)
                assert_int_equal(expected[i].action, i);
}

static void test_every_action_for_every_key(void **) {
        const json_t *scopes = field(
                field(field(field(field(schemas(), "CreateKey"), "properties"), "scopes"), "items"), "enum");

        assert_int_equal(json_array_size(scopes), 14);
        for (int is_admin = 0; is_admin <= 1; is_admin++) {
                check_every_action(is_admin, false, NULL);
                check_every_action(is_admin, true, NULL);
                check_every_action(is_admin, true, "of_a_later_release:write");
                for_each_text(scope, scopes)
                        check_every_action(is_admin, true, scope);
        }
}

/* The router goes by an action's authentication, so an action for keys or tokens must not be open to anyone.
 */
static void test_each_action_asks_for_the_right_credential(void **) {
        const Principal holder = { .token = "token/hash" };

        for (size_t i = 0; i < ELEMENTSOF(expected); i++) {
                Authentication authentication = action_rule(expected[i].action)->authentication;
                Who who = expected[i].who;

                assert_int_equal(authentication == AUTH_NONE, expected[i].action == ACTION_PUBLIC);
                assert_int_equal(authentication == AUTH_KEY, who != ANYONE && who != TOKEN_HOLDERS);
                if (who == TOKEN_HOLDERS)
                        assert_true(is_authorized(&holder, expected[i].action));
                if (who == ANY_ADMIN || who == ADMIN_KEYS)
                        assert_false(is_authorized(&holder, expected[i].action));
        }
}

static void test_a_refusal_names_every_scope_that_is_needed(void **) {
        Principal both = key_with(false, parse("['templates:write', 'sandboxes:write', 'sandboxes:read']")),
                  one = key_with(false, parse("['templates:read', 'sandboxes:write']"));
        Fault fault = {};

        assert_true(is_authorized(&both, ACTION_SAVE_SANDBOX_AS_TEMPLATE));
        assert_int_equal(authorize(&one, ACTION_SAVE_SANDBOX_AS_TEMPLATE, &fault), FAULTED);
        assert_int_equal(fault.kind, FAULT_FORBIDDEN);
        assert_string_equal(fault_detail(&fault, "reason"), "missing_scope");
        assert_string_equal(fault_detail(&fault, "scope"), "sandboxes:write templates:write");
}

/* Its scopes are left wide open here, so that nothing but the bounds stands in its way. */
static void test_a_bounded_key_has_only_the_actions_that_keep_to_its_own(void **) {
        static const bool allowed[ACTION_COUNT] = {
                [ACTION_READ_BASICS] = true,        [ACTION_CHANGE_OWN_PASSWORD] = true,
                [ACTION_SIGN_OUT] = true,           [ACTION_MINT_KEYS] = true,
                [ACTION_REVOKE_MINTED_KEYS] = true, [ACTION_READ_SANDBOXES] = true,
                [ACTION_CHANGE_SANDBOXES] = true,   [ACTION_ROTATE_SANDBOX_TOKENS] = true,
                [ACTION_USE_GUEST] = true,          [ACTION_CLOSE_GUEST_ACCESS] = true,
                [ACTION_PUBLISH_PORT] = true,       [ACTION_READ_TEMPLATES] = true,
                [ACTION_READ_VOLUMES] = true,       [ACTION_READ_SECRETS] = true,
                [ACTION_READ_EVENTS] = true,
        };
        auto_json json_t *row = key_row("admin", NULL);
        Principal principal;
        Fault fault = {};

        json_object_set_new(row, "is_bounded", json_true());
        assert_int_equal(principal_decode(row, &principal, &fault), 0);
        for (Action action = 0; action < ACTION_COUNT; action++)
                if (action_rule(action)->authentication == AUTH_KEY)
                        assert_int_equal(is_authorized(&principal, action), allowed[action]);

        json_object_set_new(row, "allows_public_ports", json_false());
        assert_int_equal(principal_decode(row, &principal, &fault), 0);
        assert_int_equal(authorize(&principal, ACTION_PUBLISH_PORT, &fault), FAULTED);
        assert_string_equal(fault_detail(&fault, "bound"), "public_ports");
}

static void test_a_principal_has_what_its_row_says(void **) {
        auto_json json_t *row = key_row("user", NULL);
        Principal principal;
        Fault fault = {};

        json_object_set_new(row, "limits", parse("{'requests_per_second': 50}"));
        assert_int_equal(principal_decode(row, &principal, &fault), 0);
        assert_string_equal(principal.key.text, KEY);
        assert_string_equal(principal.organization.text, ORGANIZATION);
        assert_string_equal(principal.key_name, "a key");
        assert_int_equal(principal.rate.interval, 20 * MSEC);
        assert_int_equal(principal.rate.burst, 50);

        json_object_set_new(row, "has_expired", json_true());
        assert_int_equal(principal_decode(row, &principal, &fault), FAULTED);
        assert_int_equal(fault.kind, FAULT_UNAUTHORIZED);
}

/* Were a missing column read as null, a renamed one would lift a key's scopes or its expiry. */
static void test_a_row_that_lacks_a_column_gives_no_principal(void **) {
        auto_json json_t *whole = key_row("admin", NULL);
        const char *column;
        json_t *value;

        json_object_foreach(whole, column, value) {
                auto_json json_t *row = json_copy(whole);

                json_object_del(row, column);
                assert_int_equal(principal_decode(row, &(Principal) {}, &(Fault) {}), -EBADMSG);
        }
}

int main(void) {
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(test_every_action_is_listed_here),
                cmocka_unit_test(test_every_action_for_every_key),
                cmocka_unit_test(test_each_action_asks_for_the_right_credential),
                cmocka_unit_test(test_a_refusal_names_every_scope_that_is_needed),
                cmocka_unit_test(test_a_bounded_key_has_only_the_actions_that_keep_to_its_own),
                cmocka_unit_test(test_a_principal_has_what_its_row_says),
                cmocka_unit_test(test_a_row_that_lacks_a_column_gives_no_principal),
        };
        return cmocka_run_group_tests(tests, NULL, NULL);
}
