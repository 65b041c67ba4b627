/* firecracker.c: the Firecracker driver: HTTP over its Unix socket. */
#include <llhttp.h>

#include "lib/agent/protocol.h"
#include "lib/base/text.h"
#include "lib/host/jail.h"
#include "lib/task/stopwatch.h"
#include "lib/task/task.h"
#include "worker/vmm/driver.h"

typedef struct Response {
        Buffer body;
        bool complete;
} Response;

static int on_body(llhttp_t *parser, const char *data, size_t size) {
        return buffer_append(&((Response *) parser->data)->body, data, size) < 0 ? -1 : 0;
}

static int on_complete(llhttp_t *parser) {
        ((Response *) parser->data)->complete = true;
        return 0;
}

/* Returns the status. */
static int receive(Control *control, json_t **ret_body) {
        static const llhttp_settings_t settings = { .on_body = on_body, .on_message_complete = on_complete };
        Response response = {};
        llhttp_t parser;
        int r = 0;

        llhttp_init(&parser, HTTP_RESPONSE, &settings);
        parser.data = &response;
        for (size_t total = 0; r >= 0 && !response.complete;) {
                r = control_read(control);
                total += control->input.size;
                if (r >= 0 &&
                    (total > CONTROL_REPLY_MAX ||
                     llhttp_execute(&parser, buffer_data(&control->input), control->input.size) != HPE_OK))
                        r = -EBADMSG;
                buffer_consume(&control->input, control->input.size);
        }

        auto_buffer Buffer body = response.body;
        if (r >= 0)
                *ret_body = json_load_untrusted(buffer_data(&body), body.size, SIZE_MAX);
        return r < 0 ? r : llhttp_get_status_code(&parser);
}

static int exchange(Control *control, const char *request_line, const char *body, json_t **ret_reply) {
        IN_STAGE(STAGE_VMM);
        auto_buffer Buffer request = {};

        int r = buffer_append_text(&request, FORMAT("%s HTTP/1.1\r\nContent-Type: application/json\r\n"
                                                    "Content-Length: %zu\r\n\r\n",
                                                    request_line, strlen(body)));
        if (r >= 0)
                r = buffer_append_text(&request, body);
        if (r >= 0)
                r = task_send(control->fd, &request, control->deadline);
        if (r >= 0)
                r = receive(control, ret_reply);
        if (r < 0 || r / 100 == 2)
                return MIN(r, 0);

        fault_set(control->fault, FAULT_RUNTIME, "Firecracker refused %s: %.300s", request_line,
                  field_text_or(*ret_reply, "fault_message", "no reason given"));
        return -EREMOTE;
}

/* Consumes the body. */
static int request(Control *control, const char *request_line, json_t *body) {
        auto_json json_t *owned = body, *reply = NULL;
        auto_free char *text = json_dumps(owned, JSON_COMPACT);

        return text ? exchange(control, request_line, text, &reply) : -ENOMEM;
}

static int greet(Control *) {
        return 0;
}

static int add_drive(Control *control, const char *id, const char *path, bool read_only) {
        /* The cache type is Writeback, since the default ignores the guest's flushes. The agent mounts the
         * root itself. */
        return request(control, FORMAT("PUT /drives/%s", id),
                       json_pack("{ss ss sb sb ss}", "drive_id", id, "path_on_host", path, "is_root_device",
                                 false, "is_read_only", read_only, "cache_type", "Writeback"));
}

