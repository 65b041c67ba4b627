/* test-watch.c: what a recursive watch reports of a directory that is filled while it is first listed. */
#include "unit.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "agent/files/files.h"
#include "agent/files/watch.h"
#include "lib/base/program.h"

/* So many take several reads of the directory, and a later read finds some of those that were added. */
#define FILES 3000

static void make_files(const char *root, const char *prefix) {
        for (int i = 0; i < FILES; i++)
                assert_int_equal(mknod(FORMAT("%s/new/%s%d", root, prefix, i), S_IFREG | 0600, 0), 0);
}

/* Lists the kinds of change for each path. */
static void collect(Watch *watch, const char *root, const char *path, const char *kind) {
        json_t *kinds = watch->userdata;

        json_object_set_new(kinds, path, json_sprintf("%s%s ", field_text_or(kinds, path, ""), kind));
        if (json_object_size(kinds) != 2)
                return;

        make_files(root, "late");
        assert_int_equal(unlink(FORMAT("%s/%s", root, path)), 0);
        assert_int_equal(mknod(FORMAT("%s/%s", root, path), S_IFREG | 0600, 0), 0);
}

static void each_creation_is_reported_once(void **) {
        static Watch watch = { .recursive = true, .report = collect };
        auto_json json_t *kinds = watch.userdata = json_object();
        char root[] = "/var/tmp/test-watch-XXXXXX";
        size_t once = 0, remade = 0;
        const char *path;
        json_t *list;

        assert_non_null(mkdtemp(root));
        assert_int_equal(watch_add_root(&watch, root), 0);
        assert_int_equal(mkdir(FORMAT("%s/new", root), 0700), 0);
        assert_int_equal(mknod(FORMAT("%s/new/" REPLACEMENT_PREFIX "1", root), S_IFREG | 0600, 0), 0);
        make_files(root, "early");
        watch_drain(&watch);
        watch_drain(&watch);
        assert_true(ATTEMPT("rm", "-r", root));

        json_object_foreach(kinds, path, list) {
                once += streq(json_string_value(list), "created ");
                remade += streq(json_string_value(list), "created removed created ");
        }
        assert_int_equal(once, 2 * FILES);
        assert_int_equal(remade, 1);
        assert_int_equal(json_object_size(kinds), 2 * FILES + 1);
        assert_int_equal(json_object_size(watch.found), 0);
}

int main(void) {
        const struct CMUnitTest tests[] = { cmocka_unit_test(each_creation_is_reported_once) };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
