/* dialog.c: builds and runs the console's windows with newt. */
#include "firstboot/console/dialog.h"

#include <slang.h>
#include <sys/eventfd.h>

#include "lib/base/clock.h"

#define LABEL_WIDTH 21
#define BUTTON_ROWS 2

/* A serial terminal may be attached at any time, and the kernel may have written over the screen. */
#define REPAINT_INTERVAL (30 * SEC)

/* The title of the window that was opened last, until it is answered. */
static char unanswered[DIALOG_WIDTH];

void dialog_done(Dialog *dialog) {
        if (dialog->form)
                newtFormDestroy(dialog->form);
        if (dialog->is_open)
                newtPopWindowNoRefresh();
        *dialog = (Dialog) {};
}

newtComponent dialog_add(Dialog *dialog, newtComponent component, int height) {
        if (!dialog->form)
                dialog->form = newtForm(NULL, NULL, 0);
        newtFormAddComponent(dialog->form, component);
        dialog->row += height;
        return component;
}

void dialog_text(Dialog *dialog, const char *text) {
        int width, height;
        auto_free char *wrapped = newtReflowText((char *) text, DIALOG_WIDTH - 2, 0, 0, &width, &height);

        height = CLAMP(height, 1, MAX(DIALOG_HEIGHT_MAX - BUTTON_ROWS - dialog->row, 1));
        newtTextboxSetText(
                dialog_add(dialog, newtTextbox(1, dialog->row, DIALOG_WIDTH - 2, height, 0), height),
                wrapped);
        dialog->row++;
}

newtComponent dialog_entry(Dialog *dialog, const char *label, const char *value) {
        dialog_add(dialog, newtLabel(1, dialog->row, label), 0);
        return dialog_add(dialog,
                          newtEntry(LABEL_WIDTH, dialog->row, value, DIALOG_WIDTH - LABEL_WIDTH - 1, NULL,
                                    NEWT_FLAG_SCROLL),
                          1);
}

/* newt drops the keys that wait when a window opens, so that none answers a question that nobody has read. A
 * window that is only refreshed has been read, so newt is given an idle descriptor to drop from instead. */
static void open_window(const char *title, int height) {
        auto_fd int idle = streq(title, unanswered) ? eventfd(0, EFD_CLOEXEC) : -EBADF;
        int terminal = SLang_TT_Read_FD;

        if (idle >= 0)
                SLang_TT_Read_FD = idle;
        newtCenteredWindow(DIALOG_WIDTH, (unsigned) height, title);
        SLang_TT_Read_FD = terminal;
        (void) snprintf(unanswered, sizeof(unanswered), "%s", title);
}

void dialog_open(Dialog *dialog, const char *title, const char *first_button, const char *second_button) {
        const char *labels[] = { first_button, second_button };
        int column = 1;

        for (size_t i = 0; i < ELEMENTSOF(labels) && labels[i]; i++) {
                dialog->buttons[i] = dialog_add(dialog, newtCompactButton(column, dialog->row, labels[i]), 0);
                column += (int) strlen(labels[i]) + 5;
        }
        open_window(title, dialog->row + (first_button ? 1 : -1));
        dialog->is_open = true;
}

/* newtSuspend() would also leave raw mode, and an Enter typed during the repaint would be lost. */
static void repaint(void) {
        (void) SLsmg_suspend_smg();
        (void) SLsmg_resume_smg();
}

Answer dialog_run(Dialog *dialog, int seconds) {
        static usec_t repaint_at;
        struct newtExitStruct exit;

        newtFormSetTimer(dialog->form, seconds * 1000);
        if (seconds > 0 && monotonic() > repaint_at) {
                repaint_at = after(REPAINT_INTERVAL);
                repaint();
        }

        newtFormRun(dialog->form, &exit);
        if (exit.reason == NEWT_EXIT_ERROR)
                _exit(EXIT_FAILURE); /* The terminal is gone; systemd opens it anew. */
        if (exit.reason == NEWT_EXIT_TIMER)
                return ANSWER_NONE;

        unanswered[0] = '\0';
        return exit.reason == NEWT_EXIT_COMPONENT && exit.u.co == dialog->buttons[1] ? ANSWER_SECOND
                                                                                     : ANSWER_FIRST;
}

Answer dialog_ask(const char *title, const char *text, const char *first_button, const char *second_button) {
        auto_dialog Dialog dialog = {};

        dialog_text(&dialog, text);
        dialog_open(&dialog, title, first_button, second_button);
        return dialog_run(&dialog, 0);
}

void dialog_busy(Dialog *dialog, const char *text) {
        dialog_text(dialog, text);
        dialog_open(dialog, "Please wait", NULL, NULL);
        newtDrawForm(dialog->form);
        newtRefresh();
}
