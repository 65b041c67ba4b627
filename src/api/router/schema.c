/* schema.c: checks a JSON value against one of the schemas that are built into the program.
 *
 * The checker walks the value and its schema together, and keeps track of where it is, so that a refusal can
 * name the field. Its recursion is bounded by the schemas, none of which refers to itself. */
#include "api/router/schema.h"

#include <inttypes.h>
#include <regex.h>

#include "lib/base/monitor.h"
#include "lib/base/text.h"
#include "lib/task/offload.h"
#include "lib/task/task.h"

#define BODY_VALUES_MAX 65536

/* The build makes these from src/api/schemas. */
extern const char native_schemas_text[], e2b_schemas_text[];

/* Where a value is. The field is the path down to the first map key or array index. */
typedef struct Place {
        char path[192];
        size_t field_length;
        bool inside_collection;
} Place;

static int check(const json_t *schema, json_t *value, const Place *place, Fault *fault);

json_t *schemas(void) {
        static json_t *loaded;

        if (!loaded)
                loaded = json_loads(native_schemas_text, JSON_REJECT_DUPLICATES, NULL);
        return loaded;
}

static const json_t *find_schema(const char *name) {
        static json_t *of_e2b;

        if (!startswith(name, "E2b"))
                return field(schemas(), name);

        IN_MONITOR;
        if (!of_e2b)
                of_e2b = json_loads(e2b_schemas_text, JSON_REJECT_DUPLICATES, NULL);
        return field(of_e2b, name);
}

static Place place_below(const Place *parent, const char *step, bool is_property) {
        Place place = *parent;

        text_set(place.path, "%.120s%s%.64s", parent->path, is_property && parent->path[0] ? "." : "", step);
        place.inside_collection |= !is_property;
        if (!place.inside_collection)
                place.field_length = strlen(place.path);
        return place;
}

static int refuse(const Place *place, FaultKind kind, const char *complaint, Fault *fault) {
        if (place->path[0] == '\0')
                return fail(fault, kind, "the body %s", complaint);

        return fail_field(fault, kind, FORMAT("%.*s", (int) place->field_length, place->path), "%s %s",
                          place->path, complaint);
}

static const char *type_name(const json_t *value) {
        static const char *const names[] = {
                [JSON_OBJECT] = "object",   [JSON_ARRAY] = "array", [JSON_STRING] = "string",
                [JSON_INTEGER] = "integer", [JSON_REAL] = "number", [JSON_TRUE] = "boolean",
                [JSON_FALSE] = "boolean",   [JSON_NULL] = "null",
        };
        return names[json_typeof(value)];
}

static int refuse_choice(const Place *place, const char *format, const json_t *allowed, const char *given,
                         Fault *fault) {
        auto_free char *list = json_dumps(allowed, JSON_ENCODE_ANY);
        return refuse(place, FAULT_SHAPE, FORMAT(format, list ? list : "", given), fault);
}

static int check_bounds(const json_t *schema, const char *min_key, const char *max_key, int64_t value,
                        const char *verb, const char *unit, const Place *place, Fault *fault) {
        int64_t min = field_int_or(schema, min_key, INT64_MIN),
                max = field_int_or(schema, max_key, INT64_MAX);
        if (value >= min && value <= max)
                return 0;
        if (max == 0)
                return refuse(place, FAULT_INVALID, "is not supported by this node, and must be empty",
                              fault);

        return refuse(place, FAULT_INVALID,
                      FORMAT("must %s at %s %" PRId64 "%s, not %" PRId64, verb,
                             value < min ? "least" : "most", value < min ? min : max, unit, value),
                      fault);
}

static bool matches(const char *pattern, const char *text) {
        /* The last one is kept, since a map's keys come one after another. */
        static thread_local const char *compiled_pattern;
        static thread_local regex_t compiled;

        if (compiled_pattern != pattern) {
                if (compiled_pattern)
                        regfree(&compiled);
                compiled_pattern =
                        regcomp(&compiled, pattern, REG_EXTENDED | REG_NOSUB) == 0 ? pattern : NULL;
        }
        return compiled_pattern && regexec(&compiled, text, 0, NULL, 0) == 0;
}

static int check_string(const json_t *schema, const json_t *value, const Place *place, Fault *fault) {
        const char *text = json_string_value(value), *pattern = field_text(schema, "pattern");
        size_t length = json_string_length(value);

        if (strlen(text) != length)
                return refuse(place, FAULT_INVALID, "must not hold a NUL character", fault);
        if (field(schema, "enum") && !array_has_text(field(schema, "enum"), text))
                return refuse_choice(place, "must be one of %s, not \"%.64s\"", field(schema, "enum"), text,
                                     fault);

        int r = check_bounds(schema, "minLength", "maxLength", (int64_t) length, "have", " bytes", place,
                             fault);
        if (r >= 0 && pattern && !matches(pattern, text))
                return refuse(place, FAULT_INVALID, FORMAT("must match %s", pattern), fault);
        return r;
}

static int check_array(const json_t *schema, json_t *array, const Place *place, Fault *fault) {
        size_t count = json_array_size(array), bytes = 0;

        int r = check_bounds(schema, "minItems", "maxItems", (int64_t) count, "have", " entries", place,
                             fault);
        for (size_t i = 0; r >= 0 && i < count; i++) {
                Place below = place_below(place, FORMAT("[%zu]", i), false);
                r = check(field(schema, "items"), json_array_get(array, i), &below, fault);
                bytes += json_string_length(json_array_get(array, i)) + (i > 0);
        }
        return r < 0 ? r
                     : check_bounds(schema, "", "x-max-bytes", (int64_t) bytes, "have", " bytes in all",
                                    place, fault);
}

