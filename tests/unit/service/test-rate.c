/* test-rate.c: token buckets, on a clock of the test's own. */
#include "lib/service/access/rate.h"
#include "tests/unit/unit.h"

static const Rate rate = { .interval = SEC, .burst = 3 };

static void test_burst_and_then_the_rate(void **) {
        for (int i = 0; i < 3; i++)
                assert_int_equal(rate_take("a", rate, HOUR), 0);
        assert_int_equal(rate_take("a", rate, HOUR), SEC);
        assert_int_equal(rate_take("another", rate, HOUR), 0);

        /* A refusal costs nothing. */
        assert_int_equal(rate_take("a", rate, HOUR + 400 * MSEC), 600 * MSEC);
        assert_int_equal(rate_take("a", rate, HOUR + SEC), 0);
        assert_int_equal(rate_take("a", rate, HOUR + SEC), SEC);
}

static void test_rest_saves_up_no_more_than_a_burst(void **) {
        assert_int_equal(rate_take("b", rate, DAY), 0);
        for (int i = 0; i < 3; i++)
                assert_int_equal(rate_take("b", rate, DAY + 30 * SEC), 0);
        assert_int_equal(rate_take("b", rate, DAY + 30 * SEC), SEC);
}

static void test_sweep_keeps_a_bucket_that_is_not_full(void **) {
        const Rate slow = { .interval = HOUR, .burst = 1 };

        assert_int_equal(rate_take("c", slow, 2 * DAY), 0);
        assert_int_equal(rate_take("c", slow, 2 * DAY + 10 * MINUTE), 50 * MINUTE);
        rate_forget("c");
        assert_int_equal(rate_take("c", slow, 2 * DAY + 10 * MINUTE), 0);
}

int main(void) {
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(test_burst_and_then_the_rate),
                cmocka_unit_test(test_rest_saves_up_no_more_than_a_burst),
                cmocka_unit_test(test_sweep_keeps_a_bucket_that_is_not_full),
        };
        return cmocka_run_group_tests(tests, NULL, NULL);
}
