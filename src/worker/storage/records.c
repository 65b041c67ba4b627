/* records.c: has the database measure and trim the records of the organizations that are due. */
#include "worker/storage/records.h"

#define BATCH_SIZE 64
#define INTERVAL_MIN SEC
#define INTERVAL_MAX (5 * MINUTE)

static int review_due(Worker *worker) {
        auto_json json_t *rows = NULL, *next = NULL;
        int result = 0;

        int r = db_rows(worker->db, &rows,
                        SQL("SELECT id FROM due_records ORDER BY due_at LIMIT $1", BATCH_SIZE));
        if (r < 0)
                return r;

        for_each_item(row, rows) {
                r = db_exec(worker->db, SQL("SELECT review_records($1)", field_text(row, "id")));
                result = MIN(result, r);
        }

        r = db_row(worker->db, &next, SQL("SELECT min(due_at) AS at FROM record_sizes"));

        usec_t due_at = NEVER;
        (void) timestamp_parse(field_text(next, "at"), &due_at);
        worker->record_keeper.interval = CLAMP(due_at - wall_clock(), INTERVAL_MIN, INTERVAL_MAX);
        return MIN(result, r);
}

int records_start(Worker *worker) {
        worker->record_keeper =
                (RecurringTask) { worker, review_due, "Cannot measure the organizations' records",
                                  .retry_delay = MINUTE, .is_paced = true };
        return recurring_task_start(&worker->record_keeper);
}
