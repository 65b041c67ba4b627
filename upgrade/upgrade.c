/* upgrade.c: receives, installs and rolls back releases, and keeps the record of the last upgrade. */
#include "upgrade/upgrade.h"

#include <sys/stat.h>

#include "lib/base/version.h"
#include "lib/egress/seal.h"
#include "lib/node/esp.h"
#include "lib/node/job.h"
#include "lib/node/mirror.h"
#include "lib/node/network.h"
#include "upgrade/bundle.h"
#include "upgrade/slots.h"

/* image/overlay/usr/lib/sysupdate.d names this directory as systemd-sysupdate's source. */
#define STAGING NODE "/upgrade"

/* scripts/lib/image.sh puts it there, signed like the boot file. */
#define SHIPPED_BOOT_LOADER "/usr/lib/space/boot-loader.efi"

static Name boot_id(void) {
        Name id = {};

        (void) file_read_line(AT_FDCWD, "/proc/sys/kernel/random/boot_id", id.text, sizeof(id.text));
        return id;
}

void upgrade_tidy(void) {
        if (file_exists(STAGING))
                (void) ATTEMPT("rm", "--recursive", "--force", STAGING);
}

int upgrade_check(Fault *fault) {
        auto_json json_t *slots = slots_list();
        const json_t *running = slots_running(slots);

        /* While this release is on trial, the other slot is the way back and must not be overwritten. */
        if (!field_is(running, "state", "good") && field_is(slots_other(slots), "state", "good"))
                return fail(fault, FAULT_CONFLICT,
                            "release %s has yet to pass its health check; try again when it has",
                            release_version());
        return 0;
}

int upgrade_check_disks(Fault *fault) {
        /* If the missing disk came back, the firmware might boot the older release from it. */
        if (mirror_lacks_a_half())
                return fail(fault, FAULT_PRECONDITION,
                            "a system disk is missing or has failed; replace it first");
        return 0;
}

int upgrade_check_other_is_spare(Fault *fault) {
        auto_json json_t *slots = slots_list();
        const json_t *other = slots_other(slots);

        if (field_is(other, "state", "trial"))
                return fail(fault, FAULT_CONFLICT, "release %s waits for the next boot; reboot first",
                            field_text(other, "version"));
        return upgrade_check(fault);
}

int upgrade_drop_other(Fault *fault) {
        auto_fd int lock = system_lock();
        return lock < 0 ? lock : slots_clear_other(fault);
}

static int accept_newer(const json_t *manifest, Fault *fault) {
        const char *version = field_text(manifest, "version");

        /* An old bundle has a valid signature too, and would bring back known vulnerabilities. */
        if (!version_is_newer(version, release_version()))
                return fail(fault, FAULT_PRECONDITION,
                            "the bundle is release %s, and the node runs %s; only a rollback goes back",
                            version, release_version());
        return 0;
}

int upgrade_receive(int fd, json_t **ret_manifest, Fault *fault) {
        static const BundleReader reader = { "/usr/lib/space/update-keys/*.pem", STAGING, accept_newer };

        upgrade_tidy();
        node_job_step("receiving", 0);
        int r = checked(mkdir(STAGING, 0700));
        if (r >= 0)
                r = bundle_unpack(&reader, fd, ret_manifest, fault);
        if (r < 0)
                upgrade_tidy();
        return r;
}

