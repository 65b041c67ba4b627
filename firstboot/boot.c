/* boot.c: what every boot does before the network and the daemons start. It opens the state and the pool,
 * completes a reset, a restore or a join that a reboot interrupted, and applies the settings. A node that is
 * not set up gets a claim code. */
#include "firstboot/firstboot.h"

#include "lib/base/log.h"
#include "lib/node/apply.h"
#include "lib/node/blockdev.h"
#include "lib/node/member.h"
#include "lib/node/network.h"
#include "lib/node/pool.h"
#include "lib/node/state.h"
#include "upgrade/backup.h"
#include "upgrade/upgrade.h"

#define CLAIM_CODE_GROUPS 3

/* Without its pool the node still starts, so that its API can say what is wrong. */
static int use_state(Fault *fault) {
        Fault of_pool = {};

        if (file_exists(POOL_ID_FILE) && !is_mount_point(POOL) && pool_mount(&of_pool) < 0)
                node_notice(of_pool.message);

        upgrade_tidy();
        backup_tidy();

        int r = restore_resume(fault);
        return r < 0 ? r : member_resume_join(fault);
}

static int open_state(Fault *fault) {
        int r = reset_if_requested(fault);
        if (r >= 0 && state_exists())
                r = state_open(NULL, fault);

        if (r == -ENOKEY) {
                log_warning("The TPM did not unlock the disks: %s", fault->message);
                return file_replace(LOCKED_FLAG, "", 0644, 0);
        }
        return r;
}

int boot_prepare(Fault *fault) {
        auto_fd int runtime = directory_ensure(AT_FDCWD, RUNTIME, 0755),
                    state = directory_ensure(AT_FDCWD, STATE, 0755);
        int r = MIN(runtime, state);

        if (node_is_appliance()) {
                network_announce_cards();
                upgrade_begin_trial();
        }

        /* A container and `make vm` are given their state. */
        if (r >= 0 && node_is_appliance() && !node_is_installer() && !is_mount_point(STATE) &&
            !file_exists(LOCKED_FLAG))
                r = open_state(fault);

        Fault lesser = {};
        if (node_is_appliance() && tpm_withdraw(&lesser) < 0)
                log_warning("%s", lesser.message);
        if (r >= 0 && is_mount_point(STATE))
                r = use_state(fault);
        if (r < 0) {
                fault_ensure(fault, r);
                node_notice(fault->message);
        }

        /* A node that cannot renew its certificate, say, must still come up so that it can be put right. */
        auto_json json_t *settings = node_settings();
        if (apply_files(settings, &lesser) < 0)
                node_notice(lesser.message);
        if (r < 0)
                return r;

        if (!node_is_set_up() && !node_is_appliance())
                r = file_replace_json(SETTINGS_FILE, settings);
        if (node_is_set_up())
                return file_replace(SET_UP_FLAG, "", 0644, 0);
        if (r < 0 || state_exists() || file_exists(CLAIM_CODE_FILE))
                return r;

        Name code = typed_secret_new(CLAIM_CODE_GROUPS);
        return file_replace(CLAIM_CODE_FILE, code.text, 0600, 0);
}

int boot_activate(Fault *fault) {
        auto_json json_t *defaults = json_object(), *settings = node_stored_settings();

        int r = file_replace(SET_UP_FLAG, "", 0644, 0);
        if (r >= 0)
                r = apply_change(defaults, settings, fault);
        if (r >= 0)
                r = RUN(fault, "systemctl", "start", "--no-block", "space.target", "space-journal.service",
                        "space-system-disks.service");
        (void) ATTEMPT("systemctl", "stop", "--no-block", "space-claim.service");
        return r;
}

int boot_unlock(const char *typed_recovery_key, Fault *fault) {
        Name key = typed_secret_tidy(typed_recovery_key);
        auto_fd int lock = node_lock(fault);
        if (lock < 0 || !file_exists(LOCKED_FLAG))
                return MIN(lock, 0);

        int r = state_open(key.text, fault);
        if (r == -ENOKEY)
                return fail(fault, FAULT_UNAUTHORIZED, "that is not this node's recovery key");
        if (r >= 0)
                r = file_remove(LOCKED_FLAG);
        if (r >= 0)
                r = use_state(fault);
        return r < 0 ? r : boot_activate(fault);
}
