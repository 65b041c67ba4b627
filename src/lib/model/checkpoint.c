/* checkpoint.c: the types of checkpoint, and the queueing of a new one. */
#include "lib/model/checkpoint.h"

static const char *const types[] = { [CHECKPOINT_FULL] = "full", [CHECKPOINT_DISK] = "disk" };
static const NameTable type_names = NAME_TABLE(types, .may_grow = false);

CheckpointType checkpoint_type_parse(const char *name) {
        return name_table_find(&type_names, name);
}

const char *checkpoint_type_name(CheckpointType type) {
        return types[type];
}

int checkpoint_queue(Db *db, const NewCheckpoint *checkpoint) {
        auto_json json_t *input = json_pack("{ss sb}", "capture", checkpoint->id.text, "with_memory",
                                            checkpoint->type == CHECKPOINT_FULL);
        if (!input)
                return -ENOMEM;

        int r = operation_queue(
                db, &(NewOperation) {
                            .id = checkpoint->id,
                            .sandbox = checkpoint->sandbox,
                            .verb = VERB_CHECKPOINT,
                            .reason = checkpoint->is_periodic ? REASON_PERIODIC : REASON_REQUESTED,
                            .input = input,
                    });
        if (r <= 0)
                return r;

        return db_exec(db, SQL("INSERT INTO checkpoints (id, sandbox_id, name, type, is_periodic) "
                               "VALUES ($1, $2, $3, $4, $5)",
                               checkpoint->id.text, checkpoint->sandbox->text, checkpoint->name,
                               checkpoint_type_name(checkpoint->type), checkpoint->is_periodic));
}
