/* settings.c: reads and changes the node's settings, and sets up a node that is claimed through the API.
 *
 * A mistake in the network's settings could lock the operator out. So such a change is on trial: it is kept
 * only in /run, and both a timer and a reboot undo it unless a second call confirms it. */
#include "admin/admin.h"
#include "firstboot/firstboot.h"
#include "lib/base/clock.h"
#include "lib/base/encoding.h"
#include "lib/base/log.h"
#include "lib/node/apply.h"
#include "lib/node/certificate.h"
#include "lib/node/network.h"

#define CONFIRM_SECONDS 120
#define REVERT_UNIT "space-revert"

static int reply_with_settings(IpcReply *reply) {
        auto_json json_t *pending = json_load_file(PENDING_SETTINGS_FILE, 0, NULL);

        reply->body = json_pack("{so ss?}", "settings", node_settings(), "reverts_at",
                                field_text(pending, "reverts_at"));
        return reply->body ? 0 : -ENOMEM;
}

int method_get_settings(void *, const json_t *, IpcReply *reply, Fault *) {
        return reply_with_settings(reply);
}

static int check_changeable(const json_t *changes, Fault *fault) {
        const char *name;
        json_t *value;

        if (file_exists(SETTINGS_GIVEN_FLAG))
                return fail(fault, FAULT_PRECONDITION,
                            "this node takes its settings from %s at each start; change them there",
                            file_exists(POD_FILE) ? "the chart's values" : "SPACE_SETTINGS");

        json_object_foreach((json_t *) changes, name, value) {
                const Setting *setting = setting_find(name, fault);
                if (!setting)
                        return FAULTED;
                if (setting->flags & SETTING_ONCE)
                        return fail_field(fault, FAULT_INVALID, name,
                                          "%s can be given only when a node is set up", name);
                if ((setting->flags & SETTING_APPLIANCE) && node_require_appliance(name, fault) < 0)
                        return FAULTED;
        }
        return 0;
}

static int begin_trial(const json_t *settings, int64_t seconds, Fault *fault) {
        Timestamp end = timestamp_format(wall_clock() + seconds * SEC);
        auto_json json_t *pending = json_pack("{sO ss}", "settings", settings, "reverts_at", end.text);

        int r = RUN(fault, "systemd-run", "--quiet", "--collect", "--unit", REVERT_UNIT,
                    FORMAT("--on-active=%d", (int) seconds), "--timer-property=AccuracySec=1s",
                    "--property=Restart=on-failure", "--property=RestartSec=5",
                    "--description=SPACE network change, reverted unless confirmed",
                    "/usr/lib/space/space-admin", "revert");
        return r < 0 ? r : file_replace_json(PENDING_SETTINGS_FILE, pending);
}

static int then_apply(Admin *admin, Fault *fault) {
        admin_wait_for_reply_delivery();
        int r = apply_change(admin->before, admin->request, fault);

        auto_json json_t *pending = json_load_file(PENDING_SETTINGS_FILE, 0, NULL);
        if (r >= 0 && json_object_set_new(pending, "applied", json_true()) >= 0)
                r = file_replace_json(PENDING_SETTINGS_FILE, pending);
        return r;
}

static bool same(const json_t *a, const json_t *b, unsigned flags) {
        auto_json json_t *first = settings_with(a, flags), *second = settings_with(b, flags);
        return json_equal(first, second);
}

int method_change_settings(void *userdata, const json_t *parameters, IpcReply *reply, Fault *fault) {
        const json_t *changes = field(parameters, "settings");
        Admin *admin = userdata;

        int r = admin_lock(admin, fault);
        if (r >= 0 && file_exists(PENDING_SETTINGS_FILE))
                return fail(fault, FAULT_CONFLICT,
                            "a network change is on trial; confirm it, or wait until it has reverted");

        admin->before = node_stored_settings();
        if (r >= 0)
                r = check_changeable(changes, fault);
        if (r >= 0)
                r = settings_merge(admin->before, changes, &admin->request, fault);
        if (r >= 0 && !same(admin->before, admin->request, SETTING_NETWORK))
                r = network_check(admin->request, fault);
        if (r < 0)
                return r;

        bool is_risky = !same(admin->before, admin->request, SETTING_NETWORK);
        r = is_risky ? begin_trial(admin->request,
                                   field_int_or(parameters, "confirm_within", CONFIRM_SECONDS), fault)
                     : file_replace_json(SETTINGS_FILE, admin->request);

        /* A change that cannot cut the caller off is applied before the reply, and any other after it. */
        if (r >= 0 && (is_risky || !same(admin->before, admin->request, SETTING_DAEMON)))
                admin->then = then_apply;
        else if (r >= 0)
                r = apply_change(admin->before, admin->request, fault);
        return r < 0 ? r : reply_with_settings(reply);
}

