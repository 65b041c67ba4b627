/* recovery.c: process recovery, in which every request about a command is safe to repeat. The command is tied
 * to the guest's memory as it is now (lib/service/guest/execution.h), and each WebSocket carries one request,
 * so that a client which gets no answer knows what to send again. */
#include "api/native/guest/frame_writer.h"
#include "api/native/guest/handlers.h"
#include "lib/base/encoding.h"
#include "lib/service/guest/control.h"
#include "lib/service/guest/execution.h"
#include "lib/task/offload.h"

#define CONTRACT_VERSION 1
#define INSTANCE_PREFIX "inst_"
#define ACTIVATION_PREFIX "act_"

int handle_get_process_execution(Call *call) {
        Execution execution;

        int r = execution_load(&call->caller, &call->sandbox, &execution);
        if (r < 0)
                return r;

        /* clang-format off */
        return call_reply(call, json_pack("{si so so so}",
                "contract_version", CONTRACT_VERSION,
                "sandbox_id", id_to_json("sbx_", call->sandbox.text),
                "instance_id", id_to_json(INSTANCE_PREFIX, execution.instance.text),
                "activation_id", id_to_json(ACTIVATION_PREFIX, execution.activation.text)));
        /* clang-format on */
}

static int take_id(Call *call, const char *name, const char *prefix, Uuid *ret) {
        return id_parse(prefix, field_text(call->body, name), name, ret, &call->caller.fault);
}

int handle_create_recovery_command(Call *call) {
        auto_session Session session = {};
        auto_json json_t *request = NULL;
        Execution expected;

        int r = take_id(call, "expected_instance_id", INSTANCE_PREFIX, &expected.instance);
        if (r >= 0)
                r = take_id(call, "expected_activation_id", ACTIVATION_PREFIX, &expected.activation);
        if (r >= 0)
                r = command_request_parse(call, field(call->body, "process"), &request);
        if (r >= 0)
                r = session_create_recoverable(&call->caller, &call->sandbox, request, &expected, &session);
        return r < 0 ? r : call_reply(call, command_to_json(&session));
}

static int parse_input(Fault *fault, const char *text, json_t **ret) {
        auto_buffer Buffer data = {};

        if (offload_base64_decode(text, strlen(text), &data) < 0)
                return fail_field(fault, FAULT_INVALID, "data_base64",
                                  "data_base64 must be standard, padded base64");

        auto_free char *hex = malloc(2 * data.size + 1);
        *ret = hex ? json_pack("{ss}", "hex", hex_encode(buffer_data(&data), data.size, hex)) : NULL;
        return 0;
}

/* Gives the agent's arguments. */
static int parse_control(Fault *fault, const json_t *request, json_t **ret) {
        const char *type = field_text(request, "type");

        if (streq(type, "recovery_input"))
                return field(request, "seq") && field(request, "data_base64")
                               ? parse_input(fault, field_text(request, "data_base64"), ret)
                               : fail(fault, FAULT_SHAPE, "%s needs seq and data_base64", type);

        if (streq(type, "recovery_close_stdin"))
                *ret = json_pack("{sb}", "close", true);
        else if (streq(type, "recovery_signal") && field(request, "signal"))
                *ret = json_pick(request, "signal");
        else if (streq(type, "recovery_resize") && field(request, "cols") && field(request, "rows"))
                *ret = json_pick(request, "cols", "rows");
        else
                return fail(fault, FAULT_SHAPE, "%s needs %s", type,
                            streq(type, "recovery_signal") ? "signal" : "cols and rows");
        return 0;
}

static int serve_control(FrameWriter *writer, const json_t *request) {
        Call *call = writer->call;
        auto_json json_t *arguments = NULL;

        call->sandbox = call->session.sandbox;
        int r = parse_control(&call->caller.fault, request, &arguments);
        if (r >= 0)
                r = arguments ? sse_reserve(&writer->sse, call, call->sandbox.text) : -ENOMEM;
        if (r >= 0)
                r = control_send(&call->caller, &call->session, field_int(request, "seq"), arguments);
        if (r >= 0)
                frame_writer_send(writer, field(arguments, "hex") ? "input_accepted" : "control_accepted",
                                  SSE_NO_ID,
                                  json_pack("{sO? sb}", "seq", field(request, "seq"), "repeated", r > 0));
        return r;
}

int recovery_serve(FrameWriter *writer, const json_t *request, int64_t position) {
        Call *call = writer->call;

        if (!call->session.execution.instance.text[0])
                return fail(&call->caller.fault, FAULT_INVALID,
                            "this subprotocol is for the sessions that recovery-commands creates");
        if (!STR_IN_SET(field_text(request, "type"), "recovery_start", "recovery_connect"))
                return serve_control(writer, request);

        writer->has_had_its_request = true;
        writer->only_follows = field_is(request, "type", "recovery_connect");
        return stream_to_writer(writer, &call->session, field_int_or(request, "after", position), NULL);
}
