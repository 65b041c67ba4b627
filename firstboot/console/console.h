/* console.h: space-console, which runs on the screen and on each serial port. Whoever is at a console may set
 * up a new node, but afterwards the console only shows its state. Each screen returns after a while, and the
 * node's state then decides which comes next. */
#pragma once

#include "firstboot/console/dialog.h"

/* Returns true if the operator wants the wizard. */
bool screen_welcome(void);
void screen_locked(void);
void screen_secrets(const json_t *secrets);
void screen_status(void);

void wizard_run(void);