static int boot(Control *control, Shape shape, size_t volume_slots) {
        int r = request(control, "PUT /machine-config",
                        json_pack("{sI sI sb}", "vcpu_count", (json_int_t) shape.vcpu, "mem_size_mib",
                                  (json_int_t) shape.memory_mib, "track_dirty_pages", true));
        if (r >= 0)
                r = request(control, "PUT /boot-source",
                            json_pack("{ss ss ss}", "kernel_image_path", JAIL_KERNEL, "initrd_path",
                                      JAIL_INITRAMFS, "boot_args", KERNEL_ARGUMENTS " reboot=k"));
        if (r >= 0)
                r = add_drive(control, "disk", JAIL_DISK, false);
        if (r >= 0)
                r = add_drive(control, "modules", JAIL_MODULES, true);
        for (size_t i = 0; r >= 0 && i < volume_slots; i++)
                r = add_drive(control, FORMAT("volume%zu", i), FORMAT(JAIL_VOLUME, i), false);
        if (r >= 0)
                r = request(control, "PUT /network-interfaces/net",
                            json_pack("{ss ss ss}", "iface_id", "net", "host_dev_name", JAIL_TAP, "guest_mac",
                                      GUEST_MAC));
        /* The balloon is never inflated: it is there for the guest to report the memory that it frees. */
        if (r >= 0)
                r = request(control, "PUT /balloon",
                            json_pack("{si sb sb}", "amount_mib", 0, "deflate_on_oom", true,
                                      "free_page_reporting", true));
        return r < 0 ? r
                     : request(control, "PUT /actions", json_pack("{ss}", "action_type", "InstanceStart"));
}

static int restore(Control *control) {
        return request(control, "PUT /snapshot/load",
                       json_pack("{ss s{ss ss} sb sb}", "snapshot_path", JAIL_VMSTATE, "mem_backend",
                                 "backend_type", "File", "backend_path", JAIL_MEMORY, "track_dirty_pages",
                                 true, "resume_vm", true));
}

static int announce_size(Control *control, const char *drive, int64_t) {
        return request(control, FORMAT("PATCH /drives/%s", drive),
                       json_pack("{ss ss}", "drive_id", drive, "path_on_host", FORMAT("/%s.img", drive)));
}

/* A bucket that holds a second's worth. Firecracker takes one of size zero for no limit. */
static json_t *token_bucket(int64_t rate) {
        return json_pack("{sI si}", "size", (json_int_t) rate, "refill_time", 1000);
}

/* One thread of Firecracker serves both the drives and the network card. A cgroup's limit would put that
 * thread to sleep, and the agent would be out of reach meanwhile. This limit leaves the guest's requests in
 * their queue instead. */
static int limit_drive(Control *control, const char *drive, DiskLimits limits) {
        return request(control, FORMAT("PATCH /drives/%s", drive),
                       json_pack("{ss s{so so}}", "drive_id", drive, "rate_limiter", "bandwidth",
                                 token_bucket(limits.mibps * (int64_t) MIB), "ops",
                                 token_bucket(limits.iops)));
}

static int pause_vm(Control *control) {
        return request(control, "PATCH /vm", json_pack("{ss}", "state", "Paused"));
}

static int resume_vm(Control *control) {
        return request(control, "PATCH /vm", json_pack("{ss}", "state", "Resumed"));
}

static int get_version(Control *control) {
        auto_json json_t *reply = NULL;

        int r = exchange(control, "GET /version", "", &reply);
        text_set(control->version, "%s", field_text_or(reply, "firecracker_version", ""));
        return r;
}

static int save(Control *control, bool is_full) {
        int r = get_version(control);
        if (r < 0)
                return r;

        /* A diff has only the dirty pages, written over a clone of the memory that the VM was
         * restored from. */
        return request(control, "PUT /snapshot/create",
                       json_pack("{ss ss ss}", "snapshot_type", is_full ? "Full" : "Diff", "snapshot_path",
                                 JAIL_SAVED_VMSTATE, "mem_file_path", JAIL_SAVED_MEMORY));
}

const Driver firecracker_driver = {
        .name = DRIVER_FIRECRACKER,
        .greet = greet,
        .ping = get_version,
        .boot = boot,
        .restore = restore,
        .announce_size = announce_size,
        .limit_drive = limit_drive,
        .pause = pause_vm,
        .resume = resume_vm,
        .save = save,
};
