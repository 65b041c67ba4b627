/* input.c: see input.h. */
#include "input.h"

#include "lib/base/file.h"
#include "lib/base/text.h"
#include "report.h"

#define DOCUMENT_MAX (2 * MIB)
#define SECRET_MAX (64 * KIB)

int input_load(const char *path, size_t max, Buffer *out) {
        int r = streq(path, "-") ? file_load_fd(STDIN_FILENO, max, out) : file_load(path, max, out);

        return r < 0 ? report(r, "cannot read %s: %s", path, strerror(-r)) : 0;
}

int input_json(const char *path, json_t **ret) {
        auto_buffer Buffer text = {};
        json_error_t error;

        int r = input_load(path, DOCUMENT_MAX, &text);
        if (r < 0)
                return r;
        if (startswith(buffer_data(&text), BYTE_ORDER_MARK))
                buffer_consume(&text, strlen(BYTE_ORDER_MARK));

        *ret = json_loadb(buffer_data(&text), text.size, JSON_REJECT_DUPLICATES, &error);
        return *ret ? 0
                    : report(-EINVAL, "%s, line %d: this is not JSON in UTF-8: %s", path, error.line,
                             error.text);
}

int input_secret(json_t *object, const char *key) {
        auto_buffer Buffer text = {};

        int r = isatty(STDIN_FILENO) ? buffer_printf(&text, "%s", getpass(FORMAT("The %s: ", key)) ?: "")
                                     : file_load_fd(STDIN_FILENO, SECRET_MAX, &text);
        if (r < 0)
                return report(r, "cannot read the %s: %s", key, strerror(-r));

        while (text.size > 0 && strchr("\r\n", buffer_data(&text)[text.size - 1]))
                text.size--;
        if (text.size == 0)
                return report(-EINVAL, "give the %s on standard input", key);
        if (json_object_set_new(object, key, json_stringn(buffer_data(&text), text.size)) < 0)
                return report(-EINVAL, "a %s must be printable ASCII", key);
        return 0;
}

int input_line(json_t *object, const char *key, const char *noun) {
        auto_free char *line = NULL;

        if (isatty(STDIN_FILENO))
                line = strdup(getpass(FORMAT("The %s: ", noun)) ?: "");
        else if (getline(&line, &(size_t) { 0 }, stdin) < 0)
                return report(-EINVAL, "give the %s as a line on standard input", noun);

        if (!line || json_object_set_new(object, key, json_stringn(line, strcspn(line, "\r\n"))) < 0)
                return report(-EINVAL, "the %s must be UTF-8", noun);
        return 0;
}
