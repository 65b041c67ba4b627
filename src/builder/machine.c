/* machine.c: creates, captures and deletes a build's sandboxes, and runs commands and writes files in them.
 */
#include "builder/machine.h"

#include <signal.h>

#include "builder/log.h"
#include "builder/systemd.h"
#include "lib/model/idle_policy.h"
#include "lib/rack/rack.h"
#include "lib/service/guest/command_stream.h"
#include "lib/service/sandbox/capture.h"
#include "lib/service/sandbox/create.h"
#include "lib/service/template/templates.h"

#define MEMORY_MIB_DEFAULT 1024
#define LIFETIME_SECONDS (24 * 3600) /* In case no builder comes back for it. */
#define COMMAND_TIMEOUT (4 * HOUR)
#define KEPT_OUTPUT_MAX MIB
#define PIECE_SIZE (256 * KIB)

/* The spec has the guest's kind, origin and size. This adds what all of a build's sandboxes have. */
static int create(Build *build, SandboxSpec *spec, Uuid *ret) {
        spec->metadata = spec_own(spec, json_pack("{ss*}", "builder", rack_own_node()));
        spec->auto_lifecycle = spec_own(spec, idle_policy_without_stages(true));
        spec->lifetime = spec_own(
                spec, json_pack("{si ss}", "seconds", LIFETIME_SECONDS, "action", verb_name(VERB_DELETE)));
        spec->network_policy = field(build->recipe, "network_policy");

        int r = build_log_flush(build);
        return r < 0 ? r : sandbox_create_and_wait(&build->caller, spec, ret);
}

int machine_create(Build *build, const json_t *manifest, Uuid *ret) {
        auto_spec SandboxSpec spec = { SANDBOX_BUILD, .template = "build", .manifest = (json_t *) manifest,
                                       .template_digest = field_text_or(build->row, "digest", "") };

        spec.resources = spec_own(&spec, json_pack("{sO}", "disk_mib", field(manifest, "disk_mib")));
        return create(build, &spec, ret);
}

static json_t *size_for_steps(const Build *build, int64_t disk_mib) {
        const json_t *resources = field(build->row, "resources");

        return json_pack("{sO* sI sI}", "vcpu", field(resources, "vcpu"), "memory_mib",
                         (json_int_t) MAX(field_int(resources, "memory_mib"), MEMORY_MIB_DEFAULT), "disk_mib",
                         (json_int_t) disk_mib);
}

int machine_create_guest(Build *build, int64_t disk_mib) {
        auto_spec SandboxSpec spec = { SANDBOX_IMPORT, .template = "builder",
                                       .manifest = field(build->guest, "manifest"),
                                       .template_digest = field_text(build->guest, "digest"),
                                       .node = field_text(build->guest, "node_id") };

        spec.resources = spec_own(&spec, size_for_steps(build, MAX(disk_mib, DEFAULT_DISK_MIB)));
        return create(build, &spec, &build->sandbox);
}

void machine_delete(Build *build, Uuid *sandbox) {
        Caller caller = build->caller;

        if (sandbox->text[0])
                (void) sandbox_perform(&caller, sandbox, VERB_DELETE, NULL);
        *sandbox = (Uuid) {};
}

/* It boots from the disk alone, as root and with none of the template's apps. */
int machine_ensure(Build *build) {
        const json_t *manifest = build->manifest;

        if (build->sandbox.text[0])
                return 0;

        auto_json json_t *bare = json_merge(
                json_pack("{sO ss sb so}", "image", field(manifest, "image"), "user", "root", "boots", true,
                          "apps", systemd_apps(manifest)),
                size_for_steps(build, MAX(build_disk_mib(build), field_int(manifest, "disk_mib"))));
        return bare ? machine_create(build, bare, &build->sandbox) : -ENOMEM;
}

int machine_capture_as(Build *build, json_t *manifest, int64_t disk_mib, json_t *input) {
        Uuid capture = uuid_new();
        auto_json json_t *whole = json_merge(capture_input(&capture, false), input);

        if (!whole || json_object_update_new(manifest, json_pack("{ss sI}", "image", capture.text, "disk_mib",
                                                                 (json_int_t) disk_mib)) < 0)
                return -ENOMEM;

        /* The build's row names the capture first, or the capture would be garbage as soon as it is made. */
        int r = db_exec(build->caller.service->db,
                        SQL("UPDATE builds SET manifest = $2, updated_at = now() WHERE id = $1",
                            field_text(build->row, "id"), manifest));
        return r < 0 ? r : sandbox_capture(&build->caller, &build->sandbox, whole);
}

int machine_capture(Build *build, bool with_memory) {
        auto_sandbox Sandbox sandbox = {};

        int r = sandbox_load(&build->caller, &build->sandbox, &sandbox);
        return r < 0 ? r
                     : machine_capture_as(build, build->manifest, sandbox.shape.disk_mib,
                                          json_pack("{sb}", "with_memory", with_memory));
}

