/* unit.h: cmocka, with the headers that it needs first. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include "lib/base/fault.h"
#undef fail /* cmocka has its own. */

#include <cmocka.h>

#include "lib/base/json.h"
#include "lib/base/text.h"

/* JSON written with single quotes, which need no escaping in C. */
static inline char *requote(const char *text) {
        char *copy = strdup(text);

        assert_non_null(copy);
        for (char *p = copy; p && *p; p++)
                if (*p == '\'')
                        *p = '"';
        return copy;
}

static inline json_t *parse(const char *text) {
        auto_free char *quoted = requote(text);
        json_t *value = json_loads(quoted, 0, NULL);

        assert_non_null(value);
        return value;
}
