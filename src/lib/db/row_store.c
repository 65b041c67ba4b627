/* row_store.c: two tables of entries. Rows go into the newer, and so does one that is found in the older.
 * When the newer is full, the older is dropped.
 *
 * A change visits no entry. It stamps its subject's bucket, and an entry is judged when it is looked up. */
#include "lib/db/row_store.h"

#include "lib/base/text.h"
#include "lib/task/offload.h"

static size_t bucket_of(const char *subject) {
        return text_hash(subject) % SUBJECT_BUCKETS;
}

void row_store_note_change(RowStore *store, const char *subject) {
        *(subject ? &store->changed_at[bucket_of(subject)] : &store->all_changed_at) = ++store->version;
}

void row_store_age(RowStore *store) {
        offload_json_decref(store->older);
        store->older = TAKE_PTR(store->newer);
        store->newer_size = 0;
}

/* Consumes the entry. */
static void put(RowStore *store, const char *name, json_t *entry) {
        size_t size = (size_t) field_int(entry, "size");

        if (store->newer_size + size > ROW_TABLE_SIZE)
                row_store_age(store);
        if (!store->newer)
                store->newer = json_object();

        store->newer_size += size - (size_t) field_int(field(store->newer, name), "size");
        (void) json_object_set_new_nocheck(store->newer, name, entry);
}

static size_t estimate_size(const json_t *row) {
        auto_free char *text = json_is_large(row) ? NULL : json_dumps(row, JSON_COMPACT);

        return text ? json_estimate_size(text, strlen(text), SIZE_MAX) : SIZE_MAX;
}

void row_store_add(RowStore *store, const char *name, RowTicket ticket, json_t *row) {
        usec_t span = field_int(row, "cache_msec") * MSEC;
        size_t size = span > 0 ? estimate_size(row) : SIZE_MAX;

        if (size > STORED_ROW_SIZE_MAX)
                return;

        size += strlen(name);
        put(store, name,
            json_pack("{sO sI sI sI}", "row", row, "version", (json_int_t) ticket.version, "until",
                      (json_int_t) ticket.time + span, "size", (json_int_t) size));
}

static bool is_good(const RowStore *store, const json_t *entry, usec_t time) {
        const json_t *row = field(entry, "row");
        const char *organization = field_text(row, "organization_id"),
                   *subject = field_text(row, "cache_subject");
        uint64_t version = (uint64_t) field_int(entry, "version");

        return organization && time < field_int(entry, "until") && store->all_changed_at <= version &&
               store->changed_at[bucket_of(organization)] <= version &&
               (!subject || store->changed_at[bucket_of(subject)] <= version);
}

json_t *row_store_find(RowStore *store, const char *name, usec_t time) {
        json_t *entry = field(store->newer, name);

        if (!entry && is_good(store, field(store->older, name), time)) {
                put(store, name, json_incref(field(store->older, name)));
                entry = field(store->newer, name);
        }
        return is_good(store, entry, time) ? field(entry, "row") : NULL;
}
