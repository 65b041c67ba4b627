/* bare.c: the floor. Runs a VMM, has it load a snapshot, activates the agent and runs a command, with no API,
 * database or jail. bare.sh has made its files and its tap. The clock starts at the VMM's fork.
 *
 * bench-bare DRIVER TOKEN PROGRAM [ARGUMENT...] */
#include <arpa/inet.h>
#include <net/if.h>
#include <netinet/tcp.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/un.h>
#include <sys/wait.h>

#include <linux/if_tun.h>

#include "gate.h"
#include "hostd/vmm/jail.h"
#include "lib/agent/client.h"
#include "lib/base/log.h"
#include "lib/base/text.h"
#include "lib/base/uuid.h"
#include "lib/host/jail.h"
#include "lib/task/daemon.h"
#include "worker/vmm/driver.h"

#define TIMEOUT (10 * MINUTE)
#define SOCKET_POLL_USEC 500

static const struct sockaddr_un control_address = { .sun_family = AF_UNIX, .sun_path = JAIL_CONTROL_SOCKET };

/* QEMU inherits both; Firecracker opens its own. */
static int provide_descriptors(void) {
        struct ifreq request = { .ifr_name = JAIL_TAP, .ifr_flags = IFF_TAP | IFF_NO_PI | IFF_VNET_HDR };

        if (open("/dev/net/tun", O_RDWR | O_NONBLOCK) != QEMU_TAP_FD ||
            ioctl(QEMU_TAP_FD, TUNSETIFF, &request) < 0 ||
            socket(AF_UNIX, SOCK_STREAM, 0) != QEMU_CONTROL_FD ||
            bind(QEMU_CONTROL_FD, (const struct sockaddr *) &control_address, sizeof(control_address)) < 0)
                return negative_errno();
        return checked(listen(QEMU_CONTROL_FD, 1));
}

static int restore(const Driver *driver, usec_t deadline) {
        auto_fd int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
        Fault fault = {};
        Control control = { .fd = fd, .deadline = deadline, .fault = &fault };

        if (fd < 0)
                return negative_errno();
        while (connect(fd, (const struct sockaddr *) &control_address, sizeof(control_address)) < 0 &&
               monotonic() < deadline)
                usleep(SOCKET_POLL_USEC);

        int r = driver->greet(&control);
        if (r >= 0)
                r = driver->restore(&control);
        buffer_done(&control.input);
        return r < 0 ? log_errno(r, "Cannot restore: %s", fault.message) : 0;
}

/* As the daemons do, it does not wait for the kernel to repeat a lost SYN. */
static int dial(AgentLink *link, usec_t deadline) {
        const struct sockaddr_in agent = { AF_INET, htons(AGENT_PORT), { inet_addr(GUEST_ADDRESS) }, {} };

        for (usec_t span = 250 * MSEC; monotonic() < deadline; span *= 2) {
                agent_link_done(link);
                link->fd = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
                if (link->fd < 0 ||
                    setsockopt(link->fd, IPPROTO_TCP, TCP_NODELAY, &(int) { 1 }, sizeof(int)) < 0 ||
                    (connect(link->fd, (const struct sockaddr *) &agent, sizeof(agent)) < 0 &&
                     errno != EINPROGRESS))
                        return negative_errno();
                if (task_wait_fd(link->fd, EPOLLOUT, after(span)) >= 0)
                        return 0;
        }
        return -ETIMEDOUT;
}

/* Consumes the arguments, and returns at the first frame of that type. */
static int call(const char *token, const char *name, json_t *arguments, int type, usec_t deadline) {
        auto_agent_link AgentLink link = AGENT_LINK_INIT;
        auto_json json_t *owned = arguments;
        Frame frame = {};

        int r = dial(&link, deadline);
        if (r >= 0)
                r = agent_send(&link, token, name, owned, deadline);
        while (r >= 0 && (int) frame.type != type)
                r = agent_poll(&link, deadline, &frame);
        return r < 0 ? log_errno(r, "Cannot %s", name) : 0;
}

static int measure(void *userdata) {
        char **argv = userdata;
        auto_json json_t *sample = json_object();
        Secret token = secret_new();
        usec_t began = await_start(), deadline = after(TIMEOUT);

        pid_t vmm = fork();
        if (vmm < 0)
                return negative_errno();
        if (vmm == 0) {
                int null = open("/dev/null", O_RDWR | O_CLOEXEC);

                if (null >= 0 && dup2(null, STDIN_FILENO) >= 0 && dup2(null, STDOUT_FILENO) >= 0)
                        execv(argv[3], argv + 3);
                _exit(EXIT_FAILURE);
        }

        int r = restore(streq(argv[1], DRIVER_FIRECRACKER) ? &firecracker_driver : &qemu_driver, deadline);
        if (r >= 0)
                r = call(argv[2], "activate",
                         json_pack("{ss ss sI ss s{} ss si si}", "new_token", token.text, "entropy",
                                   token.text, "time_usec", (json_int_t) wall_clock(), "hostname", "bare",
                                   "env", "user", "user", "max_processes", 1024, "disk_mib",
                                   DEFAULT_DISK_MIB),
                         FRAME_JSON, deadline);
        if (r >= 0)
                r = call(token.text, "attach",
                         json_pack("{ss s{s[ss]}}", "process_id", "x", "start", "command", "echo", "hello"),
                         FRAME_STDOUT, deadline);
        if (r >= 0)
                report_sample(sample, began);

        kill(vmm, SIGKILL);
        (void) waitpid(vmm, NULL, 0);
        return r < 0 ? r : sd_event_exit(task_event(), EXIT_SUCCESS);
}

int main(int argc, char **argv) {
        (void) close_range(QEMU_TAP_FD, ~0U, 0);
        if (argc < 4 || (!streq(argv[1], DRIVER_FIRECRACKER) && provide_descriptors() < 0))
                return EXIT_FAILURE;
        return daemon_run(measure, argv);
}
