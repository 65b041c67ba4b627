/* json.h: reading fields of jansson objects. A missing or mistyped field reads as NULL, 0 or false. */
#pragma once

#include "lib/base/cleanup.h"
#include "lib/base/macro.h"

/* Treats null as missing. */
static inline json_t *field(const json_t *object, const char *key) {
        json_t *value = json_object_get(object, key);
        return json_is_null(value) ? NULL : value;
}

static inline const char *field_text(const json_t *object, const char *key) {
        return json_string_value(json_object_get(object, key));
}

static inline const char *field_text_or(const json_t *object, const char *key, const char *fallback) {
        const char *text = field_text(object, key);
        return text ? text : fallback;
}

static inline int64_t field_int(const json_t *object, const char *key) {
        return json_integer_value(json_object_get(object, key));
}

static inline int64_t field_int_or(const json_t *object, const char *key, int64_t fallback) {
        return json_is_integer(json_object_get(object, key)) ? field_int(object, key) : fallback;
}

static inline bool field_bool(const json_t *object, const char *key) {
        return json_is_true(json_object_get(object, key));
}

static inline bool field_is(const json_t *object, const char *key, const char *text) {
        return streq(field_text(object, key), text);
}

static inline bool array_has_text(const json_t *array, const char *text) {
        for (size_t i = 0; i < json_array_size(array); i++)
                if (streq(json_string_value(json_array_get(array, i)), text))
                        return true;
        return false;
}

/* Loops over the strings of an array. */
#define for_each_text(text, array)                                                                           \
        for (size_t index_##text = 0, once_##text = 1; once_##text; once_##text = 0)                         \
                for (const char *(text);                                                                     \
                     ((text) = json_string_value(json_array_get((array), index_##text))); index_##text++)

/* Loops over the values of an array. */
#define for_each_item(item, array)                                                                           \
        for (size_t index_##item = 0, once_##item = 1; once_##item; once_##item = 0)                         \
                for (json_t * (item); ((item) = json_array_get((array), index_##item)); index_##item++)

/* The strings of an array as one, cut to what fits. It lives until the enclosing block ends. */
#define JOIN(array, separator) json_join((array), (separator), (char[2048]) {}, 2048)
char *json_join(const json_t *array, const char *separator, char *out, size_t size);

/* A new object with the named fields of another; the missing ones are null. */
#define json_pick(object, ...) json_pick_list((object), (const char *const[]) { __VA_ARGS__, NULL })
json_t *json_pick_list(const json_t *object, const char *const *keys);

/* Adds the fields of the second object to the first. Consumes both; NULL if either is. */
json_t *json_merge(json_t *object, json_t *more);

#define JSON_DEPTH_MAX 32
#define JSON_VALUE_COST 128 /* Bytes, roughly, for a value and its place in an object. */

/* A cheap look at untrusted text before jansson builds a tree of it: -ELOOP if it nests deeper than
 * JSON_DEPTH_MAX, -E2BIG if it has more than about max_values values. It judges nothing else.
 * key, if not NULL, gets the top-level key in whose value the scan ended, for error messages. */
#define JSON_SCAN_KEY_SIZE 64
int json_scan(const char *text, size_t size, size_t max_values, char key[JSON_SCAN_KEY_SIZE]);
/* About how many bytes of memory the tree of that text takes, which is far more than the text if its values
 * are short. Text that json_scan() refuses counts as its own size. */
size_t json_estimate_size(const char *text, size_t size, size_t max_values);
/* Parses the text if it passes that scan. NULL otherwise, or if it is not JSON. */
json_t *json_load_untrusted(const char *text, size_t size, size_t max_values);

/* A string of any bytes. NULs, and bytes that are not UTF-8, become U+FFFD. */
json_t *json_text_lossy(const char *bytes, size_t size);