int method_confirm_settings(void *admin, const json_t *, IpcReply *reply, Fault *fault) {
        /* This is read before the wait for the lock, because a call that came over the old network proves
         * nothing about the new one. */
        auto_json json_t *pending = json_load_file(PENDING_SETTINGS_FILE, 0, NULL);
        if (pending && !field_bool(pending, "applied"))
                return fail(fault, FAULT_UNAVAILABLE, "the change is not in force yet; try again");

        int r = admin_lock(admin, fault);
        if (r < 0)
                return r;
        if (!pending || !file_exists(PENDING_SETTINGS_FILE))
                return fail(fault, FAULT_PRECONDITION,
                            "no network change is on trial; if there was one, it has reverted");

        auto_json json_t *settings = node_settings();
        r = file_replace_json(SETTINGS_FILE, settings);
        if (r >= 0)
                r = file_remove(PENDING_SETTINGS_FILE);
        if (r < 0)
                return r;

        node_notice(NULL);
        (void) ATTEMPT("systemctl", "stop", REVERT_UNIT ".timer", REVERT_UNIT ".service");
        return reply_with_settings(reply);
}

int settings_revert(Fault *fault) {
        auto_fd int lock = node_lock(fault);
        if (lock < 0 || !file_exists(PENDING_SETTINGS_FILE))
                return MIN(lock, 0);

        auto_json json_t *tried = node_settings(), *stored = node_stored_settings();
        log_warning("Reverting a network change that was not confirmed");
        int r = apply_change(tried, stored, fault);
        return r < 0 ? r : file_remove(PENDING_SETTINGS_FILE);
}

static bool has_configured_card(const json_t *settings) {
        auto_json json_t *macs = network_macs();

        for_each_text(mac, macs)
                if (array_has_text(field(settings, "interfaces"), mac) ||
                    field_is(settings, "management_interface", mac))
                        return true;
        return false;
}

int settings_fall_back(Fault *fault) {
        auto_json json_t *settings = node_settings(), *plain = settings_without(settings, SETTING_NETWORK);

        if (!field(settings, "interfaces"))
                return 0;

        (void) ATTEMPT("udevadm", "settle");
        if (has_configured_card(settings))
                return 0;

        auto_fd int lock = node_lock(fault);
        if (lock < 0)
                return lock;

        node_notice(
                "None of the configured network cards is here, so all cards use DHCP. Set interfaces anew.");
        return apply_change(settings, plain, fault);
}

static int then_finish_setup(Admin *admin, Fault *fault) {
        admin_wait_for_reply_delivery();
        return setup_finish(admin->request, fault);
}

int method_claim(void *userdata, const json_t *parameters, IpcReply *reply, Fault *fault) {
        const char *encoded = field_text_or(parameters, "file", "");
        Name code, given = typed_secret_tidy(field_text(parameters, "code"));
        auto_settings_file SettingsFile file = {};
        auto_json json_t *macs = network_macs();
        auto_buffer Buffer text = {};
        Admin *admin = userdata;

        if (file_read_line(AT_FDCWD, CLAIM_CODE_FILE, code.text, sizeof(code.text)) < 0)
                return fail(fault, FAULT_CONFLICT, "this node is set up already%s",
                            file_exists(LOCKED_FLAG) ? ", and waits for its recovery key on the console"
                                                     : "");
        if (!secret_equal(code.text, given.text))
                return fail(fault, FAULT_UNAUTHORIZED, "that is not the code on this node's console");

        int r = admin_lock(admin, fault);
        if (r >= 0)
                r = base64_decode(encoded, strlen(encoded), &text);
        if (r >= 0)
                r = settings_parse(buffer_data(&text), text.size, macs, &file, fault);
        if (r >= 0 && setup_check(file.settings, fault) < 0)
                return settings_file_blame(&file, fault);
        if (r >= 0 && field(file.settings, "install_disk") && !field(file.settings, "admin_key") &&
            !field(file.settings, "admin_key_sha256"))
                return fail(
                        fault, FAULT_INVALID,
                        "with install_disk, give admin_key too: the node makes none until it has restarted");
        if (r >= 0)
                r = setup_commit(file.settings, fault);
        if (r < 0)
                return r;

        admin->request = json_incref(file.settings);
        admin->then = then_finish_setup;
        reply->body =
                json_merge(setup_unseen_secrets(), json_pack("{so?}", "certificate", certificate_describe()));
        return file_remove(ADMIN_KEY_UNSEEN);
}
