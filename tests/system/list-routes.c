/* list-routes.c: prints the route tables of space-api, a line for each route, so that test_every_route.py
 * cannot leave one out. */
#include <stdio.h>

#include "api/e2b/call.h"
#include "api/native/routes.h"

#define ADMIN_PREFIX "/admin/api/v1"

int main(void) {
        for (const Route *route = routes; route->path; route++) {
                const char *prefix = route->flags & ROUTE_AT_ROOT    ? ""
                                     : route->access == ACCESS_ADMIN ? ADMIN_PREFIX
                                                                     : "/v1";

                printf("%s %s%s\n", route->method, prefix, route->path);
                if (route->flags & ROUTE_ALSO_SHARED)
                        printf("%s " ADMIN_PREFIX "%s\n", route->method, route->path);
        }
        for (const Route *route = e2b_routes; route->path; route++)
                printf("%s %s\n", route->method, route->path);
        return fflush(stdout) == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
