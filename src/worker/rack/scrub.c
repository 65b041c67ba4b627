/* scrub.c: checks one object at a time against its checksum, and rests in between. */
#include "worker/rack/scrub.h"

#include "lib/base/log.h"
#include "worker/rack/parcel.h"

/* The scrub rests for several times as long as each object took, so it slows down when the store or the
 * network is busy. The shortest rest holds a node to 64 MiB a second. */
#define REST_FACTOR 3
#define REST_MIN (250 * MSEC)
#define RETRY_DELAY (5 * MINUTE)

static RecurringTask scrub;

/* Returns 1 if the object is whole, and 0 if it is missing or damaged. An object that has no checksum
 * need only exist. */
static int verify_object(Worker *worker, const char *key, const char *sha256, Fault *fault) {
        usec_t began = monotonic();

        int r = store_call(worker, STORE_METHOD("Verify"),
                           json_pack("{ss ss*}", "key", key, "sha256", sha256), NULL, fault);

        usec_t rest = REST_FACTOR * (monotonic() - began);
        task_sleep(MAX(rest, REST_MIN));
        return r == -EBADMSG ? 0 : r < 0 ? r : 1;
}

static int scrub_parcel(Worker *worker, const json_t *parcel, Fault *fault) {
        const char *id = field_text(parcel, "id");
        const json_t *parts = field(parcel, "parts");
        int r = 1;

        for (size_t i = 0; r > 0 && i < json_array_size(parts); i++)
                r = verify_object(worker, FORMAT("parcels/%s/%zu", id, i),
                                  json_string_value(json_array_get(parts, i)), fault);
        if (r < 0)
                return r;

        bool is_whole = r > 0;
        if (!is_whole)
                log_warning("The scrub of %s has found that %s", field_text(parcel, "name"), fault->message);

        /* The operator may have put the objects of a damaged parcel back. */
        r = is_whole && field_is(parcel, "state", "damaged") ? parcel_mark_ready(worker, parcel, NULL) : 0;
        if (r < 0)
                return r;

        return db_exec(worker->db,
                       SQL("UPDATE parcels SET check_at = now() + interval '7 days', state = CASE "
                           " WHEN state = 'ready' AND NOT $2 THEN 'damaged' "
                           " WHEN state IN ('kept', 'lost') THEN CASE WHEN $2 THEN 'kept' ELSE 'lost' END "
                           " ELSE state END "
                           "WHERE id = $1",
                           id, is_whole));
}

/* Each of these returns 1 if there may be more to do. */

static int scrub_next_parcel(Worker *worker, Fault *fault) {
        auto_json json_t *parcel = NULL;

        int r = db_row(worker->db, &parcel,
                       SQL("SELECT id, name, state, parts FROM claim_parcel_to_scrub()"));
        if (r <= 0)
                return r;

        r = scrub_parcel(worker, parcel, fault);
        return r < 0 ? r : 1;
}

static int scrub_next_backup(Worker *worker, Fault *fault) {
        auto_json json_t *backup = NULL;

        int r = db_row(worker->db, &backup,
                       SQL("UPDATE backups SET check_at = now() + interval '1 day' WHERE number = ("
                           " SELECT number FROM backups WHERE check_at <= now() AND captured_by <= now() "
                           " LIMIT 1 FOR UPDATE SKIP LOCKED) "
                           "RETURNING number, key, is_uploaded"));
        if (r <= 0)
                return r;

        r = verify_object(worker, field_text(backup, "key"), NULL, fault);
        if (r != 0)
                return r;

        /* A backup that is not uploaded may be on its way, unless the rack makes backups no more. */
        r = db_exec(worker->db,
                    SQL("DELETE FROM backups WHERE number = $1 "
                        " AND ($2 OR NOT EXISTS (SELECT FROM rack WHERE rack.backups IS NOT NULL))",
                        field_int(backup, "number"), field_bool(backup, "is_uploaded")));
        if (r > 0)
                log_warning("The store no longer has the backup %s", field_text(backup, "key"));
        return r < 0 ? r : 1;
}

static int run(Worker *worker) {
        for (;;) {
                Fault fault = {};

                int r = scrub_next_backup(worker, &fault);
                if (r == 0)
                        r = scrub_next_parcel(worker, &fault);
                if (r == 0)
                        return 0;
                if (r < 0)
                        fault_ensure(&fault, r);

                (void) db_exec(
                        worker->db,
                        SQL("UPDATE rack SET scrub_problem = $1 WHERE scrub_problem IS DISTINCT FROM $1",
                            r < 0 ? fault.message : NULL));
                if (r < 0)
                        return r;
        }
}

int scrub_start(Worker *worker) {
        scrub = (RecurringTask) { worker, run, "Cannot scrub the store", .retry_delay = RETRY_DELAY };
        return recurring_task_start(&scrub);
}

void scrub_trigger(void) {
        recurring_task_trigger(&scrub);
}
