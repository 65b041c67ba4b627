/* methods.c: the table of space-admin's methods, and those that are a few lines each. */
#include "admin/rack/rack.h"
#include "firstboot/firstboot.h"

#include "lib/node/blockdev.h"
#include "lib/node/certificate.h"
#include "lib/node/disk.h"

#define ANSWER_SECONDS 2

int admin_lock(Admin *admin, Fault *fault) {
        if (admin->lock < 0)
                admin->lock = node_lock(fault);
        return MIN(admin->lock, 0);
}

void admin_wait_for_reply_delivery(void) {
        sleep(ANSWER_SECONDS);
}

static int reply_ok(IpcReply *reply, int result) {
        reply->body = json_pack("{sb}", "ok", true);
        return result;
}

static int method_get_node(void *, const json_t *, IpcReply *reply, Fault *) {
        reply->body = status_describe();
        return reply->body ? 0 : -ENOMEM;
}

static int method_list_disks(void *, const json_t *, IpcReply *reply, Fault *fault) {
        json_t *disks = NULL;

        int r = node_require_appliance("the list of disks", fault);
        if (r >= 0)
                r = disks_list(&disks, fault);
        reply->body = json_pack("{so?}", "disks", disks);
        return r;
}

static int method_scrub(void *, const json_t *, IpcReply *reply, Fault *fault) {
        return reply_ok(reply, RUN(fault, "systemctl", "start", "--no-block", "space-scrub.service"));
}

static int method_put_certificate(void *admin, const json_t *parameters, IpcReply *reply, Fault *fault) {
        const char *chain = field_text(parameters, "certificate");

        int r = admin_lock(admin, fault);
        if (r >= 0)
                r = chain ? certificate_upload(chain, field_text_or(parameters, "key", ""), fault)
                          : certificate_drop_uploaded(fault);
        reply->body = certificate_describe();
        return r;
}

static int method_get_recovery_key(void *, const json_t *, IpcReply *reply, Fault *fault) {
        Name key;

        if (!file_exists(RECOVERY_KEY_UNSAVED))
                return fail(fault, FAULT_NOT_FOUND, "%s",
                            file_exists(RECOVERY_KEY_FILE)
                                    ? "the recovery key has been saved, and is not shown again"
                                    : "this node is not encrypted");
        reply->body = json_pack("{ss?}", "recovery_key", recovery_key_load(&key));
        return 0;
}

static int method_forget_recovery_key(void *, const json_t *, IpcReply *reply, Fault *) {
        return reply_ok(reply, file_remove(RECOVERY_KEY_UNSAVED));
}

/* space-link calls on behalf of another node's space-api. A method that streams, or that gives away the
 * rack's keys, cannot be called that way. */
#define FOR_API(name, handler) { ADMIN_METHOD(name), handler, { "space-api", "space-link" } }
#define FOR_OWN_API(name, handler) { ADMIN_METHOD(name), handler, { "space-api" } }

const IpcMethod admin_methods[] = {
        FOR_API("GetNode", method_get_node),
        FOR_API("GetDiagnostics", method_get_diagnostics),
        FOR_API("GetSettings", method_get_settings),
        FOR_API("ChangeSettings", method_change_settings),
        FOR_API("ConfirmSettings", method_confirm_settings),
        FOR_API("UploadCertificate", method_put_certificate),
        FOR_API("DropCertificate", method_put_certificate),
        FOR_API("GetRecoveryKey", method_get_recovery_key),
        FOR_API("ForgetRecoveryKey", method_forget_recovery_key),
        FOR_API("ListDisks", method_list_disks),
        FOR_API("ChangePool", method_change_pool),
        FOR_API("ScrubPool", method_scrub),
        FOR_API("GetJob", method_get_job),
        FOR_API("UpgradeNode", method_upgrade),
        FOR_OWN_API("UploadBundle", method_upgrade),
        FOR_API("RollBackNode", method_roll_back),
        FOR_API("RebootNode", method_reboot),
        FOR_API("PowerOffNode", method_power_off),
        FOR_API("ResetNode", method_factory_reset),
        FOR_API("TestNode", method_test),
        FOR_OWN_API("BackUpNode", method_back_up),
        FOR_OWN_API("RestoreNode", method_restore),
        FOR_API("InitRack", method_init_rack),
        FOR_OWN_API("CreateJoinToken", method_create_join_token),
        FOR_OWN_API("AdmitNode", method_admit_node),
        FOR_OWN_API("JoinRack", method_join_rack),
        FOR_API("KeepStandby", method_keep_standby),
        FOR_API("PromoteStandby", method_promote_standby),
        FOR_API("MoveDatabase", method_move_database),
        { ADMIN_METHOD("CheckDatabase"), method_check_database, { "space-link" } },
        FOR_API("BackUpRack", method_back_up_rack),
        { ADMIN_METHOD("RetireDatabase"), method_retire_database, { "space-link" } },
        { ADMIN_METHOD("Claim"), method_claim, { "space-claim" } },
        {},
};
