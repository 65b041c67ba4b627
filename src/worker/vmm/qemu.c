/* qemu.c: the QEMU driver: QMP, a JSON object a line. The devices come from space-hostd's command line. */
#include <inttypes.h>

#include "lib/base/text.h"
#include "lib/host/jail.h"
#include "lib/task/stopwatch.h"
#include "lib/task/task.h"
#include "worker/vmm/driver.h"

#define RESUME_TRIES 100
#define MASK_PIC "o /b 0x21 0xff"

static int receive(Control *control, json_t **ret) {
        IN_STAGE(STAGE_VMM);

        for (;;) {
                const char *text = buffer_data(&control->input),
                           *end = memchr(text, '\n', control->input.size);
                if (end) {
                        size_t size = (size_t) (end - text) + 1;
                        *ret = json_load_untrusted(text, size, SIZE_MAX);
                        buffer_consume(&control->input, size);
                        control->events += field(*ret, "event") != NULL;
                        return *ret ? 0 : -EBADMSG;
                }
                if (control->input.size > CONTROL_REPLY_MAX)
                        return -EBADMSG;

                int r = control_read(control);
                if (r < 0)
                        return r;
        }
}

/* Consumes the arguments, which may be NULL. */
static int execute(Control *control, const char *command, json_t *arguments, json_t **ret) {
        /* Each request has an ID of its own, since replies to a worker that was killed may still be on their
         * way. */
        const char *id = FORMAT("%d-%" PRIu64, getpid(), ++control->requests);
        auto_json json_t *request =
                json_pack("{ss ss so*}", "execute", command, "id", id, "arguments", arguments);
        auto_buffer Buffer output = {};

        int r = request ? buffer_append_json(&output, request) : -ENOMEM;
        if (r >= 0)
                r = task_send(control->fd, &output, control->deadline);

        while (r >= 0) {
                auto_json json_t *message = NULL;
                r = receive(control, &message);

                const json_t *version = field(field(field(message, "QMP"), "version"), "qemu");
                if (version)
                        text_set(control->version, "%" PRId64 ".%" PRId64 ".%" PRId64,
                                 field_int(version, "major"), field_int(version, "minor"),
                                 field_int(version, "micro"));
                if (!field_is(message, "id", id))
                        continue;

                if (field(message, "error")) {
                        fault_set(control->fault, FAULT_RUNTIME, "QEMU refused %s: %.300s", command,
                                  field_text_or(field(message, "error"), "desc", "no reason given"));
                        return -EREMOTE;
                }
                if (ret)
                        *ret = json_incref(field(message, "return"));
                break;
        }
        return r;
}

static int greet(Control *control) {
        return execute(control, "qmp_capabilities", NULL, NULL);
}

/* Waits until no migration is under way. Returns 1 if the last one completed. */
static int await_migration(Control *control) {
        for (;;) {
                auto_json json_t *migration = NULL, *event = NULL;
                uint64_t events = control->events;

                int r = execute(control, "query-migrate", NULL, &migration);
                if (r < 0)
                        return r;

                const char *status = field_text_or(migration, "status", "none");
                if (streq(status, "failed"))
                        fault_set(control->fault, FAULT_RUNTIME, "QEMU could not move the VM's state: %.300s",
                                  field_text_or(migration, "error-desc", "no reason given"));
                if (STR_IN_SET(status, "completed", "failed", "cancelled", "none"))
                        return streq(status, "completed");

                /* An event that came with the reply may be newer than it. */
                r = control->events == events ? receive(control, &event) : 0;
                if (r < 0)
                        return r;
        }
}

static int migrate(Control *control, const char *command, const char *uri) {
        /* x-ignore-shared leaves out memory that is a shared file, as a base's is. Both ends must agree on
         * it. */
        int r = execute(control, "migrate-set-capabilities",
                        json_pack("{s[{ss sb} {ss sb}]}", "capabilities", "capability", "x-ignore-shared",
                                  "state", true, "capability", "events", "state", true),
                        NULL);
        if (r >= 0)
                r = execute(control, command, json_pack("{ss}", "uri", uri), NULL);
        if (r >= 0)
                r = await_migration(control);
        return r == 0 ? -EREMOTE : MIN(r, 0);
}

static int boot(Control *control, Shape, size_t) {
        return execute(control, "cont", NULL, NULL);
}

/* Neither the firmware nor Linux programs this machine's PIC, so it raises the timer's first tick, 55 ms in,
 * as vector 0. Firmware ignores that. A kernel that is running by then takes it for a divide error, and dies.
 * The PIC is masked and not left out, since a snapshot restores only onto the same devices. */
static int boot_emulated(Control *control, Shape shape, size_t volumes) {
        int r = execute(control, "human-monitor-command", json_pack("{ss}", "command-line", MASK_PIC), NULL);
        return r < 0 ? r : boot(control, shape, volumes);
}

static int restore(Control *control) {
        int r = migrate(control, "migrate-incoming", "file:" JAIL_VMSTATE);
        return r < 0 ? r : execute(control, "cont", NULL, NULL);
}

static int announce_size(Control *control, const char *drive, int64_t size_mib) {
        return execute(
                control, "block_resize",
                json_pack("{ss sI}", "node-name", drive, "size", (json_int_t) size_mib * (json_int_t) MIB),
                NULL);
}

static int pause_vm(Control *control) {
        return execute(control, "stop", NULL, NULL);
}

static int resume_vm(Control *control) {
        /* A save that was interrupted runs to its end, and "cont" is refused for a moment even after that. */
        int r = await_migration(control);
        for (int tries = 1; r >= 0; tries++) {
                r = execute(control, "cont", NULL, NULL);
                if (r != -EREMOTE || tries == RESUME_TRIES)
                        break;
                task_sleep(10 * MSEC);
                r = 0;
        }
        if (r >= 0)
                *control->fault = (Fault) {};
        return r;
}

static int save(Control *control, bool) {
        int r = execute(control, "migrate-set-parameters",
                        json_pack("{sI}", "max-bandwidth", (json_int_t) 1 << 40), NULL);
        return r < 0 ? r : migrate(control, "migrate", "file:" JAIL_SAVED_VMSTATE);
}

#define QEMU_DRIVER(driver_name, boot_function)                                                              \
        { .name = (driver_name),                                                                             \
          .greet = greet,                                                                                    \
          .boot = (boot_function),                                                                           \
          .restore = restore,                                                                                \
          .announce_size = announce_size,                                                                    \
          .pause = pause_vm,                                                                                 \
          .resume = resume_vm,                                                                               \
          .save = save }

/* QEMU with and without KVM are two drivers, since neither can restore what the other saved. */
const Driver qemu_driver = QEMU_DRIVER(DRIVER_QEMU, boot_emulated);
const Driver qemu_kvm_driver = QEMU_DRIVER(DRIVER_QEMU_KVM, boot);