static int check_map(const json_t *schema, json_t *map, const Place *place, Fault *fault) {
        size_t bytes = 0;
        const char *key;
        json_t *value;

        int r = check_bounds(schema, "", "maxProperties", (int64_t) json_object_size(map), "have", " entries",
                             place, fault);
        json_object_foreach(map, key, value) {
                if (r < 0)
                        break;

                auto_json json_t *name = json_string(key);
                Place of_name = place_below(place, FORMAT(" key \"%.48s\"", key), false);
                Place of_value = place_below(place, FORMAT("[\"%.48s\"]", key), false);

                r = name ? check(field(schema, "propertyNames"), name, &of_name, fault) : -ENOMEM;
                if (r >= 0)
                        r = check(field(schema, "additionalProperties"), value, &of_value, fault);
                bytes += strlen(key) + json_string_length(value);
        }
        return r < 0 ? r
                     : check_bounds(schema, "", "x-max-bytes", (int64_t) bytes, "have", " bytes in all",
                                    place, fault);
}

static int check_object(const json_t *schema, json_t *object, const Place *place, Fault *fault) {
        const json_t *properties = field(schema, "properties"), *required;
        const char *key;
        json_t *value;
        void *next;
        size_t i;

        json_array_foreach(field(schema, "required"), i, required)
                if (!field(object, json_string_value(required))) {
                        Place below = place_below(place, json_string_value(required), true);
                        return refuse(&below, FAULT_SHAPE, "is required", fault);
                }

        json_object_foreach_safe(object, next, key, value) {
                Place below = place_below(place, key, true);

                if (!field(properties, key) && json_is_false(field(schema, "additionalProperties")))
                        return refuse(&below, FAULT_SHAPE, "is not a known field", fault);
                if (!field(properties, key) || json_is_null(value)) {
                        json_object_del(object, key);
                        continue;
                }

                int r = check(field(properties, key), value, &below, fault);
                if (r < 0)
                        return r;
        }
        return 0;
}

static int check(const json_t *schema, json_t *value, const Place *place, Fault *fault) {
        const char *reference = startswith(field_text(schema, "$ref"), SCHEMA_REF_PREFIX);
        if (reference)
                schema = find_schema(reference);
        if (!schema)
                return -ENOENT;

        task_yield();
        if (!field_is(schema, "type", type_name(value)) &&
            !array_has_text(field(schema, "type"), type_name(value)))
                return refuse_choice(place, "must be of type %s, not \"%s\"", field(schema, "type"),
                                     type_name(value), fault);

        if (field_bool(schema, "x-opaque"))
                return 0;
        if (json_is_string(value))
                return check_string(schema, value, place, fault);
        if (json_is_integer(value))
                return check_bounds(schema, "minimum", "maximum", json_integer_value(value), "be", "", place,
                                    fault);
        if (json_is_array(value))
                return check_array(schema, value, place, fault);
        if (json_is_object(value))
                return field(schema, "propertyNames") ? check_map(schema, value, place, fault)
                                                      : check_object(schema, value, place, fault);
        return 0;
}

int schema_check(const char *name, json_t *value, const char *path, Fault *fault) {
        Place place = { .field_length = strcspn(path, ".["), .inside_collection = true };

        text_set(place.path, "%s", path);
        return check(find_schema(name), value, &place, fault);
}

int schema_check_body(const json_t *schema, json_t *body, Fault *fault) {
        return check(schema, body, &(Place) {}, fault);
}

typedef struct Parsing {
        const char *text;
        size_t size;
        json_t **ret;
        Fault *fault;
} Parsing;

static int parse(void *userdata) {
        const Parsing *parsing = userdata;
        const char *text = parsing->text;
        size_t size = parsing->size;
        char key[JSON_SCAN_KEY_SIZE];
        const Place top = {};
        json_error_t error = {};

        int r = json_scan(text, size, BODY_VALUES_MAX, key);
        *parsing->ret = r < 0 ? NULL : json_loadb(text, size, JSON_ALLOW_NUL | JSON_DECODE_ANY, &error);

        /* jansson takes a NUL byte after the value for the end of the text. */
        if (*parsing->ret)
                return memchr(text, '\0', size)
                               ? refuse(&top, FAULT_INVALID, "must not hold a NUL byte", parsing->fault)
                               : 0;

        if (r >= 0)
                (void) json_scan(text, MIN((size_t) MAX(error.position, 0), size), SIZE_MAX, key);

        Place place = place_below(&top, key, true);
        return refuse(&place, FAULT_INVALID,
                      r == -ELOOP   ? FORMAT("is nested more than %d deep", JSON_DEPTH_MAX)
                      : r == -E2BIG ? FORMAT("has more than %d values", BODY_VALUES_MAX)
                                    : FORMAT("is not valid JSON: %s (line %d, column %d)", error.text,
                                             error.line, error.column),
                      parsing->fault);
}

int schema_parse(const char *name, const char *text, size_t size, json_t **ret, Fault *fault) {
        auto_large_json json_t *body = NULL;

        int r = offload_if(size > OFFLOAD_SIZE, parse, &(Parsing) { text, size, &body, fault });
        if (r >= 0)
                r = schema_check_body(find_schema(name), body, fault);
        if (r < 0)
                return r;

        *ret = TAKE_PTR(body);
        return 0;
}
