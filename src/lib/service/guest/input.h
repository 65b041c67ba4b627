/* input.h: sending to a command's standard input or terminal. */
#pragma once

#include "lib/service/service.h"

/* process names it for the agent. The ID keeps the data from being taken twice. -EAGAIN, with nothing taken,
 * while the command leaves too much unread. */
int input_send(Caller *caller, const Uuid *sandbox, const json_t *process, const Uuid *id,
               const Buffer *data);

/* When to try again after that many refusals in a row. */
usec_t input_retry_time(unsigned refusals);
