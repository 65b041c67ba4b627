/* trial.c: makes wakes wait for the end of a release's trial, and tries saved memory on a copy. */
#include "worker/snapshots/trial.h"

#include "lib/base/log.h"
#include "lib/base/text.h"
#include "worker/guest/guest.h"
#include "worker/rack/download.h"
#include "worker/snapshots/save.h"

/* This is bounded because the shutdown that follows a failed trial waits for every operation. */
#define TRIAL_WAIT MINUTE

/* One guest may be broken by itself, or on purpose, so the release passes if any of this many wakes. */
#define SAMPLES_MAX 3

int trial_await_end(Fault *fault) {
        for (usec_t deadline = after(TRIAL_WAIT); release_is_on_trial(); task_sleep(SEC))
                if (monotonic() > deadline)
                        return fail(
                                fault, FAULT_UNAVAILABLE,
                                "its node is checking a new release; it stays suspended, so try again soon");
        return 0;
}

/* Selects what the older release could have woken: memory of the CPU and the driver that it used last. The
 * samples are suspended sandboxes, of different organizations if possible. Only a node that has none falls
 * back on its other snapshots, such as the base that every node builds. */
static int select_samples(Worker *worker, const char *saved_before, json_t **ret) {
        return db_rows(
                worker->db, ret,
                SQL("WITH earlier AS (SELECT * FROM snapshots "
                    "  WHERE node_id = $1 AND ready AND kit <> '' AND cpu <> '' AND created_at < $2::timestamptz), "
                    " usable AS ("
                    "  SELECT earlier.id, earlier.created_at, organization_id FROM earlier "
                    "  LEFT JOIN sandboxes ON sandboxes.id = earlier.sandbox_id AND snapshot_id = earlier.id "
                    "   AND state = 'suspended' AND sandboxes.node_id = $1 "
                    "  WHERE (earlier.cpu, earlier.driver) = "
                    "   (SELECT cpu, driver FROM earlier ORDER BY created_at DESC LIMIT 1)) "
                    "SELECT id FROM usable "
                    "WHERE organization_id IS NOT NULL "
                    " OR NOT EXISTS (SELECT FROM usable WHERE organization_id IS NOT NULL) "
                    "ORDER BY row_number() OVER (PARTITION BY organization_id ORDER BY created_at DESC), "
                    " created_at DESC LIMIT $3",
                    worker->node.text, saved_before, SAMPLES_MAX));
}

/* The copy has a clone of the disk, empty slots in place of the volumes, and no row and so no network.
 * Nothing that its guest does reaches the sandbox or the outside. */
static int wake_copy(Worker *worker, const Snapshot *snapshot, Fault *fault) {
        if (snapshot_require_fit(worker, snapshot, fault) < 0)
                return FAULTED;

        /* The machine has the node's ID, so that a copy which a crash left behind is replaced by the next. */
        auto_cleanup(vm_done) Vm vm = VM_INIT(worker, worker->node);
        auto_json json_t *empty_slots = json_array();
        GuestIdentity identity = identity_without_tenant(&vm.machine, NULL, snapshot->shape);
        Secret token = secret_new();

        identity.user = "root";
        vm.driver = driver_by_name(snapshot->driver);
        vm.volumes = snapshot->has_volume_slots ? empty_slots : NULL;

        int r = snapshot->kind == SNAPSHOT_BASE ? 0 : snapshot_ensure_local(worker, snapshot->id.text, fault);
        if (r >= 0)
                r = guest_restore(&vm, &identity, snapshot, token.text, fault);
        if (r < 0)
                vm_log_console(&vm);
        (void) vm_remove(&vm, &(Fault) {});
        return MIN(r, 0);
}

int method_check_saved_memory(void *userdata, const json_t *parameters, IpcReply *reply, Fault *) {
        Worker *worker = userdata;
        auto_json json_t *samples = NULL;

        if (!field_text(parameters, "saved_before"))
                return -EINVAL;
        while (!worker->driver)
                (void) wait_queue_wait(&worker->progress, NEVER);

        int r = select_samples(worker, field_text(parameters, "saved_before"), &samples);
        if (r < 0)
                return r;

        const char *problem = NULL;
        char words[400];
        for_each_item(sample, samples) {
                auto_snapshot Snapshot snapshot = {};
                Fault cause = {};

                /* Its owner may have deleted it since it was selected. */
                r = snapshot_fetch(worker->db, &snapshot,
                                   SQL("SELECT * FROM snapshots WHERE id = $1", field_text(sample, "id")));
                if (r == 0)
                        continue;
                if (r > 0)
                        r = wake_copy(worker, &snapshot, &cause);
                if (r >= 0) {
                        reply->body = json_pack("{ss}", "snapshot", snapshot.id.text);
                        return 0;
                }

                fault_ensure(&cause, r);

                /* The consoles show this, and a sandbox's whole ID opens its public ports. */
                const char *name = snapshot.sandbox.text[0]
                                           ? FORMAT("the sandbox sbx_%.18s...", snapshot.sandbox.text)
                                           : FORMAT("the snapshot %s", field_text(sample, "id"));
                problem = text_set(words, "%s does not wake: %.250s", name, cause.message);
                log_warning("A copy of %s", problem);
        }

        reply->body = json_pack("{sn ss?}", "snapshot", "problem", problem);
        return 0;
}
