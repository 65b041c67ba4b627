/* input.c: sends a command's input, and backs off while the guest's buffer is full. */
#include "lib/service/guest/input.h"

#include "lib/service/guest/guest_call.h"

#define RETRY_DELAY_FIRST (2 * MSEC)
#define RETRY_DOUBLINGS_MAX 7U

int input_send(Caller *caller, const Uuid *sandbox, const json_t *process, const Uuid *id,
               const Buffer *data) {
        auto_free char *hex = malloc(2 * data->size + 1);

        if (!hex)
                return -ENOMEM;

        int r = guest_ask(caller, sandbox, "input",
                          json_merge(json_copy((json_t *) process),
                                     json_pack("{ss ss}", "id", id->text, "hex",
                                               hex_encode(buffer_data(data), data->size, hex))),
                          NULL);
        if (r >= 0 || caller->fault.kind != FAULT_RATE_LIMITED)
                return r;

        caller->fault = (Fault) {};
        return -EAGAIN;
}

usec_t input_retry_time(unsigned refusals) {
        return after(RETRY_DELAY_FIRST << MIN(refusals, RETRY_DOUBLINGS_MAX));
}
