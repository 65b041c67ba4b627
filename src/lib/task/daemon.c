/* daemon.c: sets up the process and its event loop, and runs that. */
#include "lib/task/daemon.h"

#include <signal.h>
#include <sys/resource.h>
#include <systemd/sd-daemon.h>

#include "lib/base/log.h"
#include "lib/task/task.h"

typedef struct Start {
        int (*function)(void *userdata);
        void *userdata;
} Start;

static void run_start(void *userdata) {
        const Start *start = userdata;

        if (start->function(start->userdata) < 0)
                sd_event_exit(task_event(), EXIT_FAILURE);
        else
                sd_notify(false, "READY=1");
}

int daemon_run(int (*start)(void *userdata), void *userdata) {
        struct rlimit files;

        signal(SIGPIPE, SIG_IGN);
        if (getrlimit(RLIMIT_NOFILE, &files) >= 0) {
                files.rlim_cur = files.rlim_max;
                (void) setrlimit(RLIMIT_NOFILE, &files);
        }

        /* The signals are blocked before the first task exists, since each task's context carries the signal
         * mask it was made with. */
        int r = sd_event_set_signal_exit(task_event(), true);
        if (r >= 0)
                r = sd_event_set_watchdog(task_event(), true);

        Start first = { start, userdata };
        if (r >= 0)
                r = task_spawn(run_start, &first, NULL);
        if (r >= 0)
                r = sd_event_loop(task_event());
        if (r < 0)
                log_errno(r, "The event loop failed");
        return r == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
