/* idle_clocks.c: gathers the uses of sandboxes, and writes them all in one statement. */
#include "lib/service/guest/idle_clocks.h"

#include "lib/base/monitor.h"
#include "lib/model/idle_policy.h"
#include "lib/task/task.h"

#define DEADLINE_MARGIN (30 * SEC)

/* The first write keeps out of the way of the use itself, and a busy sandbox costs a few writes a second. */
#define GATHER_TIME (200 * MSEC)

#define FLUSH_TIMEOUT (2 * SEC)

/* Both are NULL if there are none. */
typedef struct Uses {
        json_t *sandboxes; /* By ID: whether one of its uses was a command. */
        json_t *organizations;
} Uses;

struct IdleClocks {
        Db *db;
        Uses gathered, being_written;
        Task *task;
        bool is_awaited; /* Someone waits for what has gathered. */
        uint64_t rounds_ended;
        WaitQueue progress;
};

static bool note_use(IdleClocks *clocks, const char *sandbox, bool is_command) {
        Uses *uses = &clocks->gathered;

        if (!uses->sandboxes) {
                *uses = (Uses) { json_object(), uses->organizations ?: json_object() };
                task_wake(clocks->task);
        }
        return json_object_set_new(uses->sandboxes, sandbox,
                                   json_boolean(is_command || field_bool(uses->sandboxes, sandbox))) >= 0;
}

/* A row that is locked is left for the next round, so that this statement can be in no deadlock. Losing it in
 * a crash of the database costs nothing. */
static void write_uses(IdleClocks *clocks) {
        json_t *used = clocks->being_written.sandboxes;
        auto_json json_t *left = NULL;
        const char *sandbox;
        json_t *is_command;

        int r = db_rows(
                clocks->db, &left,
                SQL("WITH wanted AS (SELECT jsonb_object_keys($1)::uuid AS id), written AS ("
                    " UPDATE sandboxes SET accessed_at = now(), "
                    "  commanded_at = CASE WHEN ($1->id::text)::boolean THEN now() ELSE commanded_at END "
                    " WHERE id IN (SELECT id FROM sandboxes WHERE id IN (TABLE wanted) "
                    "  FOR NO KEY UPDATE SKIP LOCKED) "
                    " RETURNING id, set_config('synchronous_commit', 'off', true)) "
                    "SELECT id FROM sandboxes WHERE id IN (TABLE wanted EXCEPT SELECT id FROM written)",
                    used));
        if (r < 0)
                json_object_foreach(used, sandbox, is_command)
                        (void) note_use(clocks, sandbox, json_is_true(is_command));
        for_each_item(row, left)
                (void) note_use(clocks, field_text(row, "id"), field_bool(used, field_text(row, "id")));
}

static void write_forever(void *userdata) {
        IN_MONITOR;
        IdleClocks *clocks = userdata;

        for (;;) {
                while (!clocks->gathered.sandboxes)
                        (void) task_park(NEVER);
                for (usec_t until = after(GATHER_TIME); !clocks->is_awaited && task_park(until) >= 0;)
                        continue;

                clocks->being_written = clocks->gathered;
                clocks->gathered = (Uses) {};
                clocks->is_awaited = false;
                write_uses(clocks);

                json_decref(TAKE_PTR(clocks->being_written.sandboxes));
                json_decref(TAKE_PTR(clocks->being_written.organizations));
                clocks->rounds_ended++;
                wait_queue_wake(&clocks->progress);
        }
}

int idle_clocks_start(Db *db, IdleClocks **ret) {
        IdleClocks *clocks = *ret = calloc(1, sizeof(IdleClocks));
        if (!clocks)
                return -ENOMEM;

        clocks->db = db;
        return task_spawn(write_forever, clocks, &clocks->task);
}

bool idle_clocks_restart_soon(IdleClocks *clocks, const Sandbox *sandbox, bool is_command) {
        usec_t time = wall_clock();

        /* The clocks in a cached row may be old. They only move forward, so the deadline errs on the early
         * side. */
        if (!clocks || idle_next_event(sandbox, false, time).at <= time + DEADLINE_MARGIN)
                return false;

        IN_MONITOR;
        return note_use(clocks, sandbox->id.text, is_command) &&
               json_object_set_new(clocks->gathered.organizations, sandbox->organization.text, json_true()) >=
                       0;
}

static bool has_use_of(const Uses *uses, const char *id) {
        return json_object_get(uses->sandboxes, id) || json_object_get(uses->organizations, id);
}

void idle_clocks_flush(IdleClocks *clocks, const char *id) {
        IN_MONITOR;
        if (!clocks)
                return;

        uint64_t round = clocks->rounds_ended + has_use_of(&clocks->being_written, id);
        if (has_use_of(&clocks->gathered, id)) {
                round = clocks->rounds_ended + (clocks->being_written.sandboxes ? 2 : 1);
                clocks->is_awaited = true;
                task_wake(clocks->task);
        }

        for (usec_t deadline = after(FLUSH_TIMEOUT);
             clocks->rounds_ended < round && wait_queue_wait(&clocks->progress, deadline) >= 0;)
                continue;
}
