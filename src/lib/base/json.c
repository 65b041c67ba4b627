/* json.c: helpers for jansson, and the scan that bounds untrusted JSON before it is parsed. */
#include "lib/base/json.h"

#include "lib/base/buffer.h"

json_t *json_pick_list(const json_t *object, const char *const *keys) {
        auto_json json_t *result = json_object();

        for (; *keys; keys++) {
                json_t *value = json_object_get(object, *keys);
                if (json_object_set(result, *keys, value ? value : json_null()) < 0)
                        return NULL;
        }
        return TAKE_PTR(result);
}

char *json_join(const json_t *array, const char *separator, char *out, size_t size) {
        out[0] = '\0';
        for_each_text(text, array) {
                strlcat(out, out[0] ? separator : "", size);
                strlcat(out, text, size);
        }
        return out;
}

json_t *json_merge(json_t *object, json_t *more) {
        if (json_object_update_new(object, more) < 0) {
                json_decref(object);
                return NULL;
        }
        return object;
}

static int scan(const char *text, size_t size, size_t max_values, char *key, size_t *ret_values) {
        size_t depth = 0, values = 0, string_start = 0, string_end = 0;

        if (key)
                key[0] = '\0';

        for (size_t i = 0; i < size; i++) {
                char c = text[i];

                if (c == '"') {
                        string_start = ++i;
                        while (i < size && text[i] != '"')
                                i += text[i] == '\\' ? 2 : 1;
                        string_end = MIN(i, size);
                } else if (c == '{' || c == '[') {
                        values++;
                        if (++depth > JSON_DEPTH_MAX)
                                return -ELOOP;
                } else if ((c == '}' || c == ']') && depth > 0)
                        depth--;
                else if (c == ',') {
                        values++;
                        if (key && depth == 1)
                                key[0] = '\0';
                } else if (c == ':' && key && depth == 1) {
                        size_t length = MIN(string_end - string_start, JSON_SCAN_KEY_SIZE - 1);
                        memcpy(key, text + string_start, length);
                        key[length] = '\0';
                }

                if (values > max_values)
                        return -E2BIG;
        }
        *ret_values = values;
        return 0;
}

int json_scan(const char *text, size_t size, size_t max_values, char key[JSON_SCAN_KEY_SIZE]) {
        size_t values;

        return scan(text, size, max_values, key, &values);
}

size_t json_estimate_size(const char *text, size_t size, size_t max_values) {
        size_t values = 0;

        (void) scan(text, size, max_values, NULL, &values);
        return size + (values + 1) * JSON_VALUE_COST;
}

json_t *json_load_untrusted(const char *text, size_t size, size_t max_values) {
        return json_scan(text, size, max_values, NULL) < 0 ? NULL : json_loadb(text, size, 0, NULL);
}

/* Returns the size of the UTF-8 character at the start, or 0 if jansson does not accept it. */
static size_t character_size(const char *bytes, size_t left) {
        uint8_t first = (uint8_t) bytes[0];
        size_t size = first >= 0xf0 ? 4 : first >= 0xe0 ? 3 : 2;

        if (first < 0x80)
                return first != 0;

        auto_json json_t *character = size <= left ? json_stringn(bytes, size) : NULL;
        return character ? size : 0;
}

json_t *json_text_lossy(const char *bytes, size_t size) {
        auto_buffer Buffer text = {};

        for (size_t done = 0; done < size;) {
                size_t next = character_size(bytes + done, size - done);

                if ((next > 0 ? buffer_append(&text, bytes + done, next)
                              : buffer_append_text(&text, "\xef\xbf\xbd")) < 0)
                        return NULL;
                done += MAX(next, 1);
        }
        return json_stringn(buffer_data(&text), text.size);
}
