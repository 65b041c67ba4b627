/* jobs.c: the methods that begin a job. Each checks what it can and replies with the job, which a then_*()
 * function does afterwards. */
#include <inttypes.h>
#include <sys/socket.h>

#include "admin/admin.h"
#include "admin/selftest/selftest.h"
#include "lib/node/job.h"
#include "lib/node/mirror.h"
#include "lib/node/pool.h"
#include "upgrade/backup.h"
#include "upgrade/upgrade.h"

int method_get_job(void *, const json_t *, IpcReply *reply, Fault *fault) {
        reply->body = node_job_describe();
        return reply->body ? 0 : fail(fault, FAULT_NOT_FOUND, "the node has had no job since it booted");
}

int admin_job_prepare(Admin *admin, const json_t *parameters, const char *what, Fault *fault) {
        admin->request = json_deep_copy(parameters);

        int r = what ? node_require_appliance(what, fault) : 0;
        if (r >= 0)
                r = admin_lock(admin, fault);
        if (r >= 0 && file_exists(PENDING_SETTINGS_FILE))
                return fail(fault, FAULT_CONFLICT,
                            "a network change is on trial; confirm it, or wait until it has reverted");

        /* A disk can fail without going away, and then udev has not noticed. */
        if (r >= 0 && what)
                system_fail_over();
        return r;
}

int admin_job_answer(Admin *admin, const char *kind, int (*then)(Admin *admin, Fault *fault),
                     IpcReply *reply) {
        int r = node_job_begin(kind);
        if (r < 0)
                return r;

        admin->then = then;
        reply->body = node_job_describe();
        return 0;
}

static int open_streams(Admin *admin, IpcReply *reply) {
        int *const own[] = { &admin->data, &admin->outcome };

        for (size_t i = 0; i < ELEMENTSOF(own); i++) {
                int ends[2];
                if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
                        return negative_errno();
                *own[i] = ends[0];
                (void) ipc_reply_add_fd(reply, ends[1]);
        }
        return 0;
}

/* Ends the stream, and tells the caller how it went. Passes the result on. */
static int send_outcome(Admin *admin, int result, Fault *fault) {
        if (result < 0) {
                fault_ensure(fault, result);
                node_job_end(result, fault);
        }

        auto_json json_t *outcome = json_pack("{so si}", "job", node_job_describe(), "fault",
                                              result < 0 ? fault->kind : FAULT_NONE);
        (void) json_dumpfd(outcome, admin->outcome, 0);
        fd_close(&admin->outcome);
        fd_close(&admin->data);
        return result;
}

static int reboot_with(const char *step, Fault *fault) {
        node_job_restarting(step);
        admin_wait_for_reply_delivery();
        return RUN(fault, "systemctl", "reboot");
}

static int then_reboot(Admin *, Fault *fault) {
        return reboot_with("rebooting", fault);
}

int method_reboot(void *admin, const json_t *parameters, IpcReply *reply, Fault *fault) {
        int r = admin_job_prepare(admin, parameters, "a reboot", fault);
        return r < 0 ? r : admin_job_answer(admin, "reboot", then_reboot, reply);
}

static int then_power_off(Admin *, Fault *fault) {
        node_job_restarting("powering off");
        admin_wait_for_reply_delivery();
        return RUN(fault, "systemctl", "poweroff");
}

int method_power_off(void *admin, const json_t *parameters, IpcReply *reply, Fault *fault) {
        int r = admin_job_prepare(admin, parameters, "a power-off", fault);
        return r < 0 ? r : admin_job_answer(admin, "poweroff", then_power_off, reply);
}

static int then_change_pool(Admin *admin, Fault *fault) {
        const char *second = field_text(admin->request, "second_system_disk");

        int r = pool_change(admin->request, fault);
        if (r < 0 || !second)
                return r;

        /* The older release may be one that cannot open a mirrored state. */
        r = upgrade_drop_other(fault);
        return r < 0 ? r : pool_add_system_partitions(second, fault);
}

int method_change_pool(void *userdata, const json_t *parameters, IpcReply *reply, Fault *fault) {
        Admin *admin = userdata;

        int r = admin_job_prepare(admin, parameters, "a change of disks", fault);
        if (r >= 0)
                r = pool_check_change(admin->request, fault);
        if (r >= 0 && field(admin->request, "second_system_disk"))
                r = upgrade_check_other_is_spare(fault);
        return r < 0 ? r : admin_job_answer(admin, "disk", then_change_pool, reply);
}

static bool wants_reboot(const json_t *request) {
        return !json_is_false(field(request, "reboot"));
}

/* The drain is checked again, since sandboxes may have started while the bundle arrived. */
static int reboot_into(const json_t *manifest, Fault *fault) {
        Fault cause = {};
        int64_t seconds;

        if (upgrade_check_drain(&seconds, &cause) < 0)
                return fail(fault, cause.kind, "release %s is installed for the next boot, but %.400s",
                            field_text(manifest, "version"), cause.message);
        return reboot_with(seconds < 60
                                   ? "rebooting"
                                   : FORMAT("rebooting, after about %" PRId64 " min of suspending sandboxes",
                                            seconds / 60),
                           fault);
}

