/* test-bundle.c: update bundles, made with the tools that `make image` uses, and then tampered with. */
#include "tests/unit/unit.h"

#include "lib/base/file.h"
#include "lib/base/program.h"
#include "upgrade/bundle.h"

#define PREPARE                                                                                              \
        "mkdir out; for name in ours theirs; do openssl genpkey -algorithm ed25519 -out $name.key; done\n"   \
        "openssl pkey -in ours.key -pubout -out ours.pem; printf payload >a.root; files=a.root\n"            \
        "printf '{\"image\": \"space-node\", \"version\": \"2\", \"files\": {\"a.root\": "                   \
        "{\"size\": 7, \"sha256\": \"%s\"}}}' $(sha256sum <a.root | cut -c-64) >manifest.json\n"             \
        "sign() { openssl pkeyutl -sign -rawin -inkey $1.key -in manifest.json -out manifest.sig; }; sign ours\n"
#define PACK "\ntar --zstd --absolute-names -cf bundle manifest.json manifest.sig $files"

static int accept_any(const json_t *, Fault *) {
        return 0;
}

/* Returns what was written, by name. */
static Name unpack(const char *tampering, const char *expected_complaint) {
        char directory[] = "/tmp/test-bundle.XXXXXX", script[2048];
        auto_json json_t *manifest = NULL;
        auto_buffer Buffer listing = {};
        Fault fault = {};
        Name written;

        assert_non_null(mkdtemp(directory));
        assert_int_equal(chdir(directory), 0);
        assert_true(ATTEMPT("sh", "-ec", text_set(script, "%s%s%s", PREPARE, tampering, PACK)));

        auto_fd int fd = open("bundle", O_RDONLY | O_CLOEXEC);
        int r = bundle_unpack(&(BundleReader) { "*.pem", "out", accept_any }, fd, &manifest, &fault);
        assert_int_equal(r, expected_complaint ? FAULTED : 0);
        if (expected_complaint && !strstr(fault.message, expected_complaint))
                assert_string_equal(fault.message, expected_complaint);

        assert_int_equal(RUN_INTO(&fault, &listing, "ls", "out"), 0);
        text_set(written.text, "%s", buffer_data(&listing));
        assert_int_equal(chdir("/"), 0);
        assert_true(ATTEMPT("rm", "-r", directory));
        return written;
}

static void assert_writes(const char *tampering, const char *expected_complaint, const char *expected_files) {
        Name written = unpack(tampering, expected_complaint);
        assert_string_equal(written.text, expected_files);
}

static void test_a_signed_bundle_is_unpacked(void **) {
        assert_writes("", NULL, "a.root\n");
        assert_writes("sign theirs; openssl pkey -in theirs.key -pubout -out second.pem", NULL, "a.root\n");
}

static void test_nothing_is_written_without_a_trusted_signature(void **) {
        assert_writes("sign theirs", "signature is wrong", "");
        assert_writes("echo >>manifest.json", "signature is wrong", "");
        assert_writes(": >manifest.sig", "signature is wrong", "");
        assert_writes("rm ours.pem", "signature is wrong", "");
        assert_writes("head -c 1M /dev/zero >manifest.json", "not an update bundle", "");
}

static void test_only_the_signed_files_are_taken(void **) {
        assert_writes("printf PAYLOAD >a.root", "is not what was signed", "a.root\n");
        assert_writes("echo more >>a.root", "is not what was signed", "");
        assert_writes("echo >b.efi; files='b.efi a.root'", "is not what was signed", "");
        assert_writes("files=out/../a.root", "is not what was signed", "");
        assert_writes("files=", "cut short", "");
}

int main(void) {
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(test_a_signed_bundle_is_unpacked),
                cmocka_unit_test(test_nothing_is_written_without_a_trusted_signature),
                cmocka_unit_test(test_only_the_signed_files_are_taken),
        };
        return cmocka_run_group_tests(tests, NULL, NULL);
}
