/* input.h: what waits to be written to a command's standard input or terminal. Zero-initialised, it is
 * closed. */
#pragma once

#include <systemd/sd-event.h>

#include "lib/base/buffer.h"

typedef struct Input {
        sd_event_source *source;
        Buffer pending;
        bool is_terminal, closing;
        char last_id[40]; /* The ID of the last call, which the host may repeat after a suspend. */
} Input;

/* Takes the descriptor. */
int input_open(Input *input, sd_event *event, int fd, bool is_terminal);
void input_done(Input *input);
