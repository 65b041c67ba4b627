/* target.c: undoes the SDKs' escaping of a metadata filter and of a file's name. */
#include "api/e2b/target.h"

/* The SDKs escape each key and value, and then the pairs as a query. */
static json_t *unescape_twice(char *text) {
        for (char *plus = text; (plus = strchr(plus, '+'));)
                *plus = ' ';

        auto_free char *once = http_unescape(text), *twice = http_unescape(once);
        return twice ? json_string(twice) : NULL;
}

int e2b_metadata_parse(const char *given, json_t *filter, Fault *fault) {
        auto_free char *copy = strdup(given ? given : "");
        char *rest = copy;

        for (char *value; (value = strsep(&rest, "&")) && value[0];) {
                auto_json json_t *key = unescape_twice(strsep(&value, "="));

                if (!value || !key ||
                    json_object_set_new(filter, json_string_value(key), unescape_twice(value)) < 0)
                        return fail(fault, FAULT_INVALID, "metadata must be key=value pairs, joined by &");
        }
        return 0;
}

/* A form escapes only these, and not the percent sign itself. */
void e2b_filename_unescape(char *name) {
        static const char *const escapes[][2] = {
                { "%22", "\"" }, { "%0A", "\n" }, { "%0D", "\r" }, { "\\\\", "\\" }
        };
        char *out = name;

        for (const char *next = name; *next; out++) {
                const char *rest = NULL;

                *out = *next;
                for (size_t i = 0; i < ELEMENTSOF(escapes) && !rest; i++) {
                        rest = startswith(next, escapes[i][0]);
                        if (rest)
                                *out = escapes[i][1][0];
                }
                next = rest ? rest : next + 1;
        }
        *out = '\0';
}
