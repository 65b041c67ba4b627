/* meter.c: has space-hostd measure what the database asks for, and stores the results. */
#include "worker/storage/meter.h"

#include "lib/base/log.h"
#include "lib/model/admission.h"

#define BATCH_SIZE 256
#define METER_INTERVAL (2 * MINUTE)
#define CROWDING_INTERVAL (5 * SEC)

/* The row has "names" and perhaps "without". Gives -1 if the pool has none of those names. */
static int measure(const json_t *row, int64_t *ret_bytes) {
        auto_reply IpcReply reply = {};

        int r = field(row, "names") ? host_call(HOSTD_METHOD("Measure"), json_pick(row, "names", "without"),
                                                &reply, &(Fault) {})
                                    : 0;
        *ret_bytes = field_int_or(reply.body, "bytes", -1);
        return r;
}

static int measure_charge(Worker *worker, const char *charge) {
        auto_json json_t *plan = NULL;
        int64_t bytes = -1;

        int r = db_row(worker->db, &plan, SQL("SELECT * FROM plan_measurement($1)", charge));
        if (r >= 0)
                r = measure(plan, &bytes);

        /* A measurement that a crash loses is still due afterwards, so the commit need not be flushed. */
        return r < 0 ? r
                     : db_exec(worker->db, SQL("SELECT record_measurement($1, nullif($2::bigint, -1), $3), "
                                               " set_config('synchronous_commit', 'off', true)",
                                               charge, bytes, field(plan, "earlier")));
}

void meter_snapshot(Worker *worker, const Uuid *snapshot) {
        int r = measure_charge(worker, snapshot->text);

        if (r < 0)
                log_errno(r, "Cannot measure the snapshot %s", snapshot->text);
}

/* These are the uploads that an earlier release has stored. */
static int measure_unsized_blobs(Worker *worker) {
        auto_json json_t *rows = NULL;

        int r = db_rows(worker->db, &rows,
                        SQL("SELECT id, jsonb_build_array('blobs/' || id) AS names FROM blobs "
                            "WHERE ready AND size_bytes IS NULL AND coalesce(node_id = $1, true)",
                            worker->node.text));
        for_each_item(row, rows) {
                int64_t bytes = 0;

                if (r >= 0)
                        r = measure(row, &bytes);
                if (r >= 0)
                        r = db_exec(worker->db, SQL("UPDATE blobs SET size_bytes = $2 WHERE id = $1",
                                                    field_text(row, "id"), MAX(bytes, 0)));
        }
        return r;
}

/* One snapshot that cannot be measured must not keep the others from it. */
static int measure_due(Worker *worker) {
        auto_json json_t *rows = NULL;
        int result = measure_unsized_blobs(worker);

        int r = db_rows(worker->db, &rows,
                        SQL("SELECT id FROM due_charges WHERE node_id = $1 ORDER BY due_at LIMIT $2",
                            worker->node.text, BATCH_SIZE));
        if (r < 0)
                return r;

        for_each_item(row, rows) {
                r = measure_charge(worker, field_text(row, "id"));
                result = MIN(result, r);
        }
        if (result >= 0 && json_array_size(rows) == BATCH_SIZE)
                recurring_task_trigger(&worker->pool_meter);
        return result;
}

/* Adds the organizations that crowd the pool to the array. */
static int find_crowders(Worker *worker, int64_t total_mib, int64_t left_mib, json_t *crowders) {
        auto_json json_t *rows = NULL;

        int r = db_rows(worker->db, &rows,
                        SQL("SELECT * FROM possible_crowders($1, $2)", worker->node.text, total_mib));
        for_each_item(row, rows) {
                int64_t bytes = 0;

                if (r >= 0)
                        r = measure(row, &bytes);
                if (r >= 0 && is_crowding(bytes / (int64_t) MIB, total_mib, left_mib))
                        r = json_array_append(crowders, field(row, "organization"));
        }
        return r;
}

/* Disks are thin, so only a measurement can tell who has filled the pool. None is made until so little is
 * left that somebody could be crowding it, and until then only news of the pool starts a check. */
static int check_crowding(Worker *worker) {
        auto_json json_t *crowders = json_array();
        int64_t reserve_mib = field_int(worker->pool, "reserve_mib"),
                total_mib = field_int(worker->pool, "size_mib") - reserve_mib,
                left_mib = field_int(worker->pool, "free_mib") - reserve_mib;

        if (!worker->pool)
                return 0;

        bool may_be_crowded = is_crowding(total_mib, total_mib, left_mib);
        worker->crowding_check.interval = may_be_crowded ? CROWDING_INTERVAL : HOUR;

        int r = may_be_crowded ? find_crowders(worker, total_mib, left_mib, crowders) : 0;
        if (r >= 0)
                r = db_exec(
                        worker->db,
                        SQL("UPDATE pool_status SET crowded_by = found "
                            "FROM (SELECT ARRAY(SELECT jsonb_array_elements_text($2)::uuid ORDER BY 1)) AS new (found) "
                            "WHERE node_id = $1 AND coalesce(crowded_by, '{}') <> found",
                            worker->node.text, crowders));
        if (r > 0)
                log_warning("The organizations that hold too much of the pool are now: %s",
                            json_array_size(crowders) > 0 ? JOIN(crowders, ", ") : "none");
        return r;
}

int pool_meter_start(Worker *worker) {
        worker->pool_meter = (RecurringTask) { worker, measure_due, "Cannot measure what the pool holds",
                                               .retry_delay = MINUTE, .interval = METER_INTERVAL };
        worker->crowding_check = (RecurringTask) { worker,
                                                   check_crowding,
                                                   "Cannot find out who fills the pool",
                                                   .retry_delay = CROWDING_INTERVAL,
                                                   .interval = CROWDING_INTERVAL,
                                                   .is_paced = true };

        int r = recurring_task_start(&worker->pool_meter);
        return r < 0 ? r : recurring_task_start(&worker->crowding_check);
}
