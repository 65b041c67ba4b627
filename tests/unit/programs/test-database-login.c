/* test-database-login.c: the startup packet that space-link passes on, and its side of SCRAM. */
#include "link/scram.h"
#include "link/wire.h"
#include "tests/unit/unit.h"

/* The example of RFC 7677. */
#define NONCE "rOprNGfwEbeRWgbNEkqO"
#define BOTH_NONCES NONCE "%hvYDpWUa2RaTCAfuxFIlj)hNlF$k0"
#define SALT "W22ZaJ0SNY7soEsUEjb6gQ=="

#define VERSION "\0\3\0\0"

static void test_scram_follows_the_rfc(void **) {
        auto_cleanup(scram_done) Scram scram = { "pencil", .nonce = NONCE };
        auto_buffer Buffer first = {}, last = {};

        assert_int_equal(scram_begin(&scram, "user", &first), 0);
        assert_string_equal(buffer_data(&first), "n,,n=user,r=" NONCE);
        assert_false(scram_verify(&scram, ""));

        assert_int_equal(scram_answer(&scram, "r=" BOTH_NONCES ",s=" SALT ",i=4096", &last), 0);
        assert_string_equal(FORMAT("%.*s", (int) last.size, buffer_data(&last)),
                            "c=biws,r=" BOTH_NONCES ",p=dHzbZapWIk4jUhN+Ute9ytag9zjfMHgsqmmiz7AndVQ=");
        assert_true(scram_verify(&scram, "v=6rriTRBi23WpRR/wtup+mMhUZUn/dB5nLTJRsjl95G4="));
        assert_false(scram_verify(&scram, "v=7rriTRBi23WpRR/wtup+mMhUZUn/dB5nLTJRsjl95G4="));
        assert_false(scram_verify(&scram, "v=6rri"));
}

static void test_a_bad_challenge_gets_no_proof(void **) {
        static const char *const challenges[] = {
                "",
                "r=another,s=" SALT ",i=4096",
                "r=" BOTH_NONCES ",s=" SALT,
                "r=" BOTH_NONCES ",s=?,i=4096",
                "r=" BOTH_NONCES ",s=" SALT ",i=0",
                "r=" BOTH_NONCES ",s=" SALT ",i=2000000000",
                "m=extension,r=" BOTH_NONCES ",s=" SALT ",i=4096",
        };

        for (size_t i = 0; i < ELEMENTSOF(challenges); i++) {
                auto_cleanup(scram_done) Scram scram = { "pencil", .nonce = NONCE };
                auto_buffer Buffer out = {};

                assert_int_equal(scram_answer(&scram, challenges[i], &out), -EBADMSG);
                assert_int_equal(out.size, 0);
        }
}

static void test_only_the_links_choice_of_user_reaches_the_server(void **) {
        static const char given[] = VERSION "user\0a\0options\0\0database\0b\0user\0c\0";
        static const char wanted[] = "\0\0\0\x29" VERSION "options\0\0user\0me\0database\0space\0";
        auto_buffer Buffer out = {};
        Startup startup;

        assert_int_equal(startup_parse(given, sizeof(given), &startup), 0);
        assert_string_equal(startup.user, "c");
        assert_int_equal(startup_format(&startup, "me", "space", &out), 0);
        assert_int_equal(out.size, sizeof(wanted));
        assert_memory_equal(buffer_data(&out), wanted, sizeof(wanted));
}

static void test_a_packet_that_is_cut_short_is_refused(void **) {
        static const char given[] = VERSION "user\0a\0database\0b\0";
        Startup startup;

        for (size_t size = 0; size < sizeof(given); size++)
                assert_int_equal(startup_parse(given, size, &startup), -EBADMSG);
}

int main(void) {
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(test_scram_follows_the_rfc),
                cmocka_unit_test(test_a_bad_challenge_gets_no_proof),
                cmocka_unit_test(test_only_the_links_choice_of_user_reaches_the_server),
                cmocka_unit_test(test_a_packet_that_is_cut_short_is_refused),
        };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
