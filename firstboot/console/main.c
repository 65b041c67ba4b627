/* main.c: prepares the terminal, and then shows whichever screen fits the node's state. */
#include <locale.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <termios.h>

#include "firstboot/console/console.h"
#include "firstboot/firstboot.h"
#include "lib/base/version.h"
#include "lib/task/task.h"

static void prepare_terminal(void) {
        struct termios line;

        if (startswith(ttyname(STDIN_FILENO), "/dev/ttyS") && tcgetattr(STDIN_FILENO, &line) >= 0) {
                line.c_cflag |= CLOCAL;
                cfsetspeed(&line, B115200);
                (void) tcsetattr(STDIN_FILENO, TCSANOW, &line);
                (void) ioctl(STDIN_FILENO, TIOCSWINSZ, &(struct winsize) { .ws_row = 24, .ws_col = 80 });
                setenv("TERM", "vt220", true);
        } else
                setenv("TERM", "linux", true);
        (void) setlocale(LC_CTYPE, "C.UTF-8");

        /* Ctrl-C must not end a set-up half way. */
        signal(SIGINT, SIG_IGN);
        signal(SIGQUIT, SIG_IGN);
        signal(SIGTSTP, SIG_IGN);
        signal(SIGPIPE, SIG_IGN);
}

/* This runs as a task, because the status screen calls space-worker. */
[[noreturn]] static void show_forever(void *) {
        for (;;) {
                auto_json json_t *secrets = setup_unseen_secrets();

                if (file_exists(LOCKED_FLAG))
                        screen_locked();
                else if (!file_exists(SET_UP_FLAG)) {
                        if (screen_welcome())
                                wizard_run();
                } else if (json_object_size(secrets) > 0)
                        screen_secrets(secrets);
                else
                        screen_status();
        }
}

int main(void) {
        prepare_terminal();
        if (newtInit() != 0)
                return EXIT_FAILURE;

        newtCls();
        newtDrawRootText(1, 0, FORMAT("SPACE node %s", release_version()));
        newtPushHelpLine(" Tab moves  |  Space marks  |  Enter goes on");
        return task_spawn(show_forever, NULL, NULL) >= 0 && sd_event_loop(task_event()) == 0 ? EXIT_SUCCESS
                                                                                             : EXIT_FAILURE;
}
