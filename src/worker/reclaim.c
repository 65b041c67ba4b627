/* reclaim.c: see reclaim.h. A guest that lies about its free space harms only its own files. */
#include "worker/reclaim.h"

#include "lib/agent/client.h"
#include "lib/base/log.h"
#include "worker/guest.h"

#define BATCHES_MAX 64
#define BATCH_EXTENTS_MAX 8192

/* The file system stays frozen for as long as the link is open. */
typedef struct Report {
        AgentLink link;
        json_t *batches;
} Report;

static void receive_report(Vm *vm, const char *token, int64_t drive, usec_t deadline, Report *report) {
        auto_json json_t *arguments = json_pack("{sI}", "drive", (json_int_t) drive), *batches = json_array();

        int r = agent_begin(&report->link, vm->machine.text, token, "free_space", arguments, deadline);
        while (r >= 0 && json_array_size(batches) < BATCHES_MAX) {
                auto_json json_t *reply = NULL, *extents = json_array();

                r = agent_receive(&report->link, deadline, &reply);
                if (!field(reply, "items") || json_array_size(field(reply, "items")) > BATCH_EXTENTS_MAX)
                        break;

                /* Only numbers go on to space-hostd. */
                for_each_item(item, field(reply, "items"))
                        json_array_append_new(extents,
                                              json_pack("[II]", json_integer_value(json_array_get(item, 0)),
                                                        json_integer_value(json_array_get(item, 1))));
                json_array_append(batches, extents);
        }
        if (r >= 0)
                report->batches = TAKE_PTR(batches);
}

int freeze_and_reclaim(Vm *vm, const char *token) {
        auto_json json_t *drives = NULL;
        Report reports[1 + VOLUMES_MAX];
        Fault fault = {};

        int frozen = guest_freeze(vm, token, true, &drives);
        if (frozen < 0 || json_array_size(drives) == 0)
                return frozen;

        usec_t deadline = after(vm->worker->guest_timeout);
        for (size_t i = 0; i < ELEMENTSOF(reports); i++) {
                reports[i] = (Report) { .link = AGENT_LINK_INIT };
                for_each_item(drive, drives)
                        if (json_integer_value(drive) == (json_int_t) i &&
                            i <= json_array_size(vm->volumes) && reports[i].link.fd < 0)
                                receive_report(vm, token, (int64_t) i, deadline, &reports[i]);
        }

        int r = vm_pause(vm, &fault);
        for (size_t i = 0; i < ELEMENTSOF(reports); i++) {
                for_each_item(extents, reports[i].batches)
                        r = r < 0 ? r : vm_punch(vm, i, extents, &fault);
                json_decref(reports[i].batches);
                agent_link_done(&reports[i].link);
        }
        if (r < 0)
                log_errno(r, "Cannot reclaim the free space of %s", vm->machine.text);
        return 0;
}
