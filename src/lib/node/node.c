/* node.c: the node's identity, settings and lock, and the secrets that people type. */
#include "lib/node/node.h"

#include <ctype.h>
#include <poll.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "lib/base/clock.h"
#include "lib/base/log.h"
#include "lib/node/job.h"

#define LOCK_TIMEOUT (20 * SEC) /* How long to wait for a short change. A job is not waited for. */
#define TYPED_ALPHABET "0123456789abcdefghjkmnpqrstvwxyz"

bool is_mount_point(const char *path) {
        struct statx status;
        return statx(AT_FDCWD, path, 0, 0, &status) >= 0 && (status.stx_attributes & STATX_ATTR_MOUNT_ROOT);
}

int node_require_appliance(const char *what, Fault *fault) {
        if (!node_is_appliance())
                return fail(fault, FAULT_PRECONDITION,
                            "%s is for a node that was booted from the image; this one is a container", what);
        return 0;
}

json_t *node_stored_settings(void) {
        json_t *settings = json_load_file(SETTINGS_FILE, 0, NULL);
        return settings ? settings : json_object();
}

json_t *node_settings(void) {
        auto_json json_t *pending = json_load_file(PENDING_SETTINGS_FILE, 0, NULL);
        return field(pending, "settings") ? json_incref(field(pending, "settings")) : node_stored_settings();
}

int node_read_id(Uuid *ret, Fault *fault) {
        return fault_explain(fault, file_read_line(AT_FDCWD, NODE_ID_FILE, ret->text, sizeof(ret->text)),
                             "read the node's ID");
}

Name node_machine_id(void) {
        Name id = {};

        (void) file_read_line(AT_FDCWD, "/etc/machine-id", id.text, sizeof(id.text));
        return id;
}

Name node_hostname(const json_t *settings) {
        Name name = {}, id = node_machine_id();

        if (node_is_appliance())
                text_set(name.text, "%s", field_text_or(settings, "hostname", FORMAT("space-%.6s", id.text)));
        else
                (void) gethostname(name.text, sizeof(name.text) - 1);
        return name;
}

int node_lock(Fault *fault) {
        auto_fd int fd = open(RUNTIME "/admin.lock", O_RDWR | O_CREAT | O_CLOEXEC, 0600);
        if (fd < 0)
                return negative_errno();

        for (usec_t deadline = after(LOCK_TIMEOUT); flock(fd, LOCK_EX | LOCK_NB) < 0;
             (void) poll(NULL, 0, 100)) {
                auto_json json_t *job = node_job_describe();
                bool has_job = STR_IN_SET(field_text(job, "state"), "running", "restarting");
                if (has_job || monotonic() > deadline)
                        return fail(fault, FAULT_CONFLICT,
                                    "the node is busy (%s); try again when that has ended",
                                    has_job ? field_text(job, "kind") : "another change");
        }
        return TAKE_FD(fd);
}

int node_stop_services(Fault *fault) {
        /* The sockets too, or a client would bring a daemon back. */
        return RUN(fault, "systemctl", "stop", "space-api.socket", "space-api-tenant.socket",
                   "space-api-ingress.socket", "space-worker.socket", "space-hostd.socket",
                   "space-builder.socket", "space-builder.service", "space-webhooks.socket",
                   "space-webhooks.service", "space-egress.socket", "space-egress-gateways.socket",
                   "space-api.service", "space-egress.service", "space-worker.service", "space-hostd.service",
                   "space-vms.service", "space-pod.service", "space-link.socket", "space-link-peers.socket",
                   "space-link-database.socket", "space-link.service", "space-migrate.service",
                   "space-postgresql.service");
}

void node_notice(const char *text) {
        char last[1024] = "";

        (void) file_read(AT_FDCWD, NOTICE_FILE, last, sizeof(last));
        if (!text)
                (void) file_remove(NOTICE_FILE);
        else if (!streq(text, last)) {
                (void) file_replace(NOTICE_FILE, text, 0600, 0);
                if (!isatty(STDERR_FILENO))
                        log_info("%s", text);
        }
}

Name typed_secret_new(size_t groups) {
        char characters[64] = "";

        for (size_t i = 0; i < 4 * groups && i < sizeof(characters) - 1; i++) {
                Secret random = secret_new();
                characters[i] = TYPED_ALPHABET[strtoul(random.text + strlen(random.text) - 2, NULL, 16) % 32];
        }
        return typed_secret_tidy(characters);
}

Name typed_secret_tidy(const char *typed) {
        Name tidy = {};

        for (size_t length = 0; typed && *typed && length < sizeof(tidy.text) - 2; typed++) {
                char c = (char) tolower((unsigned char) *typed);
                if (!isalnum((unsigned char) c))
                        continue;
                if (length % 5 == 4)
                        tidy.text[length++] = '-';
                tidy.text[length++] = (char) (c == 'o' ? '0' : c == 'i' || c == 'l' ? '1' : c);
        }
        return tidy;
}
