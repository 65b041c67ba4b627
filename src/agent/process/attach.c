/* attach.c: the "attach" call, which streams a command's output from any point. It starts the command only if
 * its ID is new, so the host can safely repeat the call. */
#include "agent/calls.h"
#include "lib/base/text.h"

static void put_gap(Connection *connection) {
        const Output *output = &connection->reader.process->output;

        connection->reader.seq = output->dropped;
        connection->truncated |= output->dropped > 0;
        connection_put(connection, json_pack("{ss sI}", "event", "gap", "seq", (json_int_t) output->dropped));
}

static void refill(Connection *connection) {
        Reader *reader = &connection->reader;
        Process *process = reader->process;

        if (process->state == PROCESS_STARTING)
                return;
        if (process->state == PROCESS_FAILED) {
                connection_put(connection,
                               call_error(process->failure.reason, "%s", process->failure.message));
                connection->complete = true;
                return;
        }

        if (!connection->announced) {
                connection->announced = true;
                connection_put(connection,
                               json_pack("{ss si sO sI sb sI}", "event", "started", "pid", process->pid,
                                         "process_id", field(process->description, "process_id"), "seq",
                                         (json_int_t) reader->seq, "terminal", process->input.is_terminal,
                                         "control_seq", (json_int_t) process->control_seq));
        }
        if (reader->seq < process->output.dropped)
                put_gap(connection);

        while (connection->output.size < FRAME_OUTPUT_MAX && reader->seq < process->output.last_seq) {
                const Chunk *chunk = output_get(&process->output, reader->seq + 1);
                if (frame_append_output(&connection->output, chunk->stream, reader->seq + 1, chunk->data,
                                        chunk->size) < 0) {
                        connection->complete = true;
                        return;
                }
                reader->seq++;
        }
        process_update_flow(process);

        if (process->state == PROCESS_EXITED && reader->seq == process->output.last_seq)
                connection_finish(connection, json_merge(json_pack("{ss sb}", "event", "exited", "truncated",
                                                                   connection->truncated),
                                                         process_result(process)));
}

static void on_process_changed(Reader *reader) {
        connection_flush((Connection *) ((char *) reader - offsetof(Connection, reader)));
}

json_t *call_attach(Connection *connection, json_t *request) {
        const char *id = field_text(request, "process_id");
        Process *process =
                id ? process_find(connection->agent, id) : process_select(connection->agent, request);

        if (!process && (!id || !field(request, "start")))
                return call_error("not_found", "no such process");
        if (!process) {
                int r = process_start(connection->agent, id, field(request, "start"), &process);
                if (r < 0)
                        return call_error("spawn_failed", "cannot start the command: %s", strerror(-r));
        }

        connection->refill = refill;
        connection->reader =
                (Reader) { .seq = MAX(field_int(request, "after"), 0), .changed = on_process_changed };

        if (field_bool(request, "from_now"))
                connection->reader.seq = process->output.last_seq;
        /* A position past the end is marked now, since later output would make it look valid. */
        if (connection->reader.seq > process->output.last_seq)
                connection->reader.seq = -1;
        process_attach(process, &connection->reader);
        return NULL;
}