static int follow_to_exit(Build *build, CommandStream *command, Buffer *output) {
        auto_buffer Buffer out = {}, err = {};
        CommandEvent event = {};
        int r = 0;

        while (r >= 0 && event.type != COMMAND_EXITED) {
                r = build_log_flush_if_due(build);
                if (r >= 0)
                        r = command_stream_next(command, true, build->flush_at, &event);
                if (r >= 0 && event.type == COMMAND_OUTPUT)
                        r = buffer_append(event.output.type == FRAME_STDERR ? &err
                                          : output                          ? output
                                                                            : &out,
                                          event.output.data, event.output.size);
                if (output && output->size > KEPT_OUTPUT_MAX)
                        return -EFBIG;
                build_log_output(build, &out, event.type == COMMAND_EXITED);
                build_log_output(build, &err, event.type == COMMAND_EXITED);
        }
        return r < 0 ? r : event.exit_code;
}

int machine_run(Build *build, json_t *start, Buffer *output) {
        auto_json json_t *arguments =
                json_pack("{so}", "start",
                          json_merge(start, json_pack("{sI}", "timeout_usec", (json_int_t) COMMAND_TIMEOUT)));
        auto_cleanup(command_stream_done) CommandStream command = COMMAND_STREAM_INIT;

        int r = arguments ? command_stream_open(&command, &build->caller, &build->sandbox, arguments)
                          : -ENOMEM;
        int exit_code = r < 0 ? r : follow_to_exit(build, &command, output);
        if (exit_code != 0)
                return exit_code;
        return guest_ask(&build->caller, &build->sandbox, "signal",
                         json_pack("{ss si}", "process_id", command.process_id, "signal", SIGKILL), NULL);
}

int machine_ask(Build *build, const char *name, json_t *arguments) {
        auto_channel Channel channel = CHANNEL_INIT;

        return channel_open(&channel, &build->caller, &build->sandbox, name, arguments);
}

/* Such a call answers at once that it has begun, and again at its end. */
int machine_await(Build *build, const char *name, json_t *arguments) {
        auto_channel Channel channel = CHANNEL_INIT;
        Frame frame;

        int r = channel_open(&channel, &build->caller, &build->sandbox, name, arguments);
        for (usec_t deadline = after(COMMAND_TIMEOUT); r >= 0; r = build_log_flush_if_due(build)) {
                r = monotonic() < deadline ? channel_poll(&channel, build->flush_at, &frame) : -ETIMEDOUT;
                if (r != 0)
                        break;
        }
        return MIN(r, 0);
}

static int relay_blob(Build *build, Channel *channel, const char *hash) {
        Caller *caller = &build->caller;
        auto_json json_t *blob = NULL;
        auto_reply IpcReply reply = {};
        auto_buffer Buffer piece = {};
        int64_t left = 0;

        int r = db_row(caller->service->db, &blob,
                       SQL("SELECT id, node_id FROM blobs "
                           "WHERE organization_id = $1 AND hash = $2 AND ready AND expires_at > now() "
                           "ORDER BY id DESC LIMIT 1",
                           organization_of(caller), hash));
        if (r == 0)
                return fail(&caller->fault, FAULT_NOT_FOUND, "its files were not uploaded, or have expired");
        if (r >= 0 && rack_is_remote(field_text(blob, "node_id")))
                r = ipc_reply_add_fd(
                        &reply, rack_dial(field_text(blob, "node_id"),
                                          json_pack("{ss sO}", "service", "blob", "id", field(blob, "id")),
                                          after(MINUTE), &caller->fault));
        else if (r >= 0)
                r = ipc_call(HOSTD_ADDRESS, HOSTD_METHOD("ReadBlob"), json_pick(blob, "id"), after(MINUTE),
                             &reply, &caller->fault);
        if (r >= 0)
                r = task_read_exactly(reply.fds[0], &left, sizeof(left), after(MINUTE));

        for (; r >= 0 && left > 0; left -= (int64_t) piece.size) {
                buffer_consume(&piece, piece.size);
                r = task_read(reply.fds[0], &piece, PIECE_SIZE, after(MINUTE));
                if (r >= 0)
                        r = channel_send_data(channel, buffer_data(&piece), piece.size);
                if (r >= 0)
                        r = build_log_flush_if_due(build);
        }
        return r;
}

int machine_send_blob(Build *build, const char *name, json_t *arguments, const char *hash) {
        auto_channel Channel channel = CHANNEL_INIT;

        int r = channel_open(&channel, &build->caller, &build->sandbox, name, arguments);
        if (r >= 0)
                r = relay_blob(build, &channel, hash);
        return r < 0 ? r : channel_finish(&channel);
}

static json_t *file_of_root(const char *path) {
        return json_pack("{ss ss sb}", "path", path, "user", "root", "parents", true);
}

int machine_write(Build *build, const char *path, const char *data, size_t size) {
        auto_channel Channel channel = CHANNEL_INIT;

        int r = channel_open(&channel, &build->caller, &build->sandbox, "write", file_of_root(path));
        if (r >= 0)
                r = channel_send_data(&channel, data, size);
        return r < 0 ? r : channel_finish(&channel);
}

int machine_write_blob(Build *build, const char *path, const char *hash) {
        return machine_send_blob(build, "write", file_of_root(path), hash);
}
