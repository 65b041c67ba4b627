/* main.c: boots the guest, and then serves the host and reaps orphans for as long as the guest runs. */
#include <signal.h>
#include <sys/wait.h>

#include "agent/boot/boot.h"
#include "agent/process/cgroup.h"
#include "agent/process/process.h"
#include "agent/server.h"
#include "lib/base/log.h"

static int on_child_signal(sd_event_source *, const struct signalfd_siginfo *, void *agent) {
        int status;

        for (pid_t pid = waitpid(-1, &status, WNOHANG); pid > 0; pid = waitpid(-1, &status, WNOHANG))
                process_reaped(agent, pid, status);
        return 0;
}

static int run(Agent *agent) {
        /* The kernel boots quietly, so these two lines are what tells how far a boot that hangs has come. */
        log_info("Kernel booted.");

        int r = boot_guest(&agent->drives);
        if (r < 0)
                return r;

        agent->identity = identity_open();

        bool has_systemd = systemd_is_wanted();
        r = cgroup_setup(has_systemd);
        if (r >= 0 && has_systemd)
                r = systemd_start();
        if (r < 0)
                return log_errno(r, "Cannot set up cgroups");

        r = sd_event_default(&agent->event);
        if (r >= 0)
                r = sd_event_add_signal(agent->event, NULL, SIGCHLD | SD_EVENT_SIGNAL_PROCMASK,
                                        on_child_signal, agent);
        if (r >= 0)
                r = thrash_watch(agent->event);
        if (r >= 0)
                r = server_start(agent);
        if (r >= 0) {
                log_info("Agent ready.");
                r = sd_event_loop(agent->event);
        }
        return log_errno(r, "Cannot serve the host");
}

int main(void) {
        if (getpid() != 1) {
                log_warning("space-agent runs only as the first process of a guest.");
                return EXIT_FAILURE;
        }

        Agent agent = { .processes = TAILQ_HEAD_INITIALIZER(agent.processes) };
        run(&agent);
        return EXIT_FAILURE; /* The kernel panics, the VMM ends, and the host logs the console. */
}
