/* test-builder.c: the outlines of Dockerfiles, the engine's log, and the variables in a recipe's steps. */

#include "api/e2b/template/recipe.h"
#include "builder/expand.h"
#include "builder/image/outline.h"
#include "builder/image/progress.h"
#include "tests/unit/unit.h"

#define auto_outline auto_cleanup(outline_done)

static Outline outline_of(const char *text, const char *target) {
        auto_json json_t *arguments = parse("{'GIVEN': 'template://Mine:v1'}");
        Outline outline;

        assert_int_equal(outline_read(text, arguments, target, &outline), 0);
        return outline;
}

static void test_expansion(void **) {
        static const char *const cases[][2] = {
                { "$A/${A}x $Ax", "a/ax " },
                { "${NO:-$A b} ${EMPTY:-d} ${EMPTY-d} ${A:-d}", "a b d  a" },
                { "${A:+set} ${NO:+set} ${EMPTY+set}", "set  set" },
                { "\\$A \\\\$A \\n", "$A \\a \\n" },
                { "$ 5$ ${ ${A#a}", "$ 5$ ${ ${A#a}" },
        };
        auto_json json_t *variables = parse("{'A': 'a', 'EMPTY': ''}"),
                         *kept = expand("$A $NO ${NO}", variables, true);

        for (size_t i = 0; i < ELEMENTSOF(cases); i++) {
                auto_json json_t *result = expand(cases[i][0], variables, false);

                assert_string_equal(json_string_value(result), cases[i][1]);
        }
        assert_string_equal(json_string_value(kept), "a $NO ${NO}");
}

static void test_templates_get_names_and_lines_keep_their_numbers(void **) {
        static const char *const cases[][3] = {
                { "FROM template://seed", "FROM localhost/template:1-seed", "seed" },
                { "\xef\xbb\xbf# c\r\n\tfrom --platform=linux/amd64 \\\r\n # c\r\n template://a  as B\r\nRUN x\r\n",
                  "# c\nFROM localhost/template:1-a AS B\n\n\nRUN x\n", "a" },
                { "ARG GIVEN=x\rFROM $GIVEN\r", "ARG GIVEN=x\nFROM localhost/template:1-Mine\n", "Mine:v1" },
                { "ARG A=se B=\"${A}ed\"\nFROM template://${B}\nFROM template://seed",
                  "ARG A=se B=\"${A}ed\"\nFROM localhost/template:1-seed\nFROM localhost/template:1-seed",
                  "seed" },
                { "# escape=`\nFROM `\n template://a", "# escape=`\nFROM localhost/template:1-a\n", "a" },
        };

        for (size_t i = 0; i < ELEMENTSOF(cases); i++) {
                auto_outline Outline outline = outline_of(cases[i][0], NULL);

                assert_string_equal(buffer_data(&outline.text), cases[i][1]);
                assert_int_equal(json_array_size(outline.templates), 1);
                assert_string_equal(field_text(json_array_get(outline.templates, 0), "reference"),
                                    cases[i][2]);
        }
}

static void test_what_only_looks_like_an_instruction_is_left_alone(void **) {
        static const char *const texts[] = {
                "FROM x\nRUN echo template://seed \\\nCMD y",
                "FROM x\nCOPY <<EOF /Dockerfile\nFROM template://seed\nCMD y\nEOF",
                "FROM x\nRUN cat <<-'A' 3<<\"B\"\ncmd = 1\n\tA\nFROM template://seed\nB\n",
                "FROM x\nONBUILD RUN <<E\nCMD y\nE",
                "FROM x\nARG GIVEN\nFROM $GIVEN",
        };

        for (size_t i = 0; i < ELEMENTSOF(texts); i++) {
                auto_outline Outline outline = outline_of(texts[i], NULL);

                assert_string_equal(buffer_data(&outline.text), texts[i]);
                assert_false(outline.sets_command);
        }
}

static void test_a_command_belongs_to_its_stage_and_those_made_from_it(void **) {
        static const char text[] =
                "FROM scratch AS empty\nFROM registry.test/a AS Dev\nRUN echo '<<E' $((1<<2)) <<<x\n"
                "ENTRYPOINT e\nFROM dev AS checked\nHEALTHCHECK CMD c\nFROM b\n";
        auto_outline Outline last = outline_of(text, NULL), dev = outline_of(text, "dev"),
                             checked = outline_of(text, "checked");

        assert_true(!last.sets_command && !last.sets_check);
        assert_true(dev.sets_command && !dev.sets_check);
        assert_true(checked.sets_command && checked.sets_check);
        assert_string_equal(json_string_value(last.first_image), "registry.test/a");
}

static void assert_explained(const char *const *lines, const char *step, const char *message) {
        Progress progress = {};
        Fault fault = {};

        for (; *lines; lines++)
                progress_note(&progress, *lines);
        assert_string_equal(progress_failed_step(&progress), step);
        assert_int_equal(progress_explain(&progress, &fault), FAULTED);
        assert_string_equal(fault.message, message);
}

static void test_a_failure_names_its_line_and_its_step(void **) {
        assert_explained(
                (const char *[]) {
                        "#7 [build 12/14] RUN make", "#7 0.3 Dockerfile:99", "#8 [web 1/2] FROM x", "------",
                        " > [build 12/14] RUN make:", "0.2 Dockerfile:98", "0.312 no luck", "------",
                        "Dockerfile:30", "--------------------", "  30 | >>> RUN make",
                        "ERROR: failed to solve: process \"make\" did not complete successfully: exit code: 7",
                        NULL },
                "12", "line 30 of the Dockerfile: [build 12/14] RUN make: exit code: 7: no luck");
        assert_explained((const char *[]) { " > [internal] load metadata for a.test/2/b:", "------",
                                            "Dockerfile:1", "ERROR: failed to solve: not found", NULL },
                         "base",
                         "line 1 of the Dockerfile: [internal] load metadata for a.test/2/b: not found");
}

static void test_e2b_may_name_a_template_as_its_image(void **) {
        auto_json json_t *body = parse("{'fromImage': 'template://seed'}"), *recipe = NULL;

        assert_int_equal(e2b_recipe_from_request(body, &recipe, &(Fault) {}), 0);
        const json_t *from = json_array_get(field(recipe, "steps"), 0);
        assert_true(field_is(from, "template", "seed") && !field(from, "image"));
}

int main(void) {
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(test_expansion),
                cmocka_unit_test(test_templates_get_names_and_lines_keep_their_numbers),
                cmocka_unit_test(test_what_only_looks_like_an_instruction_is_left_alone),
                cmocka_unit_test(test_a_command_belongs_to_its_stage_and_those_made_from_it),
                cmocka_unit_test(test_a_failure_names_its_line_and_its_step),
                cmocka_unit_test(test_e2b_may_name_a_template_as_its_image),
        };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
