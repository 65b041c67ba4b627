/* test-ignore.c: what a .dockerignore leaves out. */
#include "spacectl/template/ignore.h"
#include "tests/unit/unit.h"

static bool covers(const char *file, const char *path) {
        auto_free char *text = strdup(file);
        auto_json json_t *patterns = json_array();

        assert_int_equal(ignore_parse(text, patterns), 0);
        return ignore_covers(patterns, path);
}

static char *repeat(const char *part, size_t count, const char *end) {
        char *text = malloc(strlen(part) * count + strlen(end) + 1), *next = text;

        assert_non_null(text);
        for (size_t i = 0; i < count; i++)
                next = stpcpy(next, part);
        stpcpy(next, end);
        return text;
}

static void test_patterns(void **) {
        assert_true(covers("a", "a/b/c"));
        assert_false(covers("b", "a/b"));
        assert_false(covers("*.log", "a/x.log"));
        assert_true(covers("**/*.log", "x.log"));
        assert_true(covers("**.log", "a/b/x.log"));
        assert_true(covers("a/**", "a/b"));
        assert_false(covers("a/**", "a"));
        assert_true(covers("**/a/b/**/c", "a/a/b/c"));
        assert_false(covers("**/a/b/**/c", "a/x/b/c"));
        assert_false(covers("a\n!a/b", "a/b/c"));
        assert_true(covers("!a/b\na", "a/b/c"));
}

static void test_file_from_windows(void **) {
        assert_true(covers(".env\rlogs\r", ".env"));
        assert_true(covers(".env\r\nlogs\r\n", "logs"));
}

static void test_long_patterns_take_neither_ages_nor_the_stack(void **) {
        auto_free char *dots = repeat("./", 400000, "a"), *stars = repeat("**/", 40, "b"),
                       *deep = repeat("a/", 40, "a");

        assert_true(covers(dots, deep));
        assert_false(covers(stars, deep));
}

int main(void) {
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(test_patterns),
                cmocka_unit_test(test_file_from_windows),
                cmocka_unit_test(test_long_patterns_take_neither_ages_nor_the_stack),
        };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
