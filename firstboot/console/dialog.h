/* dialog.h: windows on newt, laid out from top to bottom, that fit 80 by 24 characters. */
#pragma once

#include <newt.h>

#include "lib/node/node.h"

#define DIALOG_WIDTH 74
#define DIALOG_HEIGHT_MAX 20

typedef struct Dialog {
        newtComponent form;
        int row; /* The next free row. */
        bool is_open;
        newtComponent buttons[2];
} Dialog;

void dialog_done(Dialog *dialog);
#define auto_dialog auto_cleanup(dialog_done)

/* Adds a component that was made for dialog->row. */
newtComponent dialog_add(Dialog *dialog, newtComponent component, int height);

/* Adds wrapped text, and cuts off what would leave no room for the buttons. */
void dialog_text(Dialog *dialog, const char *text);
newtComponent dialog_entry(Dialog *dialog, const char *label, const char *value);

/* Opens the window. Either button may be NULL. */
void dialog_open(Dialog *dialog, const char *title, const char *first_button, const char *second_button);

typedef enum Answer {
        ANSWER_FIRST, /* Also F12. */
        ANSWER_SECOND,
        ANSWER_NONE, /* The time ran out. */
} Answer;

/* Waits that many seconds for an answer, or for ever if they are zero. */
Answer dialog_run(Dialog *dialog, int seconds);

Answer dialog_ask(const char *title, const char *text, const char *first_button, const char *second_button);

/* Shows a text while the caller works. */
void dialog_busy(Dialog *dialog, const char *text);
