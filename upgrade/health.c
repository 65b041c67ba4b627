/* health.c: the health check of a release on trial. It passes if a new sandbox can run a command, memory that
 * the older release saved can be woken, and the node answers over TLS. Otherwise the slot is marked as bad,
 * and the next boot goes back. */
#include "lib/base/clock.h"
#include "lib/base/log.h"
#include "lib/base/uuid.h"
#include "lib/ipc/ipc.h"
#include "lib/node/mirror.h"
#include "lib/node/network.h"
#include "upgrade/slots.h"
#include "upgrade/upgrade.h"

#define TRIES 4
#define SECONDS_BETWEEN 15
#define KEY_NAME "space-health-check"

/* The boot loader sets this when it counts a try, and systemd then runs the health check. */
#define BOOT_COUNT_VARIABLE                                                                                  \
        "/sys/firmware/efi/efivars/LoaderBootCountPath-4a67b082-0a4c-41cf-b6c7-440b29bb8c4f"

void upgrade_begin_trial(void) {
        if (file_exists(BOOT_COUNT_VARIABLE))
                (void) file_replace(ON_TRIAL_FLAG, "", 0644, 0);
}

/* Returns when this release first booted. What was saved before then is the older release's work. The time is
 * kept in the upgrade's record, since a trial may take several boots. */
static Timestamp first_boot_time(void) {
        auto_json json_t *record = json_load_file(UPGRADE_FILE, 0, NULL);
        Timestamp time = timestamp_format(wall_clock() - monotonic());

        if (field(record, "first_boot_at"))
                text_set(time.text, "%s", field_text(record, "first_boot_at"));
        else
                (void) upgrade_note("first_boot_at", time.text);
        return time;
}

static int check_saved_memory(const Timestamp *saved_before, Fault *fault) {
        auto_buffer Buffer output = {};

        int r = RUN_INTO(fault, &output, "varlinkctl", "--timeout=infinity", "call", WORKER_ADDRESS,
                         WORKER_METHOD("CheckSavedMemory"),
                         FORMAT("{\"saved_before\": \"%s\"}", saved_before->text));
        if (r < 0)
                return r;

        auto_json json_t *reply = json_loads(buffer_data(&output), 0, NULL);
        if (field(reply, "problem"))
                return fail(fault, FAULT_RUNTIME, "it cannot restore saved memory: %s",
                            field_text(reply, "problem"));
        if (field(reply, "snapshot"))
                log_info("This release woke a copy of the snapshot %s", field_text(reply, "snapshot"));
        return 0;
}

static int check_reachable(Fault *fault) {
        auto_json json_t *record = json_load_file(UPGRADE_FILE, 0, NULL), *addresses = network_addresses();

        if (field_bool(record, "had_network") && json_array_size(addresses) == 0)
                return fail(fault, FAULT_UNAVAILABLE, "the node has no address");

        /* An uploaded certificate does not name the loopback address. */
        return RUN(fault, "curl", "--fail", "--silent", "--show-error", "--insecure", "--max-time", "60",
                   "https://127.0.0.1/ca.crt");
}

static int check_sandbox(Fault *fault) {
        auto_buffer Buffer key = {}, output = {};
        Secret word = secret_new();
        Uuid node;

        int r = RUN_INTO(fault, &key, "space-setup", "admin-key", KEY_NAME);
        if (r >= 0)
                r = checked(setenv("SPACE_API_TOKEN",
                                   FORMAT("%.*s", (int) strcspn(buffer_data(&key), "\n"), buffer_data(&key)),
                                   true));
        if (r >= 0)
                r = node_read_id(&node, fault);
        if (r >= 0)
                r = RUN_INTO(fault, &output, "spacectl", "run", "--node", node.text, "--", "echo", word.text);
        (void) ATTEMPT("space-setup", "revoke-keys", KEY_NAME);
        if (r >= 0 && !startswith(buffer_data(&output), word.text))
                return fail(fault, FAULT_RUNTIME, "a command in a sandbox gave the wrong output");
        return r;
}

int upgrade_check_health(Fault *fault) {
        Timestamp first_boot = first_boot_time();
        int r = node_is_set_up() ? -EAGAIN
                                 : fail(fault, FAULT_RUNTIME, "the node's state could not be opened");

        for (int tries = 0; r < 0 && node_is_set_up() && tries < TRIES; tries++) {
                sleep(tries > 0 ? SECONDS_BETWEEN : 0);
                r = check_sandbox(fault);
                if (r >= 0)
                        r = check_saved_memory(&first_boot, fault);
                if (r >= 0)
                        r = check_reachable(fault);
                if (r < 0)
                        log_warning("The health check failed: %s", fault->message);
        }
        if (r >= 0) {
                log_info("This release ran a command in a sandbox, and is kept");
                return file_remove(ON_TRIAL_FLAG);
        }

        /* With nowhere to go back to, a reboot would only lead here again. */
        auto_json json_t *slots = slots_list();
        if (!field_is(slots_other(slots), "state", "good"))
                return file_remove(ON_TRIAL_FLAG);

        (void) upgrade_note("reason", FORMAT("its health check failed: %.450s", fault->message));
        (void) slot_mark_bad(slots_running(slots));
        system_try_copy();
        return r;
}
