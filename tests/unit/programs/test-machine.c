/* test-machine.c: the comparison of CPUs, and the index that finds one sandbox among thousands. */
#include "lib/base/file.h"
#include "lib/base/uuid_index.h"
#include "tests/unit/unit.h"
#include "worker/node/cpu.h"

static void test_memory_needs_every_feature_that_it_had(void **) {
        auto_json json_t *skylake = parse("['avx2', 'avx512f']"),
                         *cascade_lake = parse("['avx2', 'avx512f', 'avx512vnni']");

        assert_string_equal(cpu_missing_feature(cascade_lake, skylake) ?: "", "avx512vnni");
        assert_null(cpu_missing_feature(skylake, cascade_lake));
        assert_null(cpu_missing_feature(skylake, skylake));
        assert_null(cpu_missing_feature(NULL, skylake));
}

static void test_features_agree_with_the_compiler(void **) {
        auto_json json_t *features = cpu_features();

        assert_int_equal(array_has_text(features, "sse4_2"), __builtin_cpu_supports("sse4.2") != 0);
        assert_int_equal(array_has_text(features, "sse4a"), __builtin_cpu_supports("sse4a") != 0);
        assert_int_equal(array_has_text(features, "aes"), __builtin_cpu_supports("aes") != 0);
        assert_int_equal(array_has_text(features, "bmi2"), __builtin_cpu_supports("bmi2") != 0);
        assert_int_equal(array_has_text(features, "gfni"), __builtin_cpu_supports("gfni") != 0);
}

/* Suspended sandboxes lose their memory if this text ever changes, so it is built here in a second way. */
static void test_model_is_spelled_as_in_every_release(void **) {
        int64_t family, model;
        char info[256];

        assert_int_equal(file_read(AT_FDCWD, "/proc/cpuinfo", info, sizeof(info)), 0);
        assert_int_equal(file_read_number(AT_FDCWD, "/proc/cpuinfo", "cpu family\t:", &family), 0);
        assert_int_equal(file_read_number(AT_FDCWD, "/proc/cpuinfo", "model\t\t:", &model), 0);

        const char *vendor = startswith(strstr(info, "vendor_id"), "vendor_id\t: ");
        int64_t signature =
                MAX(family - 15, 0) << 16 | model >> 4 << 12 | MIN(family, 15) << 4 | (model & 15);
        assert_string_equal(cpu_model().text, FORMAT("%.12s %x", vendor, (unsigned) signature));
}

typedef struct Entry {
        bool is_indexed;
        Uuid id;
} Entry;

static void test_index_finds_what_was_added_and_not_removed(void **) {
        Entry entries[64] = {};
        UuidIndex index = {};
        unsigned seed = 1;

        for (size_t i = 0; i < ELEMENTSOF(entries); i++)
                entries[i].id = uuid_new();
        for (int step = 0; step < 10000; step++) {
                Entry *entry = &entries[(size_t) rand_r(&seed) % ELEMENTSOF(entries)], twin = *entry;

                uuid_index_remove(&index, &twin.id);
                assert_ptr_equal(UUID_INDEX_FIND(&index, twin.id.text, Entry, id),
                                 entry->is_indexed ? entry : NULL);
                if (entry->is_indexed) {
                        assert_int_equal(uuid_index_add(&index, &twin.id), -EEXIST);
                        uuid_index_remove(&index, &entry->id);
                } else
                        assert_int_equal(uuid_index_add(&index, &entry->id), 0);
                entry->is_indexed = !entry->is_indexed;
        }
        for (size_t i = 0; i < ELEMENTSOF(entries); i++)
                uuid_index_remove(&index, &entries[i].id);
        assert_null(index.root);
}

int main(void) {
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(test_memory_needs_every_feature_that_it_had),
                cmocka_unit_test(test_features_agree_with_the_compiler),
                cmocka_unit_test(test_model_is_spelled_as_in_every_release),
                cmocka_unit_test(test_index_finds_what_was_added_and_not_removed),
        };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
