/* test-recipe.c: dockerfiles, and the variables in their steps. */

#include "api/e2b/template/recipe.h"
#include "lib/recipe/dockerfile.h"
#include "lib/recipe/expand.h"
#include "tests/unit/unit.h"

static void assert_equal_json(const json_t *value, const char *expected) {
        auto_json json_t *wanted = parse(expected);
        auto_free char *text = json_dumps(value, JSON_SORT_KEYS),
                       *wanted_text = json_dumps(wanted, JSON_SORT_KEYS);

        assert_non_null(wanted_text);
        assert_string_equal(text, wanted_text);
}

static json_t *recipe_of(const char *text) {
        auto_json json_t *arguments = parse("{'GIVEN': '$5'}");
        json_t *recipe = NULL;
        Fault fault = {};

        (void) dockerfile_parse(text, arguments, "context", &recipe, &fault);
        assert_string_equal(fault.message, "");
        for_each_item(step, field(recipe, "steps"))
                json_object_del(step, "label");
        return recipe;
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

static void test_each_step(void **) {
        static const char *const cases[][2] = {
                { "run a \\\n  # between\n\n b", "{'type': 'run', 'command': ['/bin/sh', '-c', 'a  b']}" },
                { "RUN [\"a\", \"b c\"]", "{'type': 'run', 'command': ['a', 'b c']}" },
                { "RUN [ -e a ] && echo $((1<<2))",
                  "{'type': 'run', 'command': ['/bin/sh', '-c', '[ -e a ] && echo $((1<<2))']}" },
                { "SHELL [\"bash\", \"-c\"]\nRUN cat <<-E >f\n\t# a\n\tE",
                  "{'type': 'run', 'command': ['bash', '-c', 'cat <<-E >f\\n\\t# a\\n\\tE']}" },
                { "ENV A='$b c' D=\"$e\" F=g\\ h",
                  "{'type': 'env', 'variables': {'A': '\\\\$b c', 'D': '$e', 'F': 'g h'}}" },
                { "ENV A b  c", "{'type': 'env', 'variables': {'A': 'b c'}}" },
                { "ARG GIVEN=1 OTHER=2 UNSET",
                  "{'type': 'arg', 'variables': {'OTHER': '2'}, 'exact': {'GIVEN': '$5'}}" },
                { "COPY --chmod=750 [\"a b\", \"c\"]",
                  "{'type': 'copy', 'sources': ['a b'], 'destination': 'c', 'blob': 'context', 'mode': 488, 'shares_blob': true}" },
                { "WORKDIR /a b", "{'type': 'workdir', 'path': '/a b'}" },
        };

        for (size_t i = 0; i < ELEMENTSOF(cases); i++) {
                auto_json json_t *recipe = recipe_of(FORMAT("FROM x\n%s", cases[i][0]));

                assert_int_equal(json_array_size(field(recipe, "steps")), 2);
                assert_equal_json(json_array_get(field(recipe, "steps"), 1), cases[i][1]);
        }
}

static void test_stages_as_windows_saves_them(void **) {
        auto_json json_t *recipe = recipe_of(
                "\xef\xbb\xbf# syntax=x\r\nARG V=1\r\nFROM a:$V as One\r\nENTRYPOINT [\"e\"]\r\nFROM template://t\r\n"
                "\tFROM one \r\nEXPOSE 80\r\nCOPY --from=1 \\ \r\n a b\r\nCMD [\"c\"]");

        assert_equal_json(
                recipe,
                "{'apps': [{'command': ['e', 'c']}], 'steps': [{'type': 'from', 'image': 'a:1'}, {'type': 'from', 'template': 't'}, "
                "{'type': 'from', 'stage': 0}, {'type': 'copy', 'sources': ['a'], 'destination': 'b', 'stage': 1, 'shares_blob': false}]}");
}

static void test_mistakes_name_their_line(void **) {
        static const char *const cases[][2] = {
                { "", "no FROM" },
                { "RUN x", "line 1" },
                { "FROM $UNSET", "takes an image" },
                { "FROM x\n\n# c\nONBUILD y", "line 4" },
                { "FROM x\nRUN --mount=type=cache y", "--mount is not supported" },
                { "FROM x\nENV A=\"b", "quote" },
                { "FROM x\nENV A", "NAME=value" },
                { "FROM x\nCOPY --from=0 a b", "earlier stage" },
                { "FROM x\nADD a.tar.gz /", "only copies" },
                { "FROM x\nRUN <<E\ny", "no end" },
                { "FROM x\nUSER", "needs arguments" },
        };

        for (size_t i = 0; i < ELEMENTSOF(cases); i++) {
                json_t *recipe = NULL;
                Fault fault = {};

                assert_int_equal(dockerfile_parse(cases[i][0], NULL, "context", &recipe, &fault), FAULTED);
                if (!strstr(fault.message, cases[i][1]))
                        fail_msg("%s", fault.message);
        }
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
                cmocka_unit_test(test_each_step),
                cmocka_unit_test(test_stages_as_windows_saves_them),
                cmocka_unit_test(test_mistakes_name_their_line),
                cmocka_unit_test(test_e2b_may_name_a_template_as_its_image),
        };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
