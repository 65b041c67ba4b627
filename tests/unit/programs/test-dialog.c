/* test-dialog.c: the console's windows, on a pseudoterminal. */
#include <poll.h>
#include <pty.h>
#include <sys/wait.h>

#include "firstboot/console/dialog.h"
#include "tests/unit/unit.h"

/* A terminal that is put back into its first mode and then made raw again loses this mark. */
#define MARK B2400

/* The test types Enter when this appears on the terminal. */
#define CUE "\1"

static Answer show(const char *title) {
        auto_dialog Dialog dialog = {};

        dialog_text(&dialog, "Text");
        dialog_open(&dialog, title, "Button", NULL);
        return dialog_run(&dialog, 1);
}

/* The first timed dialog of a process repaints the screen. */
static bool repaint_keeps_the_mode(void) {
        struct termios mode;

        if (newtInit() != 0 || tcgetattr(STDIN_FILENO, &mode) < 0 || cfsetspeed(&mode, MARK) < 0 ||
            tcsetattr(STDIN_FILENO, TCSANOW, &mode) < 0)
                return false;

        return show("Title") == ANSWER_NONE && tcgetattr(STDIN_FILENO, &mode) >= 0 &&
               cfgetospeed(&mode) == MARK;
}

static bool have_enter_typed(void) {
        return write(STDOUT_FILENO, CUE, 1) == 1 &&
               poll(&(struct pollfd) { STDIN_FILENO, .events = POLLIN }, 1, 60000) == 1;
}

static bool enter_answers_what_was_shown(void) {
        return newtInit() == 0 && show("One") == ANSWER_NONE && have_enter_typed() &&
               show("One") == ANSWER_FIRST && have_enter_typed() && show("One") == ANSWER_NONE &&
               have_enter_typed() && show("Two") == ANSWER_NONE;
}

static void assert_on_a_terminal(bool (*holds)(void)) {
        char output[4096];
        int terminal, status;

        setenv("TERM", "vt220", true);
        pid_t pid = forkpty(&terminal, NULL, NULL, &(struct winsize) { .ws_row = 24, .ws_col = 80 });
        assert_true(pid >= 0);
        if (pid == 0)
                _exit(holds() ? EXIT_SUCCESS : EXIT_FAILURE);

        for (ssize_t size; (size = read(terminal, output, sizeof(output))) > 0;)
                if (memchr(output, CUE[0], (size_t) size))
                        assert_int_equal(write(terminal, "\r", 1), 1);
        assert_int_equal(waitpid(pid, &status, 0), pid);
        assert_int_equal(status, 0);
        close(terminal);
}

/* Out of raw mode, the terminal would echo what is typed, and turn Enter into a key that no button takes. */
static void a_repaint_never_leaves_raw_mode(void **) {
        assert_on_a_terminal(repaint_keeps_the_mode);
}

static void a_key_outlasts_a_refresh_and_answers_no_new_question(void **) {
        assert_on_a_terminal(enter_answers_what_was_shown);
}

int main(void) {
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(a_repaint_never_leaves_raw_mode),
                cmocka_unit_test(a_key_outlasts_a_refresh_and_answers_no_new_question),
        };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
