/* shutdown.c: suspends the node's sandboxes before it powers off, and wakes them when it is back.
 *
 * A drain takes as long as the disks need for the guests' memory, which on a large node can be hours, and
 * what it has not saved when the node goes down is lost. So it has no time limit, and neither have the units
 * that wait for it. It gives up only when nothing has moved for a long while. */
#include "worker/node/shutdown.h"

#include "lib/base/log.h"
#include "lib/model/admission.h"
#include "worker/vmm/vm.h"

#define STALL_TIMEOUT (15 * MINUTE)
#define POLL_INTERVAL (100 * MSEC)

/* The estimate assumes disks as slow as a SATA SSD that has other work too. */
#define ASSUMED_DISK_MIBPS 200
#define ASSUMED_SECONDS_PER_SAVE 1

static int queue_suspends(void *userdata) {
        Worker *worker = userdata;
        auto_json json_t *rows = NULL;

        int r = db_rows(worker->db, &rows,
                        SQL("SELECT id FROM sandboxes "
                            "WHERE id IN (SELECT id FROM resident_sandboxes WHERE node_id = $1) "
                            "ORDER BY id FOR NO KEY UPDATE",
                            worker->node.text));
        for_each_item(row, rows) {
                Uuid sandbox;

                if (r >= 0)
                        r = uuid_parse(field_text(row, "id"), &sandbox);
                if (r >= 0)
                        r = operation_queue(worker->db, &(NewOperation) { uuid_new(), &sandbox, VERB_SUSPEND,
                                                                          .reason = REASON_NODE_SHUTDOWN });
        }
        return r;
}

static void drain(void *userdata) {
        Worker *worker = userdata;

        int r = db_transact(worker->db, queue_suspends, worker);
        while (r >= 0) {
                r = db_exec(worker->db,
                            SQL("SELECT FROM operations JOIN sandboxes ON sandboxes.id = sandbox_id "
                                "WHERE completed_at IS NULL AND node_id = $1 LIMIT 1",
                                worker->node.text));
                if (r <= 0)
                        break;
                task_sleep(POLL_INTERVAL);
        }
        worker->shutdown.result = r;
        worker->shutdown.is_draining = false;
        wait_queue_wake(&worker->progress);
}

/* The drain has a task of its own, because it would wait for ever for a database that is gone. */
int method_drain(void *userdata, const json_t *, IpcReply *, Fault *fault) {
        Worker *worker = userdata;
        Shutdown *shutdown = &worker->shutdown;

        int r = shutdown->is_draining ? 0 : task_spawn(drain, worker, NULL);
        if (r < 0)
                return r;

        shutdown->is_draining = true;
        shutdown->progressed_at = monotonic();
        while (shutdown->is_draining) {
                if (monotonic() >= shutdown->progressed_at + STALL_TIMEOUT) {
                        fault_set(fault, FAULT_RUNTIME, "the drain has made no progress for %d minutes",
                                  (int) (STALL_TIMEOUT / MINUTE));
                        return -ETIMEDOUT;
                }
                (void) wait_queue_wait(&worker->progress, shutdown->progressed_at + STALL_TIMEOUT);
        }
        return shutdown->result;
}

/* A save writes about what the VMM holds. A sandbox whose VMM is only about to start counts in full. */
static int64_t likely_save_mib(Worker *worker, const json_t *sandbox) {
        Vm vm = VM_INIT(worker, (Uuid) {});
        int64_t memory_mib = field_int(sandbox, "memory_mib");
        VmUsage usage;

        if (uuid_parse(field_text(sandbox, "id"), &vm.machine) < 0 || vm_measure(&vm, &usage) < 0)
                return memory_mib;
        return MIN(usage.resident_mib, memory_mib);
}

int method_estimate_drain(void *userdata, const json_t *, IpcReply *reply, Fault *) {
        Worker *worker = userdata;
        auto_json json_t *rows = NULL;
        json_int_t likely = 0, most = 0, largest_excess = 0;

        int r = db_rows(
                worker->db, &rows,
                SQL("SELECT id, memory_mib FROM resident_sandboxes WHERE node_id = $1", worker->node.text));
        if (r < 0)
                return r;

        /* A save first reserves room for all of the guest's memory, and then gives back the unused part. */
        for_each_item(row, rows) {
                int64_t mib = likely_save_mib(worker, row);

                likely += mib;
                most += field_int(row, "memory_mib");
                largest_excess = MAX(largest_excess, field_int(row, "memory_mib") - mib);
        }

        json_int_t count = (json_int_t) json_array_size(rows);
        json_int_t seconds = likely / (ASSUMED_DISK_MIBPS * worker->disks) +
                             howmany(count, (json_int_t) worker->save_slots.limit) * ASSUMED_SECONDS_PER_SAVE;

        reply->body = json_pack("{sI sI sI sI sI}", "sandboxes", count, "needed_mib", likely + largest_excess,
                                "most_mib", most, "room_mib",
                                (json_int_t) field_int(worker->pool, "free_mib"), "seconds", seconds);
        return reply->body ? 0 : -ENOMEM;
}

typedef struct Waking {
        Worker *worker;
        const char *sandbox;
        Uuid operation;
} Waking;

/* A sandbox that was paused at the shutdown stays suspended, since waking it would run it. */
#define WAS_RUNNING_AT_SHUTDOWN                                                                              \
        "state = 'suspended' AND state_reason = 'node_shutdown' AND EXISTS ("                                \
        " SELECT FROM sandbox_transitions "                                                                  \
        " WHERE sandbox_id = sandboxes.id AND operation_id = state_operation_id AND from_state = 'running')"

static int queue_wake(void *userdata) {
        const Waking *waking = userdata;
        Db *db = waking->worker->db;
        auto_sandbox Sandbox sandbox = {};
        Fault fault = {};

        int r = db_exec(db, SQL("SELECT FROM sandboxes WHERE id = $1 FOR NO KEY UPDATE", waking->sandbox));
        if (r >= 0)
                r = sandbox_fetch(db, &sandbox,
                                  SQL("SELECT *, " PENDING_VERBS
                                      " FROM sandboxes WHERE id = $1 AND " WAS_RUNNING_AT_SHUTDOWN,
                                      waking->sandbox));
        if (r <= 0 || sandbox.queue.length > 0)
                return r;

        r = admit_return(db, &sandbox, &fault);
        if (r == FAULTED) {
                log_warning("The sandbox %s stays suspended: %s", waking->sandbox, fault.message);
                return 0;
        }
        if (r < 0)
                return r;

        return operation_queue(db, &(NewOperation) { waking->operation, &sandbox.id, VERB_WAKE,
                                                     .reason = REASON_NODE_STARTED });
}

/* The sandboxes that were used last come first, in case the node no longer has room for all. */
int method_wake(void *userdata, const json_t *, IpcReply *, Fault *) {
        Worker *worker = userdata;
        auto_json json_t *rows = NULL;

        int r = db_rows(worker->db, &rows,
                        SQL("SELECT id FROM sandboxes WHERE node_id = $1 AND " WAS_RUNNING_AT_SHUTDOWN
                            " ORDER BY accessed_at DESC",
                            worker->node.text));
        for_each_item(row, rows)
                if (r >= 0)
                        r = db_transact(worker->db, queue_wake,
                                        &(Waking) { worker, field_text(row, "id"), uuid_new() });
        return r;
}
