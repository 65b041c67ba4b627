/* id.c: formats and parses IDs that have a prefix. */
#include "api/router/id.h"

json_t *id_to_json(const char *prefix, const char *uuid) {
        return uuid ? json_sprintf("%s%s", prefix, uuid) : json_null();
}

int id_parse(const char *prefix, const char *text, const char *name, Uuid *ret, Fault *fault) {
        if (uuid_parse(startswith(text, prefix), ret) < 0)
                return fail_field(fault, FAULT_INVALID, name, "%s must be %s%sa UUID", name, prefix,
                                  prefix[0] ? " and " : "");
        return 0;
}

const char *checkpoint_reference(const char *text) {
        const char *rest = startswith(text, CHECKPOINT_PREFIX);

        return uuid_parse(rest, &(Uuid) {}) >= 0 ? rest : text;
}

int checkpoint_label_check(const char *label, Fault *fault) {
        if (uuid_parse(checkpoint_reference(label), &(Uuid) {}) >= 0)
                return fail_field(fault, FAULT_INVALID, "label", "a label must not look like an ID");
        return 0;
}
