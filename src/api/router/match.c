/* match.c: the one matcher behind the routes of every wire format. */
#include "api/router/match.h"

/* Matches the template against the start of the path, and returns the rest of the path, or NULL. A parameter
 * runs up to the first of the characters in ends. */
static const char *match_start(const char *template, const char *path, const char *ends, PathMatch *ret) {
        ret->count = 0;

        while (*template) {
                if (*template != '{') {
                        if (*template != *path)
                                return NULL;
                        template ++;
                        path++;
                        continue;
                }

                const char *name = template + 1;
                size_t name_length = strcspn(name, "}"), length = strcspn(path, ends);
                if (length == 0 || ret->count == ELEMENTSOF(ret->parameters))
                        return NULL;

                typeof(ret->parameters[0]) *parameter = &ret->parameters[ret->count++];
                text_set(parameter->name, "%.*s", (int) name_length, name);
                text_set(parameter->value, "%.*s", length < sizeof(parameter->value) ? (int) length : 0,
                         path);
                template = name + name_length + 1;
                path += length;
        }
        return path;
}

bool path_match(const char *template, const char *path, PathMatch *ret) {
        return streq(match_start(template, path, "/:", ret), "");
}

static bool escaped_path_match(const char *template, const char *target, PathMatch *ret) {
        const char *rest = match_start(template, target, "/?", ret);
        if (!rest || (*rest != '\0' && *rest != '?'))
                return false;

        for (size_t i = 0; i < ret->count; i++)
                if (ret->parameters[i].value[0] == '\0')
                        return false;
        return true;
}

/* What follows a proxy's own path belongs to the guest. It is not looked at, and need not decode. */
static bool proxy_path_match(const char *template, const char *target, PathMatch *ret) {
        const char *rest = match_start(template, target, "/:", ret);

        return rest && (*rest == '\0' || *rest == '/' || *rest == '?');
}

/* Returns the path without the route's prefix, or NULL if it has none of them. */
static const char *strip_prefix(const WireFormat *format, const Route *route, const char *path,
                                Action *ret_action) {
        *ret_action = route->action;
        if (format->optional_prefix)
                return startswith(path, format->optional_prefix) ?: path;
        if (!format->prefixes || (route->flags & ROUTE_AT_ROOT))
                return path;

        const char *rest = startswith(path, format->admin_prefix);
        if (action_rule(route->action)->needs_admin)
                return rest;
        if (rest && route->operator_action != ACTION_NONE) {
                *ret_action = route->operator_action;
                return rest;
        }

        for (const char *const *prefix = format->prefixes; *prefix; prefix++) {
                rest = startswith(path, *prefix);
                if (rest)
                        return rest;
        }
        return NULL;
}

static bool route_has_path(const WireFormat *format, const Route *route, const RequestLine *line,
                           RouteMatch *match) {
        bool proxies = route->flags & ROUTE_PROXIES;
        const char *path = strip_prefix(format, route,
                                        proxies || format->matches_escaped_path ? line->target : line->path,
                                        &match->action);

        if (!path)
                return false;
        if (proxies)
                return proxy_path_match(route->path, path, &match->parameters);
        if (format->matches_escaped_path)
                return escaped_path_match(route->path, path, &match->parameters);
        return path_match(route->path, path, &match->parameters);
}

bool route_find(const WireFormat *format, const RequestLine *line, RouteMatch *ret) {
        *ret = (RouteMatch) {};

        for_each_route(route, format->tables) {
                if (!route_has_path(format, route, line, ret))
                        continue;
                if ((route->flags & ROUTE_ANY_METHOD) || streq(route->method, line->method)) {
                        ret->route = route;
                        return true;
                }
                text_set(ret->allowed, "%s",
                         FORMAT("%s%s%s", ret->allowed, ret->allowed[0] ? ", " : "", route->method));
        }

        ret->action = ACTION_NONE;
        return false;
}

Name route_label(const WireFormat *format, const Route *route) {
        Name label;

        if (format->label)
                return format->label(route);
        text_set(label.text, "%s", route->path);
        return label;
}
