/* test-demand.c: how many VMs wait for a snapshot, and how several snapshots share the memory. */
#include "lib/base/text.h"
#include "tests/unit/unit.h"
#include "worker/warm/demand.h"

#define START (60 * MINUTE)
#define ROUNDS 2000

static void miss(Demands *demands, const Uuid *snapshot, int count, usec_t time) {
        for (int i = 0; i < count; i++)
                demands_note_create(demands, snapshot, true, time);
}

static void creates_that_are_rare_or_served_ask_for_nothing(void **) {
        Uuid rare = uuid_new(), served = uuid_new();
        Demands demands = {};

        for (usec_t time = START; time < START + 10 * DEMAND_PERIOD; time += DEMAND_PERIOD) {
                miss(&demands, &rare, 1, time);
                for (int i = 0; i < 100; i++)
                        demands_note_create(&demands, &served, false, time);
                assert_true(demands_age(&demands, time) == NEVER);
        }
}

static void a_burst_is_remembered_for_two_periods(void **) {
        Uuid snapshot = uuid_new();
        Demands demands = {};

        miss(&demands, &snapshot, 11, START);
        assert_int_equal(demands_age(&demands, START), START + DEMAND_PERIOD);
        assert_int_equal(demands_age(&demands, START + DEMAND_PERIOD), START + 2 * DEMAND_PERIOD);
        assert_int_equal(demands_size(&demands, snapshot.text), 10);
        assert_true(demands_age(&demands, START + 2 * DEMAND_PERIOD) == NEVER);
        assert_int_equal(demands_size(&demands, snapshot.text), 0);
}

/* A VM takes 5 s to replace and a create comes each second, so five are enough. */
static void a_steady_stream_soon_misses_rarely_and_holds_little_more_than_it_needs(void **) {
        Uuid snapshot = uuid_new();
        Demands demands = {};
        int misses = 0;

        miss(&demands, &snapshot, 1000, START);
        assert_int_equal(demands_size(&demands, snapshot.text), DEMAND_SIZE_MAX);
        for (int second = 0; second < 3600; second++) {
                bool has_missed = demands_size(&demands, snapshot.text) < 5;

                misses += has_missed;
                demands_note_create(&demands, &snapshot, has_missed, START + second * SEC);
        }
        assert_in_range(misses, 1, 3600 / 100);
        assert_in_range(demands_size(&demands, snapshot.text), 4, 5);
}

static void a_snapshot_that_is_in_use_outlasts_a_flood_of_others(void **) {
        Uuid kept = uuid_new(), first = uuid_new();
        Demands demands = {};

        miss(&demands, &first, 2, START);
        miss(&demands, &kept, 4, START);
        for (int i = 1; i <= 10 * DEMANDS_MAX; i++) {
                Uuid other = uuid_new();

                demands_note_create(&demands, &kept, false, START + i);
                miss(&demands, &other, 2, START + i);
        }
        assert_int_equal(demands_size(&demands, kept.text), 3);
        assert_int_equal(demands_size(&demands, first.text), 0);
}

static void claims_fit_the_room_and_leave_none_that_one_could_use(void **) {
        srandom(1);
        for (int round = 0; round < ROUNDS; round++) {
                Claim claims[5];
                int64_t room_mib = random() % 32768;

                for (size_t i = 0; i < ELEMENTSOF(claims); i++)
                        claims[i] = (Claim) { .wanted = random() % 20, .memory_mib = 128 << random() % 6 };
                claims_settle(claims, ELEMENTSOF(claims), room_mib);

                for (size_t i = 0; i < ELEMENTSOF(claims); i++)
                        room_mib -= claims[i].granted * claims[i].memory_mib;
                assert_true(room_mib >= 0);
                for (size_t i = 0; i < ELEMENTSOF(claims); i++)
                        assert_true(
                                claims[i].granted == claims[i].wanted ||
                                (claims[i].granted < claims[i].wanted && claims[i].memory_mib > room_mib));
        }
}

static void claims_that_want_more_get_the_same_memory(void **) {
        Claim claims[] = { { .wanted = 64, .memory_mib = 2048 },
                           { .wanted = 64, .memory_mib = 512 },
                           { .wanted = 1, .memory_mib = 512 } };

        claims_settle(claims, ELEMENTSOF(claims), 2 * 4096 + 512);
        assert_int_equal(claims[0].granted, 2);
        assert_int_equal(claims[1].granted, 8);
        assert_int_equal(claims[2].granted, 1);
}

int main(void) {
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(creates_that_are_rare_or_served_ask_for_nothing),
                cmocka_unit_test(a_burst_is_remembered_for_two_periods),
                cmocka_unit_test(a_steady_stream_soon_misses_rarely_and_holds_little_more_than_it_needs),
                cmocka_unit_test(a_snapshot_that_is_in_use_outlasts_a_flood_of_others),
                cmocka_unit_test(claims_fit_the_room_and_leave_none_that_one_could_use),
                cmocka_unit_test(claims_that_want_more_get_the_same_memory),
        };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
