/* header.h: HTTP headers that keep their order and their spelling, each an array of a name and a value. */
#pragma once

#include <strings.h>

#include "lib/base/json.h"

static inline json_t *header_line(const char *name, const char *value) {
        return json_pack("[oo]", json_string_nocheck(name), json_string_nocheck(value ? value : ""));
}

static inline const char *line_name(const json_t *line) {
        return json_string_value(json_array_get(line, 0));
}

static inline const char *line_value(const json_t *line) {
        return json_string_value(json_array_get(line, 1));
}

/* Whether a comma-separated list, which may be NULL, has the token in any case. */
static inline bool token_is_listed(const char *list, const char *token) {
        while (list && *(list += strspn(list, ", \t"))) {
                size_t length = strcspn(list, ", \t");

                if (length == strlen(token) && strncasecmp(list, token, length) == 0)
                        return true;
                list += length;
        }
        return false;
}

/* The first value with that name, or NULL. */
static inline const char *lines_find(const json_t *lines, const char *name) {
        for_each_item(line, lines)
                if (strcasecmp(line_name(line), name) == 0)
                        return line_value(line);
        return NULL;
}
