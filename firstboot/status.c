/* status.c: describes the node for the API and the consoles, with warnings about whatever needs an
 * operator. */
#include "firstboot/firstboot.h"

#include "lib/base/clock.h"
#include "lib/base/version.h"
#include "lib/node/certificate.h"
#include "lib/node/hardware.h"
#include "lib/node/job.h"
#include "lib/node/mirror.h"
#include "lib/node/network.h"
#include "lib/node/pool.h"
#include "lib/node/state.h"
#include "upgrade/slots.h"
#include "upgrade/upgrade.h"

#define NEARLY_FULL 20 /* It is nearly full with less than one part in this many free. */
#define EXPIRY_WARNING (14 * DAY)

#define warn(warnings, ...) json_array_append_new((warnings), json_sprintf(__VA_ARGS__))

static void warn_of_pool(const json_t *pool, json_t *warnings) {
        if (!pool && file_exists(SET_UP_FLAG))
                warn(warnings,
                     "The pool is not mounted, so no sandbox can run. One of its disks may be missing.");
        if (pool && field_int(pool, "free_bytes") < field_int(pool, "size_bytes") / NEARLY_FULL)
                warn(warnings, "The pool is nearly full. Delete sandboxes, or add a disk.");
        if (field(field(pool, "last_scrub"), "error"))
                warn(warnings, "The last scrub failed: %s", field_text(field(pool, "last_scrub"), "error"));

        for_each_item(member, field(pool, "members"))
                if (field_is(member, "state", "missing"))
                        warn(warnings, "Disk %d of the pool is missing. Replace it.",
                             (int) field_int(member, "id"));
                else if (field_is(member, "state", "failing"))
                        warn(warnings, "The pool's disk %s has had %lld errors. Replace it.",
                             field_text(member, "disk"), (long long) field_int(member, "errors"));
}

static void warn_of_system_disks(const json_t *node, json_t *warnings) {
        for_each_item(disk, field(node, "system_disks"))
                if (field_is(disk, "state", "missing"))
                        warn(warnings, "A system disk is missing or has failed. Replace it.");
                else if (field_is(disk, "state", "copying"))
                        warn(warnings, "The system disk %s is not up to date yet.", field_text(disk, "disk"));

        if (state_awaits_mirror())
                warn(warnings, "The state is not mirrored until the next boot. Run: spacectl node reboot");
        else if (field_bool(field(node, "pool"), "mirror") && file_exists(POOL_ID_FILE) &&
                 !mirror_is_running())
                warn(warnings, "The pool is mirrored, but the system disk is not. Run: spacectl node mirror");
}

static json_t *list_warnings(const json_t *node) {
        auto_json json_t *pending = json_load_file(PENDING_SETTINGS_FILE, 0, NULL);
        const json_t *upgrade = field(node, "upgrade");
        json_t *warnings = json_array();
        usec_t expiry;

        for_each_item(finding, field(node, "hardware"))
                if (field_is(finding, "verdict", "problem"))
                        json_array_append(warnings, field(finding, "message"));
        warn_of_pool(field(node, "pool"), warnings);
        warn_of_system_disks(node, warnings);
        if (file_exists(RECOVERY_KEY_UNSAVED))
                warn(warnings,
                     "The recovery key has not been saved. Without it, a change of firmware or TPM loses all data.");
        if (pending)
                warn(warnings, "A network change reverts at %.19s UTC unless it is confirmed.",
                     field_text_or(pending, "reverts_at", ""));
        if (field_is(upgrade, "state", "rolled_back"))
                warn(warnings, "Release %s was rolled back: %s", field_text(upgrade, "to"),
                     field_text(upgrade, "reason"));
        if (timestamp_parse(field_text(field(node, "certificate"), "expires_at"), &expiry) >= 0 &&
            expiry < wall_clock() + EXPIRY_WARNING)
                warn(warnings, "The certificate expires on %.10s.",
                     field_text(field(node, "certificate"), "expires_at"));
        return warnings;
}

json_t *status_describe(void) {
        auto_json json_t *settings = node_settings();
        Name hostname = node_hostname(settings), machine_id = node_machine_id();
        json_t *slots = slots_list();

        for_each_item(slot, slots)
                json_object_del(slot, "file");

        /* clang-format off */
        json_t *node = json_pack("{ss ss ss sb so so so? so so so? so so? so?}",
                "version", release_version(),
                "hostname", hostname.text,
                "machine_id", machine_id.text,
                "appliance", node_is_appliance(),
                "addresses", network_addresses(),
                "network_cards", network_cards(),
                "certificate", certificate_describe(),
                "hardware", node_is_appliance() ? hardware_check() : json_array(),
                "slots", slots,
                "upgrade", upgrade_describe(),
                "system_disks", system_disks_describe(),
                "pool", pool_describe(),
                "job", node_job_describe());
        /* clang-format on */
        return json_merge(node, json_pack("{so}", "warnings", list_warnings(node)));
}
