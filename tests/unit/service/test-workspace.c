/* test-workspace.c: edits, and the scripts of searches and diffs. The scripts run on a real directory, with
 * the GNU programs and again with those of BusyBox. */
#include <sys/wait.h>

#include "lib/service/workspace/edit.h"
#include "lib/service/workspace/search.h"
#include "lib/service/workspace/tree.h"
#include "tests/unit/unit.h"

static char directory[64];
static const char *programs; /* The PATH of the scripts, or NULL for the usual one. */

/* Consumes the command. Both of its streams go to the buffer. */
static int run(json_t *command, Buffer *out) {
        auto_json json_t *owned = command;
        const char *arguments[64] = {};
        int ends[2], status;

        assert_in_range(json_array_size(owned), 1, ELEMENTSOF(arguments) - 1);
        for (size_t i = 0; i < json_array_size(owned); i++)
                arguments[i] = json_string_value(json_array_get(owned, i));
        assert_int_equal(pipe(ends), 0);

        pid_t pid = fork();
        if (pid == 0) {
                if (chdir(directory) >= 0 && dup2(ends[1], STDOUT_FILENO) >= 0 &&
                    dup2(ends[1], STDERR_FILENO) >= 0 && (!programs || setenv("PATH", programs, true) >= 0))
                        execv("/bin/sh", (char *const *) arguments);
                _exit(EXIT_FAILURE);
        }
        close(ends[1]);
        while (buffer_read(out, ends[0], 64 * KIB) > 0)
                continue;
        close(ends[0]);
        assert_int_equal(waitpid(pid, &status, 0), pid);
        return WEXITSTATUS(status);
}

static int shell(const char *line) {
        const char *chosen = TAKE_PTR(programs);
        auto_buffer Buffer out = {};

        int status = run(json_pack("[sss]", "sh", "-ec", line), &out);
        programs = chosen;
        return status;
}

static int make_directory(void **) {
        programs = NULL;
        return mkdtemp(text_set(directory, "/tmp/test-workspace-XXXXXX")) ? 0 : -1;
}

static int remove_directory(void **) {
        return shell("rm -r \"$PWD\"");
}

static void use_busybox(void) {
        if (shell("mkdir .bin; busybox --install -s .bin") != 0) {
                print_message("BusyBox is not installed\n");
                skip();
        }
        programs = ".bin";
}

static void edited(const char *before, Edit edit, const char *after) {
        auto_buffer Buffer text = {}, out = {};
        EditResult result;
        Fault fault = {};

        assert_int_equal(buffer_append_text(&text, before), 0);
        int r = edit_apply(&edit, &text, &out, &result, &fault);
        assert_int_equal(buffer_append(&out, "", 1), 0);
        if (r < 0 ? !strstr(fault.message, after) : !streq(buffer_data(&out), after))
                fail_msg("\"%s\" is not \"%s\"", r < 0 ? fault.message : buffer_data(&out), after);
}

static void test_an_edit_needs_one_match(void **) {
        edited("a\nb\na\n", (Edit) { "b", "", false }, "a\n\na\n");
        edited("a\nb\na\n", (Edit) { "a", "c", false }, "more than once, first at lines 1 and 3");
        edited("a\nb\na\n", (Edit) { "a", "aa", true }, "aa\nb\naa\n");
        edited("aaa", (Edit) { "aa", "b", false }, "more than once");
        edited("a b", (Edit) { "a  b", "c", true }, "not in the file");
        edited("", (Edit) { "a", "b", false }, "not in the file");
}

static void test_an_edit_keeps_line_endings_and_other_encodings(void **) {
        edited("a\r\nb\r\n", (Edit) { "a\nb", "c\nd", false }, "c\r\nd\r\n");
        edited("a\r\nb\r\n", (Edit) { "a\r\nb", "c\r\nd", false }, "c\r\nd\r\n");
        edited("a\r\nb\r\n", (Edit) { "b", "c\nd", false }, "a\r\nc\r\nd\r\n");
        edited("a\r\nb\r\n", (Edit) { "\nb", "\nc", false }, "a\r\nc\r\n");
        edited("a\r\nb\nc", (Edit) { "b\nc", "d\ne", false }, "a\r\nd\ne");
        edited("a\r\nb\nc", (Edit) { "a\nb", "d\ne", false }, "d\r\ne\nc");
        edited("caf\xe9 1", (Edit) { "1", "2", false }, "caf\xe9 2");
        edited("caf\xe9 1", (Edit) { "caf\xef\xbf\xbd", "tea", false }, "U+FFFD");
}

static void test_an_edit_cannot_grow_a_file_without_bound(void **) {
        char many[4096] = {};

        memset(many, 'a', sizeof(many) - 1);
        edited(many, (Edit) { "a", many, true }, "larger than 4 MiB");
}

static json_t *search_for(Search search, int expected_status, bool *is_cut) {
        auto_json json_t *exclude = parse("['.git', '.bin']");
        auto_buffer Buffer out = {};

        search.path = search.path ?: ".";
        search.exclude = exclude;
        assert_int_equal(run(search_command(&search), &out), expected_status);
        return search_format(&out, is_cut);
}

static void finds(Search search, const char *expected) {
        bool is_cut = false;
        auto_json json_t *matches = search_for(search, 0, &is_cut);

        assert_string_equal(json_string_value(matches), expected);
        assert_false(is_cut);
}

