/* main.c: starts space-worker's tasks, and passes the database's notifications on to them. See worker.h. */
#include "lib/base/log.h"
#include "lib/base/setting.h"
#include "lib/base/text.h"
#include "lib/db/listener.h"
#include "lib/db/pool_size.h"
#include "lib/rack/rack.h"
#include "lib/task/daemon.h"
#include "worker/account/meter.h"
#include "worker/account/wind_down.h"
#include "worker/cleanup/expiry.h"
#include "worker/cleanup/garbage.h"
#include "worker/node/daemons.h"
#include "worker/node/methods.h"
#include "worker/node/probe.h"
#include "worker/operations/holds.h"
#include "worker/operations/idle.h"
#include "worker/operations/runner.h"
#include "worker/rack/member.h"
#include "worker/snapshots/base.h"
#include "worker/storage/meter.h"
#include "worker/storage/records.h"
#include "worker/warm/refill.h"
#include "worker/warm/spare.h"

#define DATABASE_CONNECTIONS 6
#define PROBE_RETRY_DELAY MINUTE

/* In a rack each worker hears only of its own sandboxes. */
#define QUEUE_CHANNEL(lock_key)                                                                              \
        (rack_own_node() ? FORMAT("operation_queued_%d", (lock_key)) : "operation_queued")

typedef struct Startup {
        Worker worker;
        Hardware hardware;
        char listen[256];
} Startup;

/* The channel is NULL after each connect, when any notification may have been missed. */
static void on_notification(const char *channel, const char *sandbox, void *userdata) {
        Worker *worker = userdata;

        if (startswith(channel, "operation_queued")) {
                runner_notify(worker, sandbox);
                return;
        }

        if (!channel || streq(channel, "charges_due"))
                recurring_task_trigger(&worker->pool_meter);
        if (!channel || streq(channel, "records_due"))
                recurring_task_trigger(&worker->record_keeper);
        if (!channel || streq(channel, "rack_changed"))
                member_review(worker);
        refill_soon(worker);
        if (!channel || streq(channel, "garbage"))
                garbage_announce(worker);
        if (!channel || streq(channel, "organization_changed"))
                wind_down_trigger();
        if (!channel || streq(channel, "idle_changed"))
                idle_check_by(worker, 0);
        if (!channel && runner_notify_all(worker) < 0)
                sd_event_exit(task_event(), EXIT_FAILURE);
}

/* Runs after the worker has reported readiness, because the first boot of a guest takes a while. */
static void prepare_node(void *userdata) {
        Startup *startup = userdata;

        int r = spares_remove_retired(&startup->worker);
        if (r >= 0)
                r = base_collect(&startup->worker, true);
        if (r < 0)
                log_errno(r, "Cannot remove old spare VMs and base snapshots");

        r = probe_choose_driver(&startup->worker, startup->hardware);
        if (daemon_starter_start(&startup->worker) < 0 || expiry_start(&startup->worker) < 0 ||
            garbage_start(&startup->worker) < 0 || refill_start(&startup->worker) < 0 ||
            pool_meter_start(&startup->worker) < 0 || records_start(&startup->worker) < 0 ||
            member_start(&startup->worker) < 0)
                sd_event_exit(task_event(), EXIT_FAILURE);
        while (r < 0) {
                task_sleep(PROBE_RETRY_DELAY);
                r = probe_choose_driver(&startup->worker, startup->hardware);
                refill_soon(&startup->worker);
        }
}

static int start(void *userdata) {
        Startup *startup = userdata;
        Worker *worker = &startup->worker;

        if (probe_check_setting() < 0 || refill_check_settings() < 0 ||
            setting_guest_timeout(&worker->guest_timeout) < 0 ||
            db_new(db_pool_size(DATABASE_CONNECTIONS), NEVER, &worker->db) < 0)
                return -EINVAL;

        int lock_key = node_register(worker, &startup->hardware);
        if (lock_key < 0)
                return lock_key;

        /* The lock lasts as long as the listening connection, and tells the other daemons that this worker is
         * alive. */
        text_set(startup->listen,
                 "LISTEN idle_changed; LISTEN garbage; LISTEN pools_changed; "
                 "LISTEN charges_due; LISTEN records_due; LISTEN organization_changed; "
                 "LISTEN rack_changed; LISTEN %s; "
                 "SELECT hold_worker_lock(%d)",
                 QUEUE_CHANNEL(lock_key), lock_key);
        int r = idle_start(worker);
        if (r >= 0)
                r = holds_start(worker);
        if (r >= 0)
                r = meter_start(worker);
        if (r >= 0)
                r = wind_down_start(worker);
        if (r >= 0)
                r = db_listen(startup->listen, on_notification, worker, NULL);
        if (r >= 0)
                r = task_spawn(prepare_node, startup, NULL);
        if (r >= 0)
                r = ipc_serve(worker_methods, worker);
        return r < 0 ? log_errno(r, "Cannot start") : 0;
}

int main(void) {
        Startup startup = {};
        return daemon_run(start, &startup);
}