static int then_upgrade(Admin *admin, Fault *fault) {
        const char *url = field_text(admin->request, "url");
        auto_json json_t *manifest = NULL;

        int r = url ? upgrade_download(admin->request, &manifest, fault)
                    : send_outcome(admin, upgrade_receive(admin->data, &manifest, fault), fault);
        if (r >= 0)
                r = upgrade_install(manifest, fault);
        return r < 0 || !wants_reboot(admin->request) ? r : reboot_into(manifest, fault);
}

int method_upgrade(void *admin, const json_t *parameters, IpcReply *reply, Fault *fault) {
        int r = admin_job_prepare(admin, parameters, "an upgrade", fault);
        if (r >= 0)
                r = upgrade_check(fault);
        if (r >= 0)
                r = upgrade_check_disks(fault);
        if (r >= 0 && wants_reboot(parameters))
                r = upgrade_check_drain(&(int64_t) {}, fault);
        if (r >= 0 && !field(parameters, "url"))
                r = open_streams(admin, reply);
        return r < 0 ? r : admin_job_answer(admin, "upgrade", then_upgrade, reply);
}

static int then_copy_system(Admin *, Fault *fault) {
        return system_copy(fault);
}

/* The firmware may boot either system disk, so both must know what the next boot is to do. */
static int then_copy_system_and_reboot(Admin *admin, Fault *fault) {
        system_try_copy();
        return then_reboot(admin, fault);
}

int method_roll_back(void *admin, const json_t *parameters, IpcReply *reply, Fault *fault) {
        int r = admin_job_prepare(admin, parameters, "a rollback", fault);
        if (r >= 0)
                r = upgrade_roll_back(fault);
        return r < 0 ? r
                     : admin_job_answer(admin, "rollback",
                                        r > 0 ? then_copy_system_and_reboot : then_copy_system, reply);
}

/* The VMs are killed first, since a reboot would wait to suspend sandboxes that are about to be erased. */
static int then_reset(Admin *admin, Fault *fault) {
        (void) ATTEMPT("systemctl", "kill", "--signal=KILL", "space-vms.service");
        return then_copy_system_and_reboot(admin, fault);
}

int method_factory_reset(void *admin, const json_t *parameters, IpcReply *reply, Fault *fault) {
        auto_json json_t *settings = node_settings();
        Name hostname = node_hostname(settings);

        int r = admin_job_prepare(admin, parameters, "a factory reset", fault);
        if (r >= 0 && !field_is(parameters, "hostname", hostname.text))
                return fail_field(fault, FAULT_PRECONDITION, "hostname",
                                  "this node is %s; a reset destroys all that it holds, so it must be named",
                                  hostname.text);
        if (r >= 0)
                r = reset_request(fault);
        return r < 0 ? r : admin_job_answer(admin, "factory-reset", then_reset, reply);
}

static int then_test(Admin *, Fault *fault) {
        return selftest_run(fault);
}

int method_test(void *admin, const json_t *parameters, IpcReply *reply, Fault *fault) {
        int r = admin_job_prepare(admin, parameters, NULL, fault);
        return r < 0 ? r : admin_job_answer(admin, "selftest", then_test, reply);
}

static int then_back_up(Admin *admin, Fault *fault) {
        int r = backup_capture(true, fault);
        if (r >= 0)
                r = backup_send(admin->data, field_text(admin->request, "passphrase"), fault);
        node_job_end(r, fault);
        return send_outcome(admin, r, fault);
}

int method_back_up(void *admin, const json_t *parameters, IpcReply *reply, Fault *fault) {
        int r = admin_job_prepare(admin, parameters, NULL, fault);
        if (r >= 0 && file_exists(NO_DATABASE_FLAG))
                return fail(fault, FAULT_PRECONDITION,
                            "this node does not have its rack's database; back up the one that does");
        if (r >= 0)
                r = open_streams(admin, reply);
        return r < 0 ? r : admin_job_answer(admin, "backup", then_back_up, reply);
}

static int then_restore(Admin *admin, Fault *fault) {
        int r = restore_receive(admin->data, field_text(admin->request, "passphrase"), fault);

        /* The check is repeated, since a sandbox may have been made while the backup arrived. */
        if (r >= 0)
                r = restore_check(field_bool(admin->request, "erase"), fault);
        if (r < 0)
                backup_tidy();
        else
                node_job_restarting("restoring");
        if (send_outcome(admin, r, fault) < 0)
                return r;

        admin_wait_for_reply_delivery();
        return restore_apply(fault);
}

int method_restore(void *admin, const json_t *parameters, IpcReply *reply, Fault *fault) {
        int r = admin_job_prepare(admin, parameters, NULL, fault);
        if (r >= 0)
                r = restore_check(field_bool(parameters, "erase"), fault);
        if (r >= 0)
                r = open_streams(admin, reply);
        return r < 0 ? r : admin_job_answer(admin, "restore", then_restore, reply);
}
