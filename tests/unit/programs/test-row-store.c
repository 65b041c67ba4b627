/* test-row-store.c: the memory of the cache never gives a row that has changed, and stays within its size. */
#include "lib/db/row_store.h"
#include "tests/unit/unit.h"

#define SUBJECTS 6
#define ORGANIZATIONS 2
#define STEPS 20000
#define SPAN_MSEC 50

static void store_done(RowStore *store) {
        json_decref(store->newer);
        json_decref(store->older);
}

static json_t *row_of(size_t subject, int64_t value) {
        return json_pack("{so so si sI}", "organization_id", json_sprintf("org %zu", subject % ORGANIZATIONS),
                         "cache_subject", json_sprintf("subject %zu", subject), "cache_msec", SPAN_MSEC,
                         "value", (json_int_t) value);
}

/* A query that is under way. */
typedef struct Read {
        RowTicket ticket;
        json_t *row;
} Read;

static void change(RowStore *store, int64_t *values, size_t subject) {
        long kind = random() % 8;

        row_store_note_change(store, kind == 0   ? NULL
                                     : kind == 1 ? FORMAT("org %zu", subject % ORGANIZATIONS)
                                                 : FORMAT("subject %zu", subject));
        for (size_t i = 0; i < SUBJECTS; i++)
                values[i] += kind == 0 || i == subject ||
                             (kind == 1 && i % ORGANIZATIONS == subject % ORGANIZATIONS);
}

static void a_row_that_is_found_is_current_in_any_order_of_reads_and_changes(void **) {
        static RowStore store;
        int64_t values[SUBJECTS] = {};
        usec_t read_at[SUBJECTS] = {};
        Read reads[SUBJECTS] = {};
        size_t hits = 0;

        srandom(1);
        for (usec_t time = 0; time < STEPS * MSEC; time += MSEC) {
                size_t subject = (size_t) random() % SUBJECTS;
                const char *name = FORMAT("%zu", subject);
                Read *read = &reads[subject];
                long step = random() % 20;

                if (step == 0)
                        change(&store, values, subject);
                else if (step == 1)
                        row_store_age(&store);
                else if (step < 8 && !read->row)
                        *read = (Read) { row_store_ticket(&store, time), row_of(subject, values[subject]) };
                else if (step < 8) {
                        row_store_add(&store, name, read->ticket, read->row);
                        read_at[subject] = read->ticket.time;
                        json_decref(TAKE_PTR(read->row));
                }

                const json_t *found = row_store_find(&store, name, time);
                hits += found != NULL;
                assert_true(!found || (field_int(found, "value") == values[subject] &&
                                       time < read_at[subject] + SPAN_MSEC * MSEC));
        }
        assert_true(hits > STEPS / 10);

        for (size_t i = 0; i < SUBJECTS; i++)
                json_decref(reads[i].row);
        store_done(&store);
}

static void a_row_must_opt_in_and_be_small(void **) {
        static RowStore store;
        auto_json json_t *unwilling = row_of(0, 0), *large = row_of(0, 0);

        json_object_set_new(unwilling, "cache_msec", json_null());
        json_object_set_new(large, "env", json_sprintf("%*s", (int) STORED_ROW_SIZE_MAX, ""));
        row_store_add(&store, "unwilling", row_store_ticket(&store, 0), unwilling);
        row_store_add(&store, "large", row_store_ticket(&store, 0), large);
        assert_true(row_store_is_empty(&store));
}

static void a_flood_of_rows_pushes_out_only_those_that_are_not_in_use(void **) {
        static RowStore store;
        auto_json json_t *row =
                json_merge(row_of(0, 0), json_pack("{so}", "env", json_sprintf("%8192s", "")));
        size_t most = 2 * ROW_TABLE_SIZE / 8192;

        row_store_add(&store, "used", row_store_ticket(&store, 0), row);
        for (size_t i = 0; i < 2 * most; i++) {
                row_store_add(&store, FORMAT("%zu", i), row_store_ticket(&store, 0), row);
                assert_non_null(row_store_find(&store, "used", 0));
                assert_true(json_object_size(store.newer) + json_object_size(store.older) <= most);
        }
        assert_null(row_store_find(&store, "0", 0));
        store_done(&store);
}

int main(void) {
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(a_row_that_is_found_is_current_in_any_order_of_reads_and_changes),
                cmocka_unit_test(a_row_must_opt_in_and_be_small),
                cmocka_unit_test(a_flood_of_rows_pushes_out_only_those_that_are_not_in_use),
        };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
