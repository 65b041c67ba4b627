/* once.c: "input_once" and "signal_once", which take a command's numbered requests in order, and each only
 * once. They are calls of their own because an older agent would ignore a new field, and take a repeat. */
#include <inttypes.h>

#include "agent/calls.h"
#include "lib/base/text.h"

static json_t *take_once(Connection *connection, json_t *request,
                         json_t *(*handler)(Connection *connection, json_t *request)) {
        Process *process = process_select(connection->agent, request);
        int64_t seq = field_int(request, "seq");

        if (!process)
                return call_error("not_found", "no such process");
        if (seq < 1 || seq - 1 > process->control_seq)
                return call_error("seq_gap", "the next seq is %" PRId64 ", not %" PRId64,
                                  process->control_seq + 1, seq);
        if (seq == process->control_seq && !field_is(request, "digest", process->control_digest))
                return call_error("seq_reused", "seq %" PRId64 " was used for another request", seq);
        if (seq <= process->control_seq)
                return json_pack("{sb}", "repeated", true);

        json_t *reply = handler(connection, request);
        if (!field(reply, "error")) {
                process->control_seq = seq;
                text_set(process->control_digest, "%s", field_text_or(request, "digest", ""));
        }
        return reply;
}

json_t *call_input_once(Connection *connection, json_t *request) {
        return take_once(connection, request, call_input);
}

json_t *call_signal_once(Connection *connection, json_t *request) {
        return take_once(connection, request, call_signal);
}
