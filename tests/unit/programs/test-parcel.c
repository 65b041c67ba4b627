/* test-parcel.c: directories as streams of differences, and the addresses of servers. */
#include <sys/mman.h>
#include <sys/stat.h>

#include "lib/base/file.h"
#include "lib/base/program.h"
#include "lib/base/text.h"
#include "lib/host/parcel.h"
#include "lib/rack/endpoint.h"
#include "tests/unit/unit.h"

static char root[] = "/tmp/test-parcel-XXXXXX";

static int directory(const char *name) {
        int fd = directory_ensure(AT_FDCWD, FORMAT("%s/%s", root, name), 0700);

        assert_true(fd >= 0);
        return fd;
}

static void shell(const char *script) {
        Fault fault = {};

        if (RUN(&fault, "sh", "-ec", script, root) < 0)
                fail_msg("%s", fault.message);
}

static int set_up(void **) {
        assert_non_null(mkdtemp(root));
        shell("cd $0; mkdir parent; head -c 3000000 /dev/urandom >parent/disk; cp parent/disk parent/shrinks; echo x >parent/dropped;"
              "cp -r parent child; cd child; rm dropped; truncate -s 5000 shrinks;"
              "printf changed | dd of=disk bs=1 seek=1048570 conv=notrunc; fallocate -p -o 2097152 -l 65536 disk;"
              "truncate -s 64M disk; printf tail >>disk; echo new >program; chmod +x program; : >empty");
        return 0;
}

static int tear_down(void **) {
        shell("rm -r $0");
        return 0;
}

static int packed(bool with_parent, off_t *ret_size) {
        auto_fd int child = directory("child"), parent = with_parent ? directory("parent") : -EBADF;
        int stream = memfd_create("parcel", MFD_CLOEXEC);

        assert_int_equal(parcel_pack(child, parent, stream), 0);
        *ret_size = lseek(stream, 0, SEEK_CUR);
        return stream;
}

static int unpack(int stream, const char *parent_name) {
        shell("rm -rf $0/copy");
        auto_fd int copy = directory("copy"), parent = parent_name ? directory(parent_name) : -EBADF;

        assert_int_equal(lseek(stream, 0, SEEK_SET), 0);
        return parcel_unpack(stream, parent, copy, NULL);
}

static void test_difference_is_small_and_gives_the_same_files(void **) {
        off_t size;
        auto_fd int stream = packed(true, &size);

        assert_in_range(size, 8192, 100000);
        assert_int_equal(unpack(stream, "parent"), 0);
        shell("cd $0; diff -r child copy; test -x copy/program; test ! -x copy/disk");
}

static void test_without_a_parent_holes_stay_out(void **) {
        off_t size;
        auto_fd int stream = packed(false, &size);

        assert_in_range(size, 2900000, 3100000);
        assert_int_equal(unpack(stream, NULL), 0);
        shell("cd $0; diff -r child copy");
}

static void test_missing_parent_and_short_stream_are_refused(void **) {
        off_t size;
        auto_fd int stream = packed(true, &size);

        assert_int_equal(unpack(stream, "nothing"), -ENOENT);
        assert_int_equal(ftruncate(stream, size - 1), 0);
        assert_int_equal(unpack(stream, "parent"), -EBADMSG);
}

static void test_endpoints(void **) {
        static const struct {
                const char *text, *host;
                int port;
        } cases[] = {
                { "db.example", "db.example", 5432 },    { "db.example:6543", "db.example", 6543 },
                { "2001:db8::1", "2001:db8::1", 5432 },  { "[2001:db8::1]", "2001:db8::1", 5432 },
                { "[2001:db8::1]:1", "2001:db8::1", 1 },
        };

        for (size_t i = 0; i < ELEMENTSOF(cases); i++) {
                Endpoint endpoint = endpoint_parse(cases[i].text, DATABASE_PORT);

                assert_string_equal(endpoint.host, cases[i].host);
                assert_int_equal(endpoint.port, cases[i].port);
        }
}

int main(void) {
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(test_difference_is_small_and_gives_the_same_files),
                cmocka_unit_test(test_without_a_parent_holes_stay_out),
                cmocka_unit_test(test_missing_parent_and_short_stream_are_refused),
                cmocka_unit_test(test_endpoints),
        };

        return cmocka_run_group_tests(tests, set_up, tear_down);
}
