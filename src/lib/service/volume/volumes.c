/* volumes.c: makes, finds, grows and deletes volumes. */
#include "lib/service/volume/volumes.h"

#include "lib/model/admission.h"
#include "lib/service/access/tokens.h"
#include "lib/service/sandbox/operations.h"
#include "lib/service/sandbox/placement.h"
#include "lib/service/volume/contents.h"

/* $1 and $2 are the CALLER_SCOPE(). visible_owner_id is null if the owner is a sandbox that the caller may
 * not see. */
#define SELECT_VOLUMES                                                                                       \
        "SELECT *, (SELECT id FROM sandboxes WHERE id = owner_id AND" SANDBOX_IN_SCOPE(                      \
                1,                                                                                           \
                2) ") "                                                                                      \
                   " AS visible_owner_id "                                                                   \
                   "FROM volume_status WHERE organization_id = $1 AND key_may_use($2, 'volumes', id::text) "

static int require_found(Caller *caller, int found) {
        return found == 0 ? fail(&caller->fault, FAULT_NOT_FOUND, "there is no such volume") : MIN(found, 0);
}

int volume_load(Caller *caller, const Uuid *id, json_t **row) {
        return require_found(caller,
                             db_row(caller->service->db, row,
                                    SQL(SELECT_VOLUMES "AND id = $3", CALLER_SCOPE(caller), id->text)));
}

int volumes_list(Caller *caller, const Uuid *after, int64_t limit, json_t **rows) {
        return db_rows(caller->service->db, rows,
                       SQL(SELECT_VOLUMES
                           "AND ($3::uuid IS NULL OR id > $3) ORDER BY id LIMIT nullif($4::bigint, 0)",
                           CALLER_SCOPE(caller), uuid_or_null(after), limit));
}

int volume_authenticate(Caller *caller, const Uuid *id, const char *token) {
        auto_json json_t *row = NULL;

        int r = require_found(caller, db_exec(caller->service->db,
                                              SQL("SELECT FROM volume_status WHERE id = $1", id->text)));
        if (r >= 0)
                r = token_find(caller->service, TOKEN_VOLUME, token, id->text, &row);
        if (r == 0)
                return fail(&caller->fault, FAULT_UNAUTHORIZED,
                            "send a current token of the volume as \"Authorization: Bearer\"");
        return r < 0 ? r : token_admit(caller, row);
}

/* Two statements, so that the second sees what the lock's last holder committed. */
int volume_lock(Caller *caller, const Uuid *id, json_t **row) {
        int r = db_exec(caller->service->db,
                        SQL("SELECT FROM volumes WHERE id = $1 AND organization_id = $2 FOR NO KEY UPDATE",
                            id->text, organization_of(caller)));

        return r < 0 ? r : volume_load(caller, id, row);
}

bool volume_has_helper(const json_t *volume) {
        return name_table_find(&sandbox_kind_names, field_text(volume, "owner_api")) == SANDBOX_VOLUME;
}

int volume_refuse_in_use(Caller *caller, const json_t *volume, const char *why) {
        const char *owner = field_text(volume, "visible_owner_id");

        fault_set(&caller->fault, FAULT_CONFLICT, "the volume %s %s",
                  field_text_or(volume, "name", field_text(volume, "id")),
                  volume_has_helper(volume)
                          ? "is being read or written through the API"
                          : FORMAT("is mounted in %s%s", owner ? FORMAT("sbx_%s", owner) : "another sandbox",
                                   why));
        fault_add_detail(&caller->fault, "reason", "volume_in_use");
        return FAULTED;
}

static int admit_volume(Caller *caller, const char *node, const Uuid *id, int64_t size_mib) {
        int r = admit(caller->service->db, (Consumer) { node, organization_of(caller), .id = id->text },
                      (Shape) { .disk_mib = size_mib }, &caller->fault);

        if (r == FAULTED && caller->fault.kind != FAULT_QUOTA) {
                fault_set(&caller->fault, FAULT_CONFLICT, "the node has no room for a volume of %lld MiB",
                          (long long) size_mib);
                fault_add_detail(&caller->fault, "reason", "volume_capacity");
        }
        return r;
}

typedef struct NewVolume {
        Caller *caller;
        Uuid id;
        const char *node, *name;
        int64_t size_mib;
} NewVolume;

static int insert_volume(void *userdata) {
        const NewVolume *volume = userdata;
        Caller *caller = volume->caller;
        Uuid node;

        int r = place_volume(caller, volume->node, volume->size_mib, &node);
        if (r >= 0)
                r = admit_volume(caller, node.text, &volume->id, volume->size_mib);
        return r < 0 ? r
                     : db_exec(caller->service->db,
                               SQL("INSERT INTO volumes (id, organization_id, node_id, name, size_mib, has_unused_tokens) "
                                   "VALUES ($1, $2, $3, $4, $5, true) ON CONFLICT DO NOTHING",
                                   volume->id.text, organization_of(caller), node.text, volume->name,
                                   volume->size_mib));
}

