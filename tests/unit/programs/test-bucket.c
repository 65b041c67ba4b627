/* test-bucket.c: what space-store's requests leave behind when it is killed. */
#include <arpa/inet.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "lib/base/file.h"
#include "objstore/bucket.h"
#include "tests/unit/unit.h"

static int listen_on_loopback(unsigned *ret_port) {
        struct sockaddr_in address = { .sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
        socklen_t size = sizeof(address);
        int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);

        assert_true(fd >= 0 && bind(fd, (struct sockaddr *) &address, size) == 0 && listen(fd, 1) == 0 &&
                    getsockname(fd, (struct sockaddr *) &address, &size) == 0);
        *ret_port = ntohs(address.sin_port);
        return fd;
}

static pid_t start_upload(unsigned port) {
        auto_json json_t *config = parse(FORMAT("{'url': 'http://127.0.0.1:%u/bucket', 'region': 'here',"
                                                "'access_key': 'key', 'secret_key': 'secret'}",
                                                port));
        pid_t pid = fork();

        assert_true(pid >= 0);
        if (pid == 0) {
                Buffer content = {};

                /* No proxy of the environment may come between. */
                if (clearenv() == 0 && buffer_printf(&content, "%0900000d", 0) >= 0)
                        (void) bucket_put(&(Bucket) { .config = config }, "object", &content, &(Fault) {});
                _exit(EXIT_FAILURE);
        }
        return pid;
}

static void test_a_killed_upload_is_not_finished_by_the_kernel(void **) {
        unsigned port;
        auto_fd int listener = listen_on_loopback(&port);
        pid_t uploader = start_upload(port);
        auto_fd int connection = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
        auto_buffer Buffer received = {};

        ssize_t count = buffer_read(&received, connection, KIB);
        assert_true(count > 0);
        assert_int_equal(kill(uploader, SIGKILL), 0);
        assert_int_equal(waitpid(uploader, NULL, 0), uploader);

        while (count > 0)
                count = buffer_read(&received, connection, MIB);
        assert_int_equal(count, -ECONNRESET);
}

int main(void) {
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(test_a_killed_upload_is_not_finished_by_the_kernel),
        };
        return cmocka_run_group_tests(tests, NULL, NULL);
}
