/* test-interfaces.c: root's Varlink interfaces. The tables of space-hostd and space-admin must match their
 * definitions, and a server must refuse the calls that do not fit. */
#include <pwd.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <systemd/sd-daemon.h>

#include "admin/admin.h"
#include "hostd/verbs/verbs.h"
#include "lib/task/task.h"
#include "tests/unit/unit.h"

#define TABLE_SIZE 64

static const IpcMethod *const tables[] = { host_verbs, admin_methods };

/* Returns the number of methods. */
static size_t copy_table(const IpcMethod *table, IpcMethod out[TABLE_SIZE]) {
        size_t count = 0;

        for (; table[count].name; count++)
                out[count] = table[count];
        out[count] = out[count + 1] = (IpcMethod) {};
        return count;
}

static void test_tables_match_their_definitions(void **) {
        for (size_t i = 0; i < ELEMENTSOF(tables); i++)
                assert_string_equal(ipc_find_mismatch(tables[i]) ?: "", "");
}

static void test_a_method_without_a_definition_is_found(void **) {
        const char *const extras[] = { HOSTD_METHOD("Extra"), ADMIN_METHOD("Extra") };
        IpcMethod table[TABLE_SIZE];

        for (size_t i = 0; i < ELEMENTSOF(tables); i++) {
                size_t count = copy_table(tables[i], table);

                table[count].name = extras[i];
                assert_ptr_equal(ipc_find_mismatch(table), extras[i]);
        }
}

static void test_a_definition_without_a_handler_is_found(void **) {
        IpcMethod table[TABLE_SIZE];

        for (size_t i = 0; i < ELEMENTSOF(tables); i++)
                for (size_t missing = 0; tables[i][missing].name; missing++) {
                        size_t count = copy_table(tables[i], table);

                        table[missing] = table[count - 1];
                        table[count - 1] = (IpcMethod) {};
                        assert_string_equal(ipc_find_mismatch(table) ?: "",
                                            strrchr(tables[i][missing].name, '.') + 1);
                }
}

static struct {
        const char *verb, *parameters;
        const char *refused; /* The parameter that the server must name, or NULL if the call fits. */
        int result;
        Fault fault;
} calls[] = {
        { "Kill", "{'machine': 'm'}", .refused = NULL },
        { "Kill", "{'machine': 'm', 'volumes': [{'id': 'v', 'path': '/mnt'}]}", .refused = NULL },
        { "PrepareSave", "{'machine': 'm', 'snapshot': null, 'volumes': []}", .refused = NULL },
        { "Punch", "{'machine': 'm', 'drive': 0, 'extents': [{'offset': 8589934592, 'length': 1}]}",
          .refused = NULL },
        { "Kill", "{}", .refused = "machine" },
        { "Kill", "{'machine': 1}", .refused = "machine" },
        { "Kill", "{'machine': 'm', 'path': '/etc'}", .refused = "path" },
        { "Punch", "{'machine': 'm', 'drive': 0, 'extents': [{'offset': 0}]}", .refused = "extents" },
        { "Prune", "{'kits': [null], 'templates': []}", .refused = "kits" },
};

static int do_nothing(void *, const json_t *, IpcReply *, Fault *) {
        return 0;
}

static void make_calls(void *address) {
        for (size_t i = 0; i < ELEMENTSOF(calls); i++)
                calls[i].result = ipc_call(address, FORMAT(HOSTD_METHOD("%s"), calls[i].verb),
                                           parse(calls[i].parameters), after(MINUTE), NULL, &calls[i].fault);
        sd_event_exit(task_event(), 0);
}

/* Passes this process a listening socket at an abstract address, as systemd would. */
static void activate_socket(const char *address) {
        struct sockaddr_un name = { .sun_family = AF_UNIX };
        int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0);

        if (fd < 0)
                abort();
        memcpy(name.sun_path + 1, address + 1, strlen(address + 1));
        assert_return_code(
                bind(fd, (struct sockaddr *) &name, offsetof(struct sockaddr_un, sun_path) + strlen(address)),
                errno);
        assert_return_code(listen(fd, 1), errno);
        assert_return_code(dup2(fd, SD_LISTEN_FDS_START), errno);
        setenv("LISTEN_PID", FORMAT("%d", getpid()), true);
        setenv("LISTEN_FDS", "1", true);
        setenv("LISTEN_FDNAMES", "varlink", true);
}

static void test_calls_are_checked_against_the_definition(void **) {
        static IpcMethod table[TABLE_SIZE];
        char *address = FORMAT("@space-test-interfaces-%d", getpid());
        const struct passwd *self = getpwuid(getuid());
        const char *user = FORMAT("%s", self ? self->pw_name : "root");

        for (size_t i = copy_table(host_verbs, table); i-- > 0;)
                table[i] = (IpcMethod) { table[i].name, do_nothing, { user } };
        activate_socket(address);
        assert_int_equal(ipc_serve(table, NULL), 0);
        assert_return_code(task_spawn(make_calls, address, NULL), 0);
        assert_int_equal(sd_event_loop(task_event()), 0);

        for (size_t i = 0; i < ELEMENTSOF(calls); i++) {
                assert_string_equal(calls[i].fault.message,
                                    calls[i].refused
                                            ? FORMAT("the parameter %s does not fit the method's definition",
                                                     calls[i].refused)
                                            : "");
                assert_int_equal(calls[i].result, calls[i].refused ? -EINVAL : 0);
        }
}

int main(void) {
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(test_tables_match_their_definitions),
                cmocka_unit_test(test_a_method_without_a_definition_is_found),
                cmocka_unit_test(test_a_definition_without_a_handler_is_found),
                cmocka_unit_test(test_calls_are_checked_against_the_definition),
        };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
