/* checkpoint.c: see checkpoint.h. */
#include "lib/model/checkpoint.h"

int checkpoint_enqueue(Db *db, const Uuid *id, const json_t *sandbox, const char *type, const char *name,
                       bool is_periodic) {
        auto_json json_t *input =
                json_pack("{ss sb}", "capture", id->text, "with_memory", streq(type, "full"));

        int r = input ? operation_enqueue(db, id, sandbox, "checkpoint",
                                          is_periodic ? "periodic" : "requested", input)
                      : -ENOMEM;
        return r <= 0 ? r
                      : db_exec(db,
                                SQL("INSERT INTO checkpoints (id, sandbox_id, name, type, is_periodic) VALUES ($1, $2, $3, $4, $5)",
                                    id->text, field_text(sandbox, "id"), name, type, is_periodic));
}

usec_t checkpoint_due_at(const json_t *sandbox) {
        usec_t time = NEVER;

        if (field_is(sandbox, "state", "running"))
                (void) timestamp_parse(field_text(sandbox, "checkpoint_at"), &time);
        return time;
}
