/* test-routes.c: the matcher, and the real route tables of the three APIs. */
#include "api/e2b/format.h"
#include "api/mcp/server.h"
#include "api/native/format.h"
#include "api/router/match.h"
#include "lib/http/server.h"
#include "tests/unit/unit.h"

#define ROUNDS 20

static const WireFormat *const formats[] = { &native_format, &e2b_format, &envd_format, &mcp_format };

/* The request's line as the HTTP server would give it. */
static RouteMatch find(const WireFormat *format, const char *method, const char *target) {
        const char *escaped = FORMAT("%.*s", (int) strcspn(target, "?"), target);
        auto_free char *path = strcasestr(escaped, "%2f") ? NULL : http_unescape(escaped);
        RouteMatch match;

        bool is_found = route_find(format, &(RequestLine) { method, target, path }, &match);
        assert_int_equal(is_found, match.route != NULL);
        return match;
}

static void test_a_template_matches_a_whole_path(void **) {
        static const char template[] = "/a/{first}/b/{second}:go";
        PathMatch match;

        assert_true(path_match(template, "/a/x/b/y:go", &match));
        assert_int_equal(match.count, 2);
        assert_string_equal(match.parameters[1].name, "second");
        assert_string_equal(match.parameters[1].value, "y");

        assert_false(path_match(template, "/a//b/y:go", &match));
        assert_false(path_match(template, "/a/x/b/y:gone", &match));
        assert_false(path_match(template, "/a/x/b/y", &match));
        assert_false(path_match("/a/{first}", "/a/x:go", &match));
}

static void test_the_prefix_decides_the_action(void **) {
        static const struct {
                const char *method, *target;
                Action action;
        } cases[] = {
                { "GET", "/v1/templates", ACTION_READ_TEMPLATES },
                { "GET", "/api/v1/templates", ACTION_READ_TEMPLATES },
                { "GET", "/admin/api/v1/templates", ACTION_ADMIN_READ },
                { "POST", "/admin/api/v1/templates", ACTION_ADMIN_CHANGE },
                { "POST", "/%61dmin/api/v1/templates", ACTION_ADMIN_CHANGE },
                { "GET", "/admin/api/v1/egress", ACTION_ADMIN_READ_SECRETS },
                { "GET", "/metrics", ACTION_READ_METRICS },
                { "GET", "/templates", ACTION_NONE },
                { "GET", "/v1/api-keys", ACTION_NONE },
                { "GET", "/v1/metrics", ACTION_NONE },
                { "GET", "/admin/api/v1/sandboxes", ACTION_ADMIN_READ },
                { "POST", "/admin/api/v1/sandboxes", ACTION_NONE },
                { "POST", "/admin/api/v1/sandboxes/x:stop", ACTION_ADMIN_CHANGE },
                { "POST", "/admin/api/v1/sandboxes/x/commands", ACTION_NONE },
                { "GET", "/v1/templates/a%2fb", ACTION_NONE },
        };

        for (size_t i = 0; i < ELEMENTSOF(cases); i++)
                if (find(&native_format, cases[i].method, cases[i].target).action != cases[i].action)
                        fail_msg("%s %s has the wrong action", cases[i].method, cases[i].target);
}

static void test_a_wrong_method_gives_the_right_ones(void **) {
        RouteMatch match = find(&native_format, "PUT", "/v1/sandboxes/x");

        assert_null(match.route);
        assert_string_equal(match.allowed, "GET, PATCH, DELETE");
        assert_string_equal(find(&native_format, "GET", "/v1/nothing").allowed, "");
}

static void test_a_proxy_takes_any_method_and_whatever_is_below_it(void **) {
        static const char *const rests[] = { "", "/", "?a=b", "/a%2fb/proxy:c" };

        for (size_t i = 0; i < ELEMENTSOF(rests); i++) {
                RouteMatch match =
                        find(&native_format, "PROPFIND", FORMAT("/v1/sessions/x/proxy%s", rests[i]));

                assert_int_equal(match.action, ACTION_USE_SESSION);
                assert_string_equal(match.parameters.parameters[0].value, "x");
        }
        assert_null(find(&native_format, "GET", "/v1/sessions/x/proxying").route);
}

static void test_an_e2b_name_may_hold_a_colon_and_an_escaped_slash(void **) {
        RouteMatch match = find(&e2b_format, "DELETE", "/templates/team%2Fname:tag?a=b/c");

        assert_int_equal(match.action, ACTION_CHANGE_TEMPLATES);
        assert_string_equal(match.parameters.parameters[0].value, "team%2Fname:tag");
        assert_null(find(&e2b_format, "DELETE", FORMAT("/templates/%0400d", 0)).route);
}

static void test_labels_are_those_that_operators_know(void **) {
        assert_string_equal(
                route_label(&e2b_format, find(&e2b_format, "POST", "/sandboxes/x/pause").route).text,
                "/sandboxes/#/pause");
        assert_string_equal(
                route_label(&e2b_format, find(&e2b_format, "GET", "/templates/x/files/y").route).text,
                "/templates/*/files/*");
        assert_string_equal(route_label(&mcp_format, find(&mcp_format, "GET", "/mcp/").route).text, "/mcp");
}