int volume_create_on(Caller *caller, const char *node, const char *name, int64_t size_mib, json_t **row) {
        NewVolume volume = { caller, uuid_new(), node, name, size_mib };

        int r = db_transact(caller->service->db, insert_volume, &volume);
        if (r < 0)
                return r;

        r = volume_load(caller, &volume.id, row);
        return r == FAULTED ? fail_field(&caller->fault, FAULT_CONFLICT, "name",
                                         "there is a volume \"%s\" already", name)
                            : r;
}

int volume_create(Caller *caller, const char *name, int64_t size_mib, json_t **row) {
        return volume_create_on(caller, NULL, name, size_mib, row);
}

/* An operation that no worker is needed for. It is inserted and then ended, so that it has the usual events.
 */
static int record_success(Caller *caller, const Uuid *operation, const char *volume, Verb verb) {
        int r = db_exec(caller->service->db,
                        SQL("INSERT INTO operations (id, organization_id, volume_id, verb, reason) "
                            "VALUES ($1, $2, $3, $4, $5) ON CONFLICT DO NOTHING",
                            operation->text, organization_of(caller), volume, verb_name(verb),
                            reason_name(REASON_REQUESTED)));

        return r < 0 ? r
                     : db_exec(caller->service->db,
                               SQL("UPDATE operations SET state = 'succeeded', started_at = now(), completed_at = now() "
                                   "WHERE id = $1",
                                   operation->text));
}

typedef struct Change {
        const Uuid *id;
        const char *name;
        int64_t size_mib;
} Change;

static int create(Caller *caller, const Uuid *operation, void *userdata) {
        const Change *change = userdata;
        auto_json json_t *volume = NULL;

        int r = volume_create(caller, change->name, change->size_mib, &volume);
        return r < 0 ? r : record_success(caller, operation, field_text(volume, "id"), VERB_CREATE);
}

int volume_submit_create(Caller *caller, const char *name, int64_t size_mib, Uuid *ret_operation) {
        return operation_submit(caller, create, &(Change) { .name = name, .size_mib = size_mib },
                                ret_operation);
}

/* A mounted file system is grown by its guest, so that is an operation in the owner's queue. */
static int queue_growth(Db *db, const Uuid *operation, const Uuid *owner, const Change *change) {
        auto_json json_t *input =
                json_pack("{ss sI}", "volume", change->id->text, "size_mib", (json_int_t) change->size_mib);

        int r = input ? operation_queue(db, &(NewOperation) { *operation, owner, VERB_GROW, REASON_REQUESTED,
                                                              .input = input })
                      : -ENOMEM;
        return r < 0 ? r
                     : db_exec(db, SQL("UPDATE operations SET volume_id = $2 WHERE id = $1", operation->text,
                                       change->id->text));
}

static int grow(Caller *caller, const Uuid *operation, void *userdata) {
        const Change *change = userdata;
        Db *db = caller->service->db;
        auto_json json_t *volume = NULL;
        Uuid owner;

        int r = volume_lock(caller, change->id, &volume);
        if (r < 0)
                return r;
        if (change->size_mib < field_int(volume, "size_mib"))
                return fail_field(&caller->fault, FAULT_INVALID, "size_gib",
                                  "a volume can only grow, and this one has %lld MiB",
                                  (long long) field_int(volume, "size_mib"));

        bool has_owner = uuid_parse(field_text(volume, "owner_id"), &owner) >= 0;
        if (has_owner)
                r = db_exec(db, SQL("SELECT FROM sandboxes WHERE id = $1 FOR NO KEY UPDATE", owner.text));
        if (r >= 0)
                r = admit_volume(caller, field_text(volume, "node_id"), change->id, change->size_mib);
        if (r >= 0)
                r = db_exec(db, SQL("UPDATE volumes SET size_mib = $2 WHERE id = $1", change->id->text,
                                    change->size_mib));
        if (r < 0)
                return r;
        return has_owner ? queue_growth(db, operation, &owner, change)
                         : record_success(caller, operation, change->id->text, VERB_UPDATE);
}

int volume_grow(Caller *caller, const Uuid *id, int64_t size_mib, Uuid *ret_operation) {
        return operation_submit(caller, grow, &(Change) { id, .size_mib = size_mib }, ret_operation);
}

static int mark_deleted(Caller *caller, const Uuid *operation, void *userdata) {
        const Uuid *id = ((const Change *) userdata)->id;
        auto_json json_t *volume = NULL;

        int r = volume_lock(caller, id, &volume);
        if (r < 0)
                return r;
        if (field(volume, "owner_id"))
                return volume_refuse_in_use(caller, volume, "; delete that first");

        r = db_exec(caller->service->db,
                    SQL("UPDATE volumes SET deleted_at = now() WHERE id = $1", id->text));
        return r < 0 ? r : record_success(caller, operation, id->text, VERB_DELETE);
}

int volume_delete(Caller *caller, const Uuid *id, Uuid *ret_operation) {
        int r = volume_evict_helper(caller, id);

        return r < 0 ? r : operation_submit(caller, mark_deleted, &(Change) { .id = id }, ret_operation);
}
