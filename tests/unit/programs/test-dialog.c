/* test-dialog.c: the console's windows, on a pseudoterminal. */
#include <pty.h>
#include <sys/wait.h>

#include "firstboot/console/dialog.h"
#include "tests/unit/unit.h"

/* A terminal that is put back into its first mode and then made raw again loses this mark. */
#define MARK B2400

/* The first timed dialog of a process repaints the screen. */
static bool repaint_keeps_the_mode(void) {
        auto_dialog Dialog dialog = {};
        struct termios mode;

        setenv("TERM", "vt220", true);
        if (newtInit() != 0 || tcgetattr(STDIN_FILENO, &mode) < 0 || cfsetspeed(&mode, MARK) < 0 ||
            tcsetattr(STDIN_FILENO, TCSANOW, &mode) < 0)
                return false;

        dialog_text(&dialog, "Text");
        dialog_open(&dialog, "Title", "Button", NULL);
        return dialog_run(&dialog, 1) == ANSWER_NONE && tcgetattr(STDIN_FILENO, &mode) >= 0 &&
               cfgetospeed(&mode) == MARK;
}

/* Out of raw mode, the terminal would echo what is typed, and turn Enter into a key that no button takes. */
static void a_repaint_never_leaves_raw_mode(void **) {
        char output[4096];
        int terminal, status;

        pid_t pid = forkpty(&terminal, NULL, NULL, &(struct winsize) { .ws_row = 24, .ws_col = 80 });
        assert_true(pid >= 0);
        if (pid == 0)
                _exit(repaint_keeps_the_mode() ? EXIT_SUCCESS : EXIT_FAILURE);

        while (read(terminal, output, sizeof(output)) > 0)
                continue;
        assert_int_equal(waitpid(pid, &status, 0), pid);
        assert_int_equal(status, 0);
        close(terminal);
}

int main(void) {
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(a_repaint_never_leaves_raw_mode),
        };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
