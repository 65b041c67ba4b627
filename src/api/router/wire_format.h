/* wire_format.h: what the router needs to know about one of the APIs: where its routes are, how its
 * credentials, parameters and bodies arrive, and how it words a fault. router.c calls the functions in the
 * order in which they stand here. Those that return an int fail through the caller's fault. */
#pragma once

#include "api/router/route.h"
#include "lib/base/text.h"

typedef struct PathMatch PathMatch;

typedef struct WireFormat {
        const char *name; /* In the metrics and the journal. */

        const Route *const *const *tables; /* Ends with NULL. The first route that matches is taken. */
        const char *const *prefixes;       /* Of the routes' paths. Ends with NULL, or is NULL for none. */
        const char *admin_prefix;
        const char *optional_prefix; /* For a format with no others: a path may begin with this. */
        /* Routes are matched against the path as it was sent. A parameter may then hold a colon or an escaped
         * slash, and reaches take_parameters() with its escapes. */
        bool matches_escaped_path;

        /* Optional. What the metrics and the journal call a route, if not its template. */
        Name (*label)(const Route *route);

        /* Fails for a request that no route matches. allowed lists the methods that its path has routes for.
         */
        int (*refuse_unmatched)(Call *call, const char *allowed);

        /* Finds the API key in the request's headers, or says how to send one. */
        int (*find_key)(Call *call, const char **ret);

        /* Optional. Checks the parameters of the path, and stores them in the call. */
        int (*take_parameters)(Call *call, const PathMatch *parameters);

        /* Each finds and checks one kind of token, and makes the caller its holder. */
        int (*authenticate_token[AUTH_COUNT])(Call *call);

        /* Optional. Reads the body and checks it against the route's schema, unless the handler reads it. */
        int (*take_body)(Call *call);

        /* Optional. The last check before the handler. */
        int (*before_handler)(Call *call);

        /* Answers, if nothing has yet. The result is the handler's, or that of the step which failed. */
        void (*finish)(Call *call, int result);
} WireFormat;
