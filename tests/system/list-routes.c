/* list-routes.c: prints the route tables of space-api, a line for each route, so that test_every_route.py
 * cannot leave one out. A route is spelled as in the metrics, after its prefix. */
#include <stdio.h>

#include "api/e2b/format.h"
#include "api/native/format.h"
#include "api/router/match.h"

static void print_routes(const WireFormat *format) {
        for_each_route(route, format->tables) {
                Name label = route_label(format, route);
                const char *prefix = !format->prefixes || (route->flags & ROUTE_AT_ROOT) ? ""
                                     : action_rule(route->action)->needs_admin ? format->admin_prefix
                                                                               : format->prefixes[0];

                printf("%s %s%s\n", route->method, prefix, label.text);
                if (format->optional_prefix)
                        printf("%s %s%s\n", route->method, format->optional_prefix, label.text);
                if (route->operator_action != ACTION_NONE)
                        printf("%s %s%s\n", route->method, format->admin_prefix, label.text);
        }
}

int main(void) {
        print_routes(&native_format);
        print_routes(&e2b_format);
        return fflush(stdout) == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
