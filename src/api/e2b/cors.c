/* cors.c: the headers of the Fetch standard's CORS protocol. */
#include "api/e2b/cors.h"

#include "api/router/match.h"

bool cors_answer_preflight(const WireFormat *format, HttpRequest *http) {
        if (!streq(http_method(http), "OPTIONS"))
                return false;

        RequestLine line = { .method = http_header(http, "access-control-request-method"),
                             .target = http_target(http),
                             .path = http_path(http) };
        if (!line.method || !route_find(format, &line, &(RouteMatch) {}))
                return false;

        cors_allow(http);
        http_add_header(http, "Access-Control-Allow-Methods", "*");
        /* The wildcard stands for every header but this one. */
        http_add_header(http, "Access-Control-Allow-Headers", "*, Authorization");
        http_add_header(http, "Access-Control-Max-Age", "7200");
        http_respond_empty(http);
        return true;
}

void cors_allow(HttpRequest *http) {
        http_add_header(http, "Access-Control-Allow-Origin", "*");
        http_add_header(http, "Access-Control-Expose-Headers", "*");
}