static void test_search(void **) {
        assert_int_equal(
                shell("mkdir -p src/deep .git ./-delete; echo needle >.git/a; echo needle >./-delete/b\n"
                      "printf 'one\\nTwo {} $(x) --v\\nthree\\n' >src/a.py; echo 'one' >src/deep/b.ts\n"
                      "printf 'caf\\351 latin\\n' >old.txt; printf 'wide%01000d\\n' 0 >wide; seq 300 >many"),
                0);

        finds((Search) { .pattern = "^t(w|x)o", .ignores_case = true }, "src/a.py:2:Two {} $(x) --v\n");
        finds((Search) { .pattern = "{} $(x)", .is_literal = true }, "src/a.py:2:Two {} $(x) --v\n");
        finds((Search) { .pattern = "--v", .path = "src/a.py" }, "src/a.py:2:Two {} $(x) --v\n");
        finds((Search) { .pattern = "three", .context = 1 },
              "src/a.py-2-Two {} $(x) --v\nsrc/a.py:3:three\n");
        finds((Search) { .pattern = "needle" }, "-delete/b:1:needle\n");
        finds((Search) { .pattern = "needle", .path = "-delete" }, "-delete/b:1:needle\n");
        finds((Search) { .pattern = "needle", .path = ".git" }, ".git/a:1:needle\n");
        finds((Search) { .pattern = "latin" }, "old.txt:1:caf\xef\xbf\xbd latin\n");
        finds((Search) { .pattern = "absent" }, "");
        finds((Search) { .pattern = "one", .glob = "*.ts" }, "src/deep/b.ts:1:one\n");
        finds((Search) { .glob = "src/**/*.py" }, "src/a.py\n");
        finds((Search) { .glob = "**/b.ts" }, "src/deep/b.ts\n");

        char wide[600];
        finds((Search) { .pattern = "wide" }, text_set(wide, "wide:1:wide%0487d [line cut]\n", 0));

        bool is_cut = false;
        auto_json json_t *many = search_for((Search) { .pattern = ".", .path = "many" }, 0, &is_cut),
                         *refusal = search_for((Search) { .pattern = "a[" }, 2, &(bool) { false });
        assert_true(is_cut);
        assert_string_equal(strstr(json_string_value(many), "many:200:"), "many:200:200\n");
        assert_non_null(startswith(json_string_value(refusal), "grep: "));
}

static void test_search_with_busybox(void **state) {
        use_busybox();
        test_search(state);
}

static void test_a_missing_program_is_named(void **) {
        assert_int_equal(shell("mkdir .bin; ln -s \"$(command -v find)\" .bin"), 0);
        programs = ".bin";

        auto_json json_t *refusal = search_for((Search) { .pattern = "a" }, 127, &(bool) { false });
        assert_non_null(strstr(json_string_value(refusal), "the program grep"));
}

static void list(const char *top, Buffer *listing, Tree *tree) {
        auto_json json_t *exclude = parse("['.git', '.bin']");

        assert_int_equal(run(tree_command(top, ".", exclude), listing), 0);
        assert_int_equal(tree_parse(listing, tree), 0);
}

static int note_change(TreeChange change, void *text) {
        const TreeFile *file = change.after ?: change.before;

        return buffer_printf(text, "%s %s|",
                             !change.before                        ? "added"
                             : !change.after                       ? "deleted"
                             : tree_change_alters_contents(change) ? "changed"
                                                                   : "status",
                             file ? file->path : "neither");
}

static void test_trees_differ_by_their_true_changes(void **) {
        auto_buffer Buffer old_listing = {}, new_listing = {}, nothing = {}, changes = {};
        auto_tree Tree before = {}, after = {}, missing = {};

        assert_int_equal(
                shell("mkdir .git d; ln -s one link; mkfifo pipe; latin=$(printf '\\351')\n"
                      "for f in same touched hidden mode gone d/moved 'a b' 'n\nm 1' 'b\\s' $latin; do\n"
                      "  echo 1 >\"$f\"; done"),
                0);
        list(".", &old_listing, &before);
        assert_int_equal(
                shell("touch touched .git/x; sed -i s/9/8/ same; chmod +x mode; rm gone; mv d e\n"
                      "ln -sfn two link; cp -p hidden .git/time\n"
                      "for f in hidden 'a b' 'n\nm 1' 'b\\s' $(printf '\\351'); do echo 2 >\"$f\"; done\n"
                      "touch -r .git/time hidden"),
                0);
        list(".", &new_listing, &after);

        assert_int_equal(tree_compare(&before, &after, note_change, &changes), 0);
        assert_string_equal(buffer_data(&changes),
                            "changed ./a b|changed ./b\\s|deleted ./d/moved|added ./e/moved|deleted ./gone|"
                            "changed ./hidden|changed ./link|status ./mode|changed ./n\nm 1|changed ./\xe9|");

        list("./absent", &nothing, &missing);
        assert_int_equal(missing.count, 0);
        assert_int_equal(run(tree_command("/proc/sys", ".", NULL), &nothing), 1);
}

static void test_trees_with_busybox(void **state) {
        use_busybox();
        test_trees_differ_by_their_true_changes(state);
}

#define in_directory(test) cmocka_unit_test_setup_teardown(test, make_directory, remove_directory)

int main(void) {
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(test_an_edit_needs_one_match),
                cmocka_unit_test(test_an_edit_keeps_line_endings_and_other_encodings),
                cmocka_unit_test(test_an_edit_cannot_grow_a_file_without_bound),
                in_directory(test_search),
                in_directory(test_search_with_busybox),
                in_directory(test_a_missing_program_is_named),
                in_directory(test_trees_differ_by_their_true_changes),
                in_directory(test_trees_with_busybox),
        };
        return cmocka_run_group_tests(tests, NULL, NULL);
}
