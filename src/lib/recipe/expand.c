/* expand.c: see expand.h. */
#include "lib/recipe/expand.h"

#include "lib/base/buffer.h"
#include "lib/base/text.h"

#define RESULT_MAX (128 * KIB)
#define DEPTH_MAX 8

typedef struct Expansion {
        const json_t *variables;
        bool keeps_unknown;
        Buffer out;
} Expansion;

static int expand_range(Expansion *expansion, const char *text, const char *end, int depth);

static const char *find_closing_brace(const char *text, const char *end) {
        for (int open = 0; text < end; text++) {
                open += (*text == '{') - (*text == '}');
                if (open == 0)
                        return text;
        }
        return NULL;
}

/* From a dollar sign. Moves past what it has dealt with. */
static int expand_variable(Expansion *expansion, const char **text, const char *end, int depth) {
        const char *start = *text,
                   *brace = start + 1 < end && start[1] == '{' ? find_closing_brace(start + 1, end) : NULL;
        const char *name = start + (brace ? 2 : 1), *rest = MIN(name + strspn(name, LETTERS DIGITS "_"), end);
        const char *value =
                json_string_value(json_object_getn(expansion->variables, name, (size_t) (rest - name)));
        const char *operator= brace && rest<brace ? rest + (*rest == ':') : NULL;
        bool is_set = value && (value[0] || operator== rest);

        *text = brace ? brace + 1 : rest;
        if (rest == name || (operator? !strchr("-+", *operator) : !value && expansion->keeps_unknown))
                return buffer_append(&expansion->out, start, (size_t) (*text - start));
        if (operator&&(*operator== '+') == is_set)
                return expand_range(expansion, operator+ 1, brace, depth + 1);
        return value && (!operator|| is_set) ? buffer_append_text(&expansion->out, value) : 0;
}

static int expand_range(Expansion *expansion, const char *text, const char *end, int depth) {
        int r = depth > DEPTH_MAX ? -ELOOP : 0;

        while (r >= 0 && text < end) {
                if (*text == '$')
                        r = expand_variable(expansion, &text, end, depth);
                else {
                        text += *text == '\\' && text + 1 < end && strchr("$\\", text[1]);
                        r = buffer_append(&expansion->out, text++, 1);
                }
                if (expansion->out.size > RESULT_MAX)
                        return -E2BIG;
        }
        return r;
}

json_t *expand(const char *text, const json_t *variables, bool keeps_unknown) {
        Expansion expansion = { variables, keeps_unknown, .out = {} };

        int r = text ? expand_range(&expansion, text, text + strlen(text), 0) : -EINVAL;
        auto_buffer Buffer out = expansion.out;
        return r < 0 ? NULL : json_stringn(buffer_data(&out), out.size);
}
