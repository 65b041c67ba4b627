/* match.h: finds the route for a request, by matching its path against templates such as
 * "/sandboxes/{sandbox_id}:pause". It needs nothing of a request but its first line. */
#pragma once

#include "api/router/wire_format.h"

#define PATH_PARAMETER_SIZE 400

struct PathMatch {
        size_t count;
        struct {
                char name[32];
                char value[PATH_PARAMETER_SIZE]; /* Empty if it was too long. */
        } parameters[2];
};

/* Matches a whole path whose escapes are decoded. A parameter is not empty, and ends at a slash or a colon.
 */
bool path_match(const char *template, const char *path, PathMatch *ret);

typedef struct RequestLine {
        const char *method;
        const char *target; /* The path and the query, as they were sent. */
        const char *path;   /* Decoded. NULL if that cannot be done safely. */
} RequestLine;

typedef struct RouteMatch {
        const Route *route;
        Action action; /* The route's action or its operator_action, by the path's prefix. */
        PathMatch parameters;
        char allowed[64]; /* If no route matched: the methods that would have, as for an Allow header. */
} RouteMatch;

/* False if no route matches. */
bool route_find(const WireFormat *format, const RequestLine *line, RouteMatch *ret);

/* What the metrics and the journal call the route. */
Name route_label(const WireFormat *format, const Route *route);
