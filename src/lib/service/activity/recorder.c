/* recorder.c: the task that moves the backlog into the database, and the one that prunes the record. */
#include "lib/service/activity/recorder.h"

#include "lib/base/monitor.h"
#include "lib/rack/rack.h"
#include "lib/service/activity/backlog.h"
#include "lib/service/activity/exits.h"

/* Items gather for this long, so that a command's start and its exit are mostly written together. */
#define GATHER_TIME (100 * MSEC)
#define BATCH_SIZE 256
#define RETRY_DELAY (5 * SEC)
#define FLUSH_TIMEOUT (2 * SEC)
#define STOP_TIMEOUT (5 * SEC)

struct Recorder {
        Db *db;
        const char *writer;
        int days, mib;
        Backlog backlog;
        json_t *stored; /* The row that the last write gave. It is NULL unless that succeeded. */

        Task *task;
        uint64_t rounds_begun, rounds_ended; /* A round stores all that was in the backlog when it began. */
        uint64_t round_wanted;               /* Someone waits for it, so it does not gather. */
        WaitQueue progress;
        bool is_stopping, is_closed;
};

/* While the database is away the statement waits, and the backlog fills. */
static int store_batch(Recorder *recorder, const json_t *items, size_t first) {
        size_t end = MIN(first + BATCH_SIZE, json_array_size(items));
        auto_json json_t *batch = json_array(), *row = NULL;

        for (size_t i = first; i < end; i++)
                json_array_append(batch, json_array_get(items, i));

        /* Writing the batch as text takes too long to hold the other loops up. */
        unsigned monitor_depth = monitor_suspend();
        int r = db_row(recorder->db, &row,
                       SQL("SELECT store_activity($1, $2, $3, $4) AS allowances", recorder->writer, batch,
                           recorder->days, recorder->mib));
        monitor_resume(monitor_depth);

        json_decref(recorder->stored);
        recorder->stored = TAKE_PTR(row);
        for (size_t i = first; i < end; i++)
                backlog_release(&recorder->backlog, json_array_get(items, i), r >= 0);
        return r;
}

static int store_backlog(Recorder *recorder) {
        auto_json json_t *items = backlog_take(&recorder->backlog);
        int r = 0;

        recorder->rounds_begun++;

        /* With no items there is still one batch, which tells the recorder who is overdrawn. */
        for (size_t first = 0; first < MAX(json_array_size(items), (size_t) 1); first += BATCH_SIZE)
                if (store_batch(recorder, items, first) < 0)
                        r = -EIO;
        recorder->rounds_ended++;
        return r;
}

static bool is_awaited(const Recorder *recorder) {
        return recorder->is_stopping || !recorder->stored || recorder->round_wanted > recorder->rounds_begun;
}

static void write_forever(void *userdata) {
        IN_MONITOR;
        Recorder *recorder = userdata;

        (void) db_exec(recorder->db, SQL("SELECT open_activity_writer($1)", recorder->writer));
        for (;;) {
                while (backlog_is_empty(&recorder->backlog) && !is_awaited(recorder))
                        (void) task_park(NEVER);
                for (usec_t until = after(GATHER_TIME); !is_awaited(recorder) && task_park(until) >= 0;)
                        continue;

                int r = store_backlog(recorder);
                if (recorder->is_stopping && !recorder->is_closed && backlog_is_empty(&recorder->backlog))
                        recorder->is_closed = db_exec(recorder->db, SQL("SELECT close_activity_writer($1)",
                                                                        recorder->writer)) >= 0;
                wait_queue_wake(&recorder->progress);

                /* Whoever stops the process needs a turn of the loop to find that all is stored. */
                if (r < 0 || recorder->is_stopping)
                        task_sleep(r < 0 ? RETRY_DELAY : MSEC);
        }
}

static void prune_forever(void *userdata) {
        const Recorder *recorder = userdata;

        for (;;) {
                auto_json json_t *row = NULL;

                (void) db_row(recorder->db, &row,
                              SQL("SELECT prune_activity($1) AS has_more", recorder->days));
                task_sleep(field_bool(row, "has_more") ? GATHER_TIME : HOUR);
        }
}

int recorder_start(Service *service, int days, int mib) {
        Recorder *recorder = service->recorder = calloc(1, sizeof(Recorder));
        if (!recorder)
                return -ENOMEM;

        recorder->writer = rack_own_node() ?: "";
        recorder->days = days;
        recorder->mib = mib;
        int r = db_new(1, NEVER, &recorder->db);
        if (r >= 0)
                r = task_spawn(write_forever, recorder, &recorder->task);
        if (r >= 0)
                r = task_spawn(prune_forever, recorder, NULL);
        return r < 0 ? r : exits_start(service, recorder->db);
}

static void await_round(Recorder *recorder, uint64_t round) {
        for (usec_t deadline = after(FLUSH_TIMEOUT);
             recorder->rounds_ended < round && wait_queue_wait(&recorder->progress, deadline) >= 0;)
                continue;
}

json_t *recorder_allowances(Recorder *recorder, const char *organization) {
        IN_MONITOR;
        await_round(recorder, 1);
        return backlog_has_room(&recorder->backlog, organization)
                       ? json_incref(field(recorder->stored, "allowances"))
                       : NULL;
}

static bool add_with(Recorder *recorder, json_t *item, bool (*add)(Backlog *, json_t *)) {
        auto_json json_t *owned = item;

        /* Parts of the item may belong to a request too, which could change them while they are written. */
        auto_json json_t *copy = recorder ? json_deep_copy(owned) : NULL;
        if (!copy)
                return false;

        IN_MONITOR;
        if (backlog_is_empty(&recorder->backlog))
                task_wake(recorder->task);
        return add(&recorder->backlog, copy);
}

bool recorder_add(Recorder *recorder, json_t *item) {
        return add_with(recorder, item, backlog_add);
}

void recorder_add_end(Recorder *recorder, json_t *item) {
        (void) add_with(recorder, item, backlog_force);
}

void recorder_flush(Recorder *recorder) {
        IN_MONITOR;
        if (!recorder || backlog_is_empty(&recorder->backlog))
                return;

        recorder->round_wanted = recorder->rounds_begun + 1;
        task_wake(recorder->task);
        await_round(recorder, recorder->round_wanted);
}

void recorder_stop(Recorder *recorder) {
        IN_MONITOR;
        if (!recorder)
                return;

        recorder->is_stopping = true;
        task_wake(recorder->task);
        for (usec_t deadline = after(STOP_TIMEOUT);
             !(recorder->is_closed && backlog_is_empty(&recorder->backlog)) &&
             wait_queue_wait(&recorder->progress, deadline) >= 0;)
                continue;
}
