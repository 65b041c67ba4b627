/* daemon.c: sets up the process and its event loop, and runs that. */
#include "lib/task/daemon.h"

#include <signal.h>
#include <sys/resource.h>
#include <systemd/sd-daemon.h>

#include "lib/base/log.h"
#include "lib/task/task.h"

typedef struct Daemon {
        int (*start)(void *userdata);
        void (*stop)(void *userdata);
        void *userdata;
        bool is_stopping;
} Daemon;

static void run_start(void *userdata) {
        const Daemon *daemon = userdata;

        if (daemon->start(daemon->userdata) < 0)
                sd_event_exit(task_event(), EXIT_FAILURE);
        else
                sd_notify(false, "READY=1");
}

static void run_stop(void *userdata) {
        const Daemon *daemon = userdata;

        daemon->stop(daemon->userdata);
        sd_event_exit(task_event(), EXIT_SUCCESS);
}

static int on_stop_signal(sd_event_source *, const struct signalfd_siginfo *, void *userdata) {
        Daemon *daemon = userdata;

        if (!daemon->stop || daemon->is_stopping || task_spawn(run_stop, daemon, NULL) < 0)
                return sd_event_exit(task_event(), EXIT_SUCCESS);

        daemon->is_stopping = true;
        return 0;
}

int daemon_run(int (*start)(void *userdata), void *userdata) {
        return daemon_run_with_stop(start, NULL, userdata);
}

int daemon_run_with_stop(int (*start)(void *userdata), void (*stop)(void *userdata), void *userdata) {
        Daemon daemon = { start, stop, userdata, .is_stopping = false };
        struct rlimit files;

        signal(SIGPIPE, SIG_IGN);
        if (getrlimit(RLIMIT_NOFILE, &files) >= 0) {
                files.rlim_cur = files.rlim_max;
                (void) setrlimit(RLIMIT_NOFILE, &files);
        }

        /* The signals are blocked before the first task exists, since each task's context carries the signal
         * mask it was made with. */
        int r = sd_event_add_signal(task_event(), NULL, SIGTERM | SD_EVENT_SIGNAL_PROCMASK, on_stop_signal,
                                    &daemon);
        if (r >= 0)
                r = sd_event_add_signal(task_event(), NULL, SIGINT | SD_EVENT_SIGNAL_PROCMASK, on_stop_signal,
                                        &daemon);
        if (r >= 0)
                r = sd_event_set_watchdog(task_event(), true);
        if (r >= 0)
                r = task_spawn(run_start, &daemon, NULL);
        if (r >= 0)
                r = sd_event_loop(task_event());
        if (r < 0)
                log_errno(r, "The event loop failed");
        return r == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
