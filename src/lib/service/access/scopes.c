/* scopes.c: parses scopes, and compares those that a key has with those that are needed. */
#include "lib/service/access/scopes.h"

#include "lib/base/text.h"

static const char *const areas[SCOPE_AREAS] = {
        "sandboxes:", "templates:", "volumes:", "secrets:", "events:", "metrics:", "admin:",
};
static const char *const levels[] = { "read", "exec", "write" };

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

        if (!scopes->is_limited)
                return true;

        char *rest = FORMAT("%s", wanted);
        for (const char *name; (name = strsep(&rest, " ")) && name[0];)
                if (!parse(name, &area, &level) || scopes->levels[area] < level)
                        return false;
        return true;
}
