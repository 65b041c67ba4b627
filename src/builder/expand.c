/* expand.c: expands variables in the manner of a shell. */
#include "builder/expand.h"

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

/* Expands the variable at the dollar sign that *text points to, and moves *text past it. */
static int expand_variable(Expansion *expansion, const char **text, const char *end, int depth) {
        const char *start = *text,
                   *brace = start + 1 < end && start[1] == '{' ? find_closing_brace(start + 1, end) : NULL;
        const char *name = start + (brace ? 2 : 1), *rest = MIN(name + strspn(name, LETTERS DIGITS "_"), end);
        const char *value =
                json_string_value(json_object_getn(expansion->variables, name, (size_t) (rest - name)));
        const char *sign = brace && rest < brace ? rest + (*rest == ':') : NULL;
        bool is_set = value && (value[0] || sign == rest);

        *text = brace ? brace + 1 : rest;
        if (rest == name || (sign ? !strchr("-+", *sign) : !value && expansion->keeps_unknown))
                return buffer_append(&expansion->out, start, (size_t) (*text - start));
        if (sign && (*sign == '+') == is_set)
                return expand_range(expansion, sign + 1, brace, depth + 1);
        return value && (!sign || is_set) ? buffer_append_text(&expansion->out, value) : 0;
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
