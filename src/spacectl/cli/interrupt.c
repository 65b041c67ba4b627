/* interrupt.c: queues signals in a pipe. It uses a handler and not a signalfd, so that one signal too many
 * ends the program wherever it is stuck. */
#include "spacectl/cli/interrupt.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>

#include "spacectl/cli/report.h"

static int queue[2] = { -EBADF, -EBADF };
static volatile sig_atomic_t latest, count;

static void on_signal(int number) {
        int saved = errno;
        unsigned char byte = (unsigned char) number;

        latest = number;
        count++;
        if (count > INTERRUPTS_TO_KILL || write(queue[1], &byte, 1) < 0)
                _exit(128 + number);
        errno = saved;
}

int interrupt_catch(void) {
        struct sigaction action = { .sa_handler = on_signal }, hangup;

        if (pipe2(queue, O_CLOEXEC | O_NONBLOCK) < 0)
                return report(-EMFILE, "cannot create a pipe: %s", strerror(errno));

        sigfillset(&action.sa_mask);
        sigaction(SIGINT, &action, NULL);
        sigaction(SIGTERM, &action, NULL);
        /* Under nohup, a hang-up stays ignored. */
        if (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler != SIG_IGN)
                sigaction(SIGHUP, &action, NULL);
        sigaction(SIGPIPE, &(struct sigaction) { .sa_handler = SIG_IGN }, NULL);
        return 0;
}

int interrupt_fd(void) {
        return queue[0];
}

int interrupt_take(void) {
        unsigned char byte;

        return latest != 0 && read(queue[0], &byte, 1) == 1 ? byte : 0;
}

int interrupt_status(void) {
        return latest != 0 ? 128 + latest : 0;
}

bool interrupt_sleep(usec_t span) {
        return poll(&(struct pollfd) { .fd = queue[0], .events = POLLIN }, 1, (int) (span / MSEC)) != 0;
}
