/* test-pass.c: the passes that lend a token to a browser. */
#include "lib/service/access/tokens.h"
#include "tests/unit/unit.h"

#define TOKEN TOKEN_PREFIX "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"
#define PURPOSE "cookie65535"

static Service service = { .token_key = { { 1 }, true } };
static Caller caller = { .service = &service };

static int try_pass(const Pass *pass, const char *purpose) {
        TokenText token;

        int r = pass_open(&caller, pass->text, strlen(pass->text), purpose, &token);
        assert_string_equal(token.text, r > 0 ? TOKEN : "");
        return r;
}

static void a_pass_serves_its_purpose_until_it_expires(void **) {
        Pass fresh, old;

        assert_int_equal(pass_make(&caller, TOKEN, PURPOSE, MINUTE, &fresh), 0);
        assert_int_equal(pass_make(&caller, TOKEN, PURPOSE, -2 * SEC, &old), 0);
        assert_int_equal(try_pass(&fresh, PURPOSE), 1);
        assert_int_equal(try_pass(&fresh, "cookie6553"), 0);
        assert_int_equal(try_pass(&old, PURPOSE), 0);
}

/* A stranger's guesses must not make the daemon fetch its key again. */
static void every_change_spoils_a_pass_and_keeps_the_key(void **) {
        Pass pass;

        assert_int_equal(pass_make(&caller, TOKEN, PURPOSE, MINUTE, &pass), 0);
        for (size_t i = 0; pass.text[i]; i++) {
                Pass changed = pass;

                changed.text[i] = pass.text[i] == '0' ? '1' : '0';
                assert_int_equal(try_pass(&changed, PURPOSE), 0);
                changed.text[i] = '\0';
                assert_int_equal(try_pass(&changed, PURPOSE), 0);
        }
        assert_true(service.token_key.is_known);
}

int main(void) {
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(a_pass_serves_its_purpose_until_it_expires),
                cmocka_unit_test(every_change_spoils_a_pass_and_keeps_the_key),
        };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
