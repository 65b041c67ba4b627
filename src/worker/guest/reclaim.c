/* reclaim.c: punches a guest's free space out of its drives' files, before they are saved.
 *
 * The agent freezes a file system and lists its free extents. The worker pauses the VM, has space-hostd punch
 * those extents, and only then lets the file system thaw. The list is hostile input, and is bounded here, but
 * it needs no other check: a guest that lies about its free space harms only its own files. */
#include "worker/guest/reclaim.h"

#include "lib/base/log.h"
#include "worker/guest/call.h"
#include "worker/guest/guest.h"

#define BATCHES_MAX 64
#define BATCH_EXTENTS_MAX 8192

/* The agent reports no smaller extent, since punching it would cost more than it frees. */
#define EXTENT_SIZE_MIN (64 * (int64_t) KIB)

/* The most extents that are kept for one drive, which take 1 MiB of memory. The rest are not reclaimed. */
#define EXTENTS_MAX 65536

typedef struct Extent {
        int64_t offset, size;
} Extent;

/* One drive's free extents. Its file system stays frozen for as long as the connection is open. */
typedef struct Report {
        AgentLink link;
        int64_t drive_size;
        Buffer extents; /* An array of Extent. */
        int64_t end;    /* Where the last extent ends. */
} Report;

/* Extents must lie within the drive, in order and apart, so a drive's size bounds how many it can have. */
static int add_extent(Report *report, const json_t *item) {
        Extent extent = { json_integer_value(json_array_get(item, 0)),
                          json_integer_value(json_array_get(item, 1)) };

        if (extent.offset < report->end || extent.size < EXTENT_SIZE_MIN ||
            extent.size > report->drive_size - extent.offset ||
            report->extents.size >= EXTENTS_MAX * sizeof(Extent))
                return 0;

        report->end = extent.offset + extent.size;
        return buffer_append(&report->extents, &extent, sizeof(extent));
}

static void receive_report(Vm *vm, const char *token, int64_t drive, usec_t deadline, Report *report) {
        auto_json json_t *arguments = json_pack("{sI}", "drive", (json_int_t) drive);

        int r = guest_begin(&report->link, vm, token, "free_space", arguments, deadline);
        for (int batches = 0; r >= 0 && batches < BATCHES_MAX; batches++) {
                auto_json json_t *reply = NULL;

                r = agent_receive(&report->link, deadline, &reply);
                if (!field(reply, "items") || json_array_size(field(reply, "items")) > BATCH_EXTENTS_MAX)
                        break;
                for_each_item(item, field(reply, "items"))
                        r = r < 0 ? r : add_extent(report, item);
        }
        if (r < 0)
                buffer_done(&report->extents);
}

static int punch(Vm *vm, size_t drive, Buffer *extents, Fault *fault) {
        int r = 0;

        while (r >= 0 && extents->size > 0) {
                auto_json json_t *batch = json_array();

                for (size_t i = 0; i < BATCH_EXTENTS_MAX && extents->size > 0; i++) {
                        Extent extent;

                        memcpy(&extent, buffer_data(extents), sizeof(extent));
                        buffer_consume(extents, sizeof(extent));
                        json_array_append_new(batch,
                                              json_pack("{sI sI}", "offset", (json_int_t) extent.offset,
                                                        "length", (json_int_t) extent.size));
                }
                r = vm_punch(vm, drive, batch, fault);
        }
        return r;
}

int freeze_and_reclaim(Vm *vm, const char *token, int64_t disk_mib) {
        auto_json json_t *drives = NULL;
        Report reports[1 + VOLUMES_MAX];
        Fault fault = {};

        /* The sync has a deadline, and what a guest that is stopped has not written by then is lost. */
        vm_lift_disk_limits(vm);

        int frozen = guest_freeze(vm, token, true, &drives);
        if (frozen < 0 || json_array_size(drives) == 0)
                return frozen;

        usec_t deadline = after(vm->worker->guest_timeout);
        for (size_t i = 0; i < ELEMENTSOF(reports); i++) {
                int64_t size_mib =
                        i == 0 ? disk_mib : field_int(json_array_get(vm->volumes, i - 1), "size_mib");

                reports[i] = (Report) { .link = AGENT_LINK_INIT, .drive_size = size_mib * (int64_t) MIB };
                for_each_item(drive, drives)
                        if (json_integer_value(drive) == (json_int_t) i && size_mib > 0 &&
                            reports[i].link.fd < 0)
                                receive_report(vm, token, (int64_t) i, deadline, &reports[i]);
        }

        int r = vm_pause(vm, &fault);
        for (size_t i = 0; i < ELEMENTSOF(reports); i++) {
                r = r < 0 ? r : punch(vm, i, &reports[i].extents, &fault);
                buffer_done(&reports[i].extents);
                agent_link_done(&reports[i].link);
        }
        if (r < 0)
                log_errno(r, "Cannot reclaim the free space of %s", vm->machine.text);
        return 0;
}
