/* variant.h: converts between jansson and sd-json. It is private to this library. */
#pragma once

#include <systemd/sd-varlink.h>

#include "lib/base/json.h"

#define IPC_ERROR "io.space.Failed"
#define auto_variant auto_cleanup(sd_json_variant_unrefp)

/* NULL becomes an empty object. */
static inline int variant_from_json(const json_t *value, sd_json_variant **ret) {
        auto_free char *text = value ? json_dumps(value, JSON_COMPACT) : strdup("{}");
        return text ? sd_json_parse(text, 0, ret, NULL, NULL) : -ENOMEM;
}

static inline json_t *variant_to_json(sd_json_variant *variant) {
        auto_free char *text = NULL;

        if (!variant)
                return json_object();
        return sd_json_variant_format(variant, 0, &text) < 0 ? NULL : json_loads(text, 0, NULL);
}
