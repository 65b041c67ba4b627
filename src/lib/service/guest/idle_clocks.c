/* idle_clocks.c: gathers the uses of sandboxes, and writes them all in one statement. */
#include "lib/service/guest/idle_clocks.h"

#include "lib/model/idle_policy.h"
#include "lib/task/task.h"

#define DEADLINE_MARGIN (30 * SEC)

/* The first write keeps out of the way of the use itself, and a busy sandbox costs a few writes a second. */
#define GATHER_TIME (200 * MSEC)

struct IdleClocks {
        Db *db;
        json_t *used; /* By sandbox: whether one of its uses was a command. */
        Task *task;
};

static bool note_use(IdleClocks *clocks, const char *sandbox, bool is_command) {
        if (!clocks->used) {
                clocks->used = json_object();
                task_wake(clocks->task);
        }
        return json_object_set_new(clocks->used, sandbox,
                                   json_boolean(is_command || field_bool(clocks->used, sandbox))) >= 0;
}

/* A row that is locked is left for the next round, so that this statement can be in no deadlock. Losing it in
 * a crash of the database costs nothing. */
static void write_uses(IdleClocks *clocks) {
        auto_json json_t *used = TAKE_PTR(clocks->used), *left = NULL;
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
        IdleClocks *clocks = userdata;

        for (;;) {
                while (!clocks->used)
                        (void) task_park(NEVER);
                task_sleep(GATHER_TIME);
                write_uses(clocks);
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
        return clocks && idle_next_event(sandbox, false, time).at > time + DEADLINE_MARGIN &&
               note_use(clocks, sandbox->id.text, is_command);
}
