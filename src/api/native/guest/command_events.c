/* command_events.c: a command's events, as a resumable stream. An event's id is the agent's sequence number,
 * so any space-api can take up a stream that another began. */
#include "api/native/guest/frame_writer.h"
#include "api/native/guest/handlers.h"
#include "lib/service/guest/command_stream.h"

static json_t *route_of(const Sandbox *sandbox) {
        return json_pack("{sI ss}", "route_generation", (json_int_t) sandbox->generation, "current_node_id",
                         sandbox->node.text);
}

void send_attached(FrameWriter *writer, const Session *session, const Sandbox *sandbox) {
        frame_writer_send(
                writer, "attached", SSE_NO_ID,
                json_merge(json_pack("{so}", "session_id", session_id_to_json(session)), route_of(sandbox)));
}

/* Returns the reason to close with, or NULL to go on. */
static const char *send_event(FrameWriter *writer, const CommandStream *command, const CommandEvent *event) {
        const Frame *output = &event->output;

        switch (event->type) {
        case COMMAND_NOTHING:
                break;
        case COMMAND_OUTPUT:
                frame_writer_send_output(writer, output->type == FRAME_STDOUT ? "stdout" : "stderr",
                                         output->seq, output->data, output->size);
                break;
        case COMMAND_GAP:
                frame_writer_send(writer, "resync_required", command->seq,
                                  json_pack("{ss}", "reason", "cursor_out_of_window"));
                break;
        case COMMAND_RECONNECTING:
                frame_writer_send(writer, "backend_reconnecting", SSE_NO_ID,
                                  json_pack("{sI ss}", "route_generation",
                                            (json_int_t) command->sandbox.generation, "reason",
                                            "backend_restart"));
                break;
        case COMMAND_RECONNECTED:
                frame_writer_send(writer, "backend_reconnected", SSE_NO_ID, route_of(&command->sandbox));
                break;
        case COMMAND_EXITED:
                frame_writer_send(writer, "process_exited", SSE_NO_ID,
                                  json_pack("{ss si ss sb}", "process_id", command->process_id, "exit_code",
                                            event->exit_code, "status", event->status, "output_truncated",
                                            event->truncated));
                return "backend_closed";
        case COMMAND_REVOKED:
                return "revoked";
        }
        return NULL;
}

static int relay(FrameWriter *writer, CommandStream *command) {
        frame_writer_send(writer, "process_started", SSE_NO_ID,
                          json_pack("{ss sI so*}", "process_id", command->process_id, "pid",
                                    (json_int_t) command->pid, "next_seq",
                                    command->execution.instance.text[0]
                                            ? json_integer(command->control_seq + 1)
                                            : NULL));

        const char *reason = NULL;
        while (!reason && !command->caller->is_revoked && frame_writer_is_alive(writer)) {
                CommandEvent event;

                int r = command_stream_next(command, !frame_writer_congested(writer), writer->wake_at,
                                            &event);
                if (r < 0)
                        return r;

                reason = send_event(writer, command, &event);
        }
        if (reason || command->caller->is_revoked)
                frame_writer_send(writer, "closed", SSE_NO_ID,
                                  json_pack("{ss}", "reason", reason ?: "revoked"));
        return 0;
}

static int stream_process(FrameWriter *writer, const Session *session, int64_t position,
                          const json_t *first_event) {
        auto_cleanup(command_stream_done) CommandStream command = COMMAND_STREAM_INIT;

        command.sends_input = frame_writer_is_socket(writer);
        command.only_follows = writer->only_follows;
        command.interrupt = &writer->socket.is_ready;
        int r = command_stream_attach(&command, &writer->call->caller, session, position);
        if (r < 0 && r != -ENOEXEC)
                return r;

        frame_writer_begin(writer);
        if (first_event)
                sse_send(&writer->sse, "command", SSE_NO_ID, json_incref((json_t *) first_event));
        send_attached(writer, session, &command.sandbox);

        writer->process_id = command.process_id;
        if (r >= 0)
                r = relay(writer, &command);
        writer->process_id = NULL;
        if (r < 0)
                frame_writer_send_error(writer, "backend_stream_error", r);
        return 0;
}

int stream_to_writer(FrameWriter *writer, const Session *session, int64_t position,
                     const json_t *first_event) {
        Call *call = writer->call;

        if (IS_ONE_OF(session->kind, SESSION_PORT, SESSION_PROTOCOL))
                return fail(&call->caller.fault, FAULT_INVALID,
                            "a port's session has no events; use its /proxy");

        call->sandbox = session->sandbox;
        int r = sse_reserve(&writer->sse, call, call->sandbox.text);
        if (r < 0)
                return r;
        return session->kind == SESSION_FILE_WATCH ? stream_watch(writer, session, position)
                                                   : stream_process(writer, session, position, first_event);
}

int stream_session(Call *call, const Session *session, const json_t *first_event) {
        auto_frame_writer FrameWriter writer = { .call = call };
        int64_t position;

        int r = sse_last_event_id(call, &position);
        return r < 0 ? r : stream_to_writer(&writer, session, position, first_event);
}

int handle_session_events(Call *call) {
        return stream_session(call, &call->session, NULL);
}
