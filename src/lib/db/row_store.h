/* row_store.h: the memory of a cache: rows by name, each of which is forgotten when one of its subjects
 * changes or its time is up. It does no I/O. cache.h says how it is used. */
#pragma once

#include "lib/base/clock.h"
#include "lib/base/json.h"

/* Subjects that share a bucket make each other's rows stale, which costs only a query. */
#define SUBJECT_BUCKETS 16384

/* Each of the two tables holds rows of about this many bytes. */
#define ROW_TABLE_SIZE (16 * MIB)
#define STORED_ROW_SIZE_MAX (128 * KIB)

/* Zero-initialised, it is empty. */
typedef struct RowStore {
        json_t *newer, *older;
        size_t newer_size;

        /* Counts the changes. Each bucket has the count at its subjects' last one. */
        uint64_t version, all_changed_at, changed_at[SUBJECT_BUCKETS];
} RowStore;

/* Taken before a row is read, so that a change during the read makes the row stale too. */
typedef struct RowTicket {
        uint64_t version;
        usec_t time;
} RowTicket;

static inline RowTicket row_store_ticket(const RowStore *store, usec_t time) {
        return (RowTicket) { store->version, time };
}

/* Keeps a row whose "cache_msec" is above zero, for that long after the ticket's time. Its subjects are in
 * its "organization_id" and its "cache_subject". */
void row_store_add(RowStore *store, const char *name, RowTicket ticket, json_t *row);

/* The row is borrowed. NULL if there is none that is still good at that time. */
json_t *row_store_find(RowStore *store, const char *name, usec_t time);

/* With NULL, every subject has changed. */
void row_store_note_change(RowStore *store, const char *subject);

/* Frees the rows that have not been found since the call before this one. */
void row_store_age(RowStore *store);

static inline bool row_store_is_empty(const RowStore *store) {
        return !store->newer && !store->older;
}
