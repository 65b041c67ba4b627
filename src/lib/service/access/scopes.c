/* scopes.c: see scopes.h. */
#include "lib/service/access/scopes.h"

#include <fnmatch.h>

#include "lib/base/text.h"

static const char *const areas[SCOPE_AREAS] = {
        "sandboxes:", "templates:", "volumes:", "secrets:", "events:", "metrics:", "admin:",
};
static const char *const levels[] = { "read", "exec", "write" };

typedef struct Rule {
        const char *path, *to_get, *to_change;
} Rule;

#define READ_OR_WRITE(area) area ":read", area ":write"
#define ALWAYS(scope) scope, scope

/* The first that matches counts. A GET that hands out a token or a secret wants what that would allow. */
/* clang-format off */
static const Rule tenant_rules[] = {
        { "/sandboxes/*/commands",   ALWAYS("sandboxes:exec") },
        { "/sandboxes/*/connect",    ALWAYS("sandboxes:exec") },
        { "/sandboxes/*/files:*",    ALWAYS("sandboxes:exec") },
        { "/sandboxes/*/ports*",     ALWAYS("sandboxes:exec") },
        { "/sandboxes/*/processes*", ALWAYS("sandboxes:exec") },
        { "/sandboxes/*sessions*",   ALWAYS("sandboxes:exec") },
        { "/sandboxes/#/snapshots",  ALWAYS("sandboxes:write templates:write") },
        { "/sandboxes*",             READ_OR_WRITE("sandboxes") },
        { "/network-log",            READ_OR_WRITE("sandboxes") },
        { "/templates/*/files/*",    ALWAYS("templates:write") },
        { "/template*",              READ_OR_WRITE("templates") },
        { "/snapshots",              READ_OR_WRITE("templates") },
        { "/blobs",                  READ_OR_WRITE("templates") },
        { "/volumes/[*]",            ALWAYS("volumes:write") },
        { "/volumes*",               READ_OR_WRITE("volumes") },
        { "/credential-references*", READ_OR_WRITE("secrets") },
        { "/secrets*",               READ_OR_WRITE("secrets") },
        { "/events",                 READ_OR_WRITE("events") },
        { "/usage",                  READ_OR_WRITE("events") },
        { "/webhooks*",              READ_OR_WRITE("events") },
        { "/auth/*",                 ALWAYS("") },
        { "/egress-profiles",        "", NULL },
        { "/limits",                 "", NULL },
        { "/openapi*",               "", NULL },
        { "/operations/*",           "", NULL },
        { "/status",                 "", NULL },
        { "/whoami",                 "", NULL },
        { "*",                       NULL, NULL },
};

static const Rule admin_rules[] = {
        { "/metrics",                ALWAYS("metrics:read") },
        { "/egress",                 ALWAYS("admin:write") },
        { "/node/recovery-key",      ALWAYS("admin:write") },
        { "*",                       READ_OR_WRITE("admin") },
};
/* clang-format on */

static bool parse(const char *name, size_t *ret_area, uint8_t *ret_level) {
        for (size_t area = 0; area < SCOPE_AREAS; area++)
                for (size_t level = 0; level < ELEMENTSOF(levels); level++)
                        if (streq(startswith(name, areas[area]), levels[level])) {
                                *ret_area = area;
                                *ret_level = (uint8_t) (level + 1);
                                return true;
                        }
        return false;
}

Scopes scopes_parse(const json_t *names) {
        Scopes scopes = { .is_limited = names };
        size_t area;
        uint8_t level;

        for_each_text(name, names)
                if (parse(name, &area, &level))
                        scopes.levels[area] = MAX(scopes.levels[area], level);
        return scopes;
}

bool scopes_allow(const Scopes *scopes, const char *wanted) {
        size_t area;
        uint8_t level;

        if (!scopes->is_limited || !wanted)
                return !scopes->is_limited;

        char *rest = FORMAT("%s", wanted);
        for (const char *name; (name = strsep(&rest, " ")) && name[0];)
                if (!parse(name, &area, &level) || scopes->levels[area] < level)
                        return false;
        return true;
}

int scopes_require(const Scopes *scopes, const char *wanted, Fault *fault) {
        if (scopes_allow(scopes, wanted))
                return 0;

        fault_set(fault, FAULT_FORBIDDEN, "this needs a key with %s%s", wanted ? "the scope " : "no scopes",
                  wanted ? wanted : "");
        fault_add_detail(fault, "reason", "missing_scope");
        fault_add_detail(fault, "scope", wanted ? wanted : "");
        return FAULTED;
}

const char *scopes_for_route(const char *method, const char *path, bool is_admins) {
        const Rule *rule = is_admins ? admin_rules : tenant_rules;

        if (startswith(path, "/v2/") || startswith(path, "/v3/"))
                path += strlen("/v2");
        while (fnmatch(rule->path, path, 0) != 0)
                rule++;
        return streq(method, "GET") ? rule->to_get : rule->to_change;
}