int upgrade_download(const json_t *request, json_t **ret_manifest, Fault *fault) {
        auto_json json_t *uplink = json_pick(request, "proxy", "sealed_proxy");
        auto_buffer Buffer options = {};

        int r = field_open_as_root(SECRET_PROXY, OWNED_BY_OPERATOR, uplink, "proxy");
        if (r < 0)
                return fault_explain(fault, r, "open the login of the node's proxy");

        /* These options go to curl's standard input, since the proxy's URL may hold a password. The extra CAs
         * are trusted in addition to the system's. */
        const char *proxy = field_text(uplink, "proxy");
        if ((proxy && buffer_printf(&options, "proxy = %s\n", proxy) < 0) ||
            (field(request, "trusted_cas") &&
             buffer_printf(&options, "cacert = " SECRET_PATH "\ncapath = /etc/ssl/certs\n") < 0))
                return -ENOMEM;

        Program fetch = FETCH_PROGRAM(field_text(request, "url"));
        Fault of_fetch = {};
        int ends[2];

        if (pipe2(ends, O_CLOEXEC) < 0)
                return negative_errno();

        auto_fd int in = ends[0];
        fetch.out = ends[1];
        fetch.input = buffer_data(&options);
        fetch.secret = field_text(request, "trusted_cas");
        r = program_start(&fetch, fault);
        fd_close(&ends[1]);
        if (r < 0)
                return r;

        r = upgrade_receive(in, ret_manifest, fault);
        fd_close(&in);

        /* If the download failed, that explains a short bundle better than the reader's error. curl's error
         * 23 means only that the reader stopped first. */
        if (program_finish(&fetch, &of_fetch) == FAULTED && r < 0 && !strstr(of_fetch.message, "curl: (23)"))
                *fault = of_fetch;
        return r;
}

static int write_other_slot(const char *version, Fault *fault) {
        auto_fd int lock = system_lock();

        int r = lock < 0 ? lock : slots_clear_other(fault);
        return r < 0 ? r : RUN(fault, "/usr/lib/systemd/systemd-sysupdate", "update", version);
}

int upgrade_install(const json_t *manifest, Fault *fault) {
        auto_json json_t *addresses = network_addresses();
        const char *version = field_text(manifest, "version");
        Name boot = boot_id();
        auto_json json_t *record =
                json_pack("{ss ss ss sb}", "from", release_version(), "to", version, "boot", boot.text,
                          "had_network", json_array_size(addresses) > 0);

        node_job_step("installing", -1);
        int r = file_remove(UPGRADE_FILE);
        if (r >= 0)
                r = write_other_slot(version, fault);
        if (r >= 0)
                r = file_replace_json(UPGRADE_FILE, record);
        upgrade_tidy();
        return r < 0 ? r : system_copy(fault);
}

/* Nothing can roll a boot loader back, so only a release that is kept installs its own. */
static int install_boot_loader(Fault *fault) {
        auto_fd int lock = system_lock();
        auto_json json_t *slots = slots_list();

        if (lock < 0 || !field_is(slots_running(slots), "state", "good"))
                return MIN(lock, 0);
        return esp_install(SHIPPED_BOOT_LOADER, ESP, ESP_BOOT_LOADER, fault);
}

int upgrade_tend_system_disks(Fault *fault) {
        system_fail_over();

        int r = install_boot_loader(fault);
        return r < 0 ? r : system_copy(fault);
}

int upgrade_note(const char *key, const char *text) {
        auto_json json_t *record = json_load_file(UPGRADE_FILE, 0, NULL);
        return json_object_set_new(record, key, json_string(text)) < 0
                       ? -ENOENT
                       : file_replace_json(UPGRADE_FILE, record);
}

int upgrade_roll_back(Fault *fault) {
        auto_json json_t *slots = slots_list();
        const json_t *running = slots_running(slots), *other = slots_other(slots);
        bool is_waiting = field_is(other, "state", "trial");

        if (!running || (!is_waiting && (!field_is(other, "state", "good") ||
                                         version_is_newer(field_text(other, "version"), release_version()))))
                return fail(fault, FAULT_PRECONDITION, "the node has no older release to go back to");

        (void) upgrade_note("reason", "a rollback was asked for");
        int r = fault_explain(fault, slot_mark_bad(is_waiting ? other : running), "change the boot files");
        return r < 0 ? r : !is_waiting;
}

json_t *upgrade_describe(void) {
        auto_json json_t *record = json_load_file(UPGRADE_FILE, 0, NULL), *slots = slots_list();
        Name boot = boot_id();
        if (!record)
                return NULL;

        const char *state = "rolled_back", *reason = field_text(record, "reason");
        if (field_is(record, "to", release_version()))
                state = field_is(slots_running(slots), "state", "good") ? "succeeded" : "checking";
        else if (field_is(record, "boot", boot.text) && !reason)
                state = "installed";
        else if (!reason)
                reason = "it did not finish booting";
        return json_merge(json_pick(record, "from", "to"),
                          json_pack("{ss ss?}", "state", state, "reason", reason));
}
