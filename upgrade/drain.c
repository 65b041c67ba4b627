/* drain.c: checks, before an upgrade reboots the node, that its sandboxes can all be suspended. */
#include <inttypes.h>

#include "lib/base/log.h"
#include "lib/host/room.h"
#include "lib/ipc/ipc.h"
#include "upgrade/upgrade.h"

/* Nothing is served while the node drains, so a longer drain is for the operator to decide on. */
#define DRAIN_SECONDS_MAX (30 * 60)

int upgrade_check_drain(int64_t *ret_seconds, Fault *fault) {
        auto_buffer Buffer output = {};
        Fault of_worker = {};
        Room room;

        /* An upgrade may be what mends a worker or a pool that is down, and a drain needs both. */
        *ret_seconds = 0;
        if (room_measure(&room) < 0 || RUN_INTO(&of_worker, &output, "varlinkctl", "--timeout=60", "call",
                                                WORKER_ADDRESS, WORKER_METHOD("EstimateDrain"), "{}") < 0) {
                log_warning("Cannot estimate the drain: %s",
                            of_worker.message[0] ? of_worker.message : "no pool");
                return 0;
        }

        auto_json json_t *estimate = json_loads(buffer_data(&output), 0, NULL);
        int64_t sandboxes = field_int(estimate, "sandboxes"), needed_mib = field_int(estimate, "needed_mib"),
                room_mib = MAX(room.free - room.floor, 0) / (int64_t) MIB;

        *ret_seconds = field_int(estimate, "seconds");
        if (sandboxes > 0 && needed_mib > room_mib)
                return fail(fault, FAULT_PRECONDITION,
                            "suspending the sandboxes for the reboot needs %" PRId64
                            " MiB, and the pool has %" PRId64 "; delete or stop some, or add a disk",
                            needed_mib, room_mib);
        if (*ret_seconds > DRAIN_SECONDS_MAX)
                return fail(
                        fault, FAULT_PRECONDITION,
                        "suspending %" PRId64 " sandboxes for the reboot would take about %" PRId64
                        " minutes; suspend some first, or upgrade without the reboot and ask for that when it suits",
                        sandboxes, *ret_seconds / 60);
        return 0;
}