static void test_a_sandboxs_own_name_has_no_route_that_takes_a_key(void **) {
        for_each_route(route, envd_format.tables)
                assert_int_equal(route_authentication(route), AUTH_SANDBOX_TOKEN);
}

static void check_route(const WireFormat *format, const Route *route) {
        const ActionRule *rule = action_rule(route->action);

        assert_int_not_equal(route->action, ACTION_NONE);
        assert_true(strlen(route->path) < sizeof(Name));
        if (rule->authentication != AUTH_KEY && rule->authentication != AUTH_NONE)
                assert_non_null(format->authenticate_token[rule->authentication]);
        if (rule->is_audited || action_rule(route->operator_action)->is_audited)
                assert_non_null(route->operation_id);
        if (route->operator_action != ACTION_NONE)
                assert_true(action_rule(route->operator_action)->needs_admin && !rule->needs_admin);
}

static void test_every_route_has_what_the_router_relies_on(void **) {
        for (size_t i = 0; i < ELEMENTSOF(formats); i++)
                for_each_route(route, formats[i]->tables)
                        check_route(formats[i], route);
}

/* Appends the template with a random value for each parameter, and notes the values. */
static void fill_in(const char *template, unsigned *seed, Buffer *target, PathMatch *ret) {
        static const char alphabet[] = LETTERS DIGITS "._-~{}*#@";

        *ret = (PathMatch) {};
        for (const char *next = template; *next; next++) {
                if (*next != '{') {
                        assert_true(buffer_printf(target, "%c", *next) >= 0);
                        continue;
                }

                /* It begins with a digit, so that it is none of the words in the templates. */
                char *value = ret->parameters[ret->count++].value;
                value[0] = '0';
                for (int i = rand_r(seed) % 60; i > 0; i--)
                        value[i] = alphabet[(size_t) rand_r(seed) % strlen(alphabet)];
                assert_true(buffer_printf(target, "%s", value) >= 0);
                next = strchr(next, '}');
        }
}

/* So no route hides a later one, and none matches more than its template says. */
static void check_round_trip(const WireFormat *format, const Route *route, const char *prefix, Action action,
                             unsigned *seed) {
        auto_buffer Buffer buffer = {};
        PathMatch given;

        assert_true(buffer_printf(&buffer, "%s", prefix) >= 0);
        fill_in(route->path, seed, &buffer, &given);

        const char *target = buffer_data(&buffer);
        RouteMatch match =
                find(format, route->method, rand_r(seed) % 2 ? target : FORMAT("%s?a=/b:c", target));
        if (match.route != route || match.action != action)
                fail_msg("%s %s does not find its route", route->method, target);
        assert_int_equal(match.parameters.count, given.count);
        for (size_t i = 0; i < given.count; i++)
                assert_string_equal(match.parameters.parameters[i].value, given.parameters[i].value);

        assert_null(find(format, route->method, FORMAT("/0%s", target)).route);
        if (!(route->flags & ROUTE_PROXIES))
                assert_ptr_not_equal(find(format, route->method, FORMAT("%s/0", target)).route, route);
        if (!(route->flags & ROUTE_ANY_METHOD))
                assert_null(find(format, "TRACE", target).route);
}

static void check_under_each_prefix(const WireFormat *format, const Route *route, unsigned *seed) {
        if (!format->prefixes || (route->flags & ROUTE_AT_ROOT))
                check_round_trip(format, route, "", route->action, seed);
        else if (action_rule(route->action)->needs_admin)
                check_round_trip(format, route, format->admin_prefix, route->action, seed);
        else
                for (const char *const *prefix = format->prefixes; *prefix; prefix++)
                        check_round_trip(format, route, *prefix, route->action, seed);

        if (route->operator_action != ACTION_NONE)
                check_round_trip(format, route, format->admin_prefix, route->operator_action, seed);
}

static void test_every_route_is_found_with_any_parameters(void **) {
        unsigned seed = 1;

        for (int round = 0; round < ROUNDS; round++)
                for (size_t i = 0; i < ELEMENTSOF(formats); i++)
                        for_each_route(route, formats[i]->tables)
                                check_under_each_prefix(formats[i], route, &seed);
}

int main(void) {
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(test_a_template_matches_a_whole_path),
                cmocka_unit_test(test_the_prefix_decides_the_action),
                cmocka_unit_test(test_a_wrong_method_gives_the_right_ones),
                cmocka_unit_test(test_a_proxy_takes_any_method_and_whatever_is_below_it),
                cmocka_unit_test(test_an_e2b_name_may_hold_a_colon_and_an_escaped_slash),
                cmocka_unit_test(test_labels_are_those_that_operators_know),
                cmocka_unit_test(test_a_sandboxs_own_name_has_no_route_that_takes_a_key),
                cmocka_unit_test(test_every_route_has_what_the_router_relies_on),
                cmocka_unit_test(test_every_route_is_found_with_any_parameters),
        };
        return cmocka_run_group_tests(tests, NULL, NULL);
}
