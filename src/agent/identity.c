/* identity.c: writes the host name and the variables of an activation into the guest's files. */
#include "agent/identity.h"

#include "lib/base/file.h"
#include "lib/base/text.h"

#define HOSTS_SIZE_MAX (16 * KIB) /* The line is near the top. */

IdentityFiles identity_open(void) {
        return (IdentityFiles) { open(IDENTITY_JSON, O_WRONLY | O_CREAT | O_CLOEXEC, 0644),
                                 open(IDENTITY_SCRIPT, O_WRONLY | O_CREAT | O_CLOEXEC, 0644) };
}

static void overwrite(int fd, const Buffer *text) {
        if (pwrite(fd, buffer_data(text), text->size, 0) >= 0)
                (void) !ftruncate(fd, (off_t) text->size);
}

/* A login has its own account's values for some names, and a shell can set only identifiers. */
static bool is_for_logins(const char *name) {
        return !STR_IN_SET(name, "HOME", "USER", "LOGNAME", "SHELL") &&
               text_is_made_of(name, LETTERS DIGITS "_", 1, SIZE_MAX) && !strchr(DIGITS, name[0]);
}

static int append_export(Buffer *script, const char *name, const char *value) {
        int r = buffer_printf(script, "export %s='", name);

        for (const char *quote; r >= 0 && (quote = strchr(value, '\'')); value = quote + 1)
                r = buffer_printf(script, "%.*s'\\''", (int) (quote - value), value);
        return r < 0 ? r : buffer_printf(script, "%s'\n", value);
}

/* A shell that descends from a command has the variables already, and perhaps values of its caller's. */
static int format_script(json_t *env, Buffer *script) {
        const char *name;
        json_t *value;

        int r = buffer_append_text(script, "[ -z \"${SPACE_SANDBOX_ID:-}\" ] || return 0\n");
        json_object_foreach(env, name, value)
                if (r >= 0 && json_is_string(value) && is_for_logins(name))
                        r = append_export(script, name, json_string_value(value));
        return r;
}

void identity_publish(const IdentityFiles *files, const json_t *activation) {
        auto_json json_t *identity = json_pick(activation, "hostname", "env");
        auto_buffer Buffer json = {}, script = {};

        if (buffer_append_json(&json, identity) >= 0)
                overwrite(files->json, &json);
        if (format_script(field(activation, "env"), &script) >= 0)
                overwrite(files->script, &script);
}

void identity_update_hosts(const char *hostname) {
        char text[HOSTS_SIZE_MAX], name[HOSTS_NAME_WIDTH + 1];

        auto_fd int fd = open("/etc/hosts", O_RDWR | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
        ssize_t size = pread(fd, text, sizeof(text) - 1, 0);
        text[MAX(size, 0)] = '\0';

        const char *end = strstr(text, HOSTS_LINE_END);
        ptrdiff_t place = end ? end - text - HOSTS_NAME_WIDTH : 0;
        if (place < (ptrdiff_t) strlen(HOSTS_LINE_START) ||
            !startswith(text + place - strlen(HOSTS_LINE_START), HOSTS_LINE_START))
                return;

        text_set(name, "%-*s", HOSTS_NAME_WIDTH, hostname);
        if (!startswith(text + place, name))
                (void) !pwrite(fd, name, HOSTS_NAME_WIDTH, place);
}
