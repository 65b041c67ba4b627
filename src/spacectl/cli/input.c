/* input.c: reads files, JSON and secrets from the user, and insists on UTF-8. */
#include "spacectl/cli/input.h"

#include "lib/base/file.h"
#include "lib/base/text.h"
#include "spacectl/cli/report.h"

#define DOCUMENT_MAX (2 * MIB)
#define SECRET_MAX (64 * KIB)

/* UTF-16 without a byte order mark would pass for UTF-8, were it not for its NULs. */
static int require_utf8(const char *name, Buffer *text) {
        auto_json json_t *checked_text = json_stringn(buffer_data(text), text->size);

        if (!checked_text || memchr(buffer_data(text), '\0', text->size))
                return report(-EILSEQ,
                              "%s is not UTF-8; if it is UTF-16 or in another encoding, save it as UTF-8",
                              name);
        if (startswith(buffer_data(text), BYTE_ORDER_MARK))
                buffer_consume(text, strlen(BYTE_ORDER_MARK));
        return 0;
}

int input_text(const char *path, size_t max, Buffer *out) {
        int r = streq(path, "-") ? file_load_fd(STDIN_FILENO, max, out) : file_load(path, max, out);

        return r < 0 ? report(r, "cannot read %s: %s", path, strerror(-r))
                     : require_utf8(streq(path, "-") ? "standard input" : path, out);
}

int input_json(const char *path, json_t **ret) {
        auto_buffer Buffer text = {};
        json_error_t error;

        int r = input_text(path, DOCUMENT_MAX, &text);
        if (r < 0)
                return r;

        *ret = json_loadb(buffer_data(&text), text.size, JSON_REJECT_DUPLICATES, &error);
        return *ret ? 0 : report(-EINVAL, "%s, line %d: this is not JSON: %s", path, error.line, error.text);
}

int input_secret(json_t *object, const char *key) {
        auto_buffer Buffer text = {};

        int r = isatty(STDIN_FILENO) ? buffer_printf(&text, "%s", getpass(FORMAT("The %s: ", key)) ?: "")
                                     : file_load_fd(STDIN_FILENO, SECRET_MAX, &text);
        if (r < 0)
                return report(r, "cannot read the %s: %s", key, strerror(-r));

        r = require_utf8(FORMAT("the %s", key), &text);
        if (r < 0)
                return r;

        while (text.size > 0 && strchr("\r\n", buffer_data(&text)[text.size - 1]))
                text.size--;
        if (text.size == 0)
                return report(-EINVAL, "give the %s on standard input", key);
        return json_object_set_new(object, key, json_stringn(buffer_data(&text), text.size)) < 0
                       ? report_oom()
                       : 0;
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
