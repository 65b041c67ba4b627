/* create.c: the routes that make sandboxes (one, a batch, or a fork's children), and the batch that deletes
 * them. */
#include "lib/service/sandbox/create.h"

#include "api/native/sandbox/handlers.h"
#include "lib/service/sandbox/sandboxes.h"
#include "lib/service/template/imports.h"

#define CAPACITY_WAIT_MAX (10 * MINUTE)

static int take_checkpoint(const json_t *body, SandboxSpec *spec, Fault *fault) {
        const char *checkpoint = field_text(body, "snapshot_id");
        int origins = !!checkpoint + !!field(body, "template") + !!field(body, "image");

        if (origins == 0)
                return fail_field(fault, FAULT_SHAPE, "template",
                                  "template is required, unless there is an image or a snapshot_id");
        if (origins > 1)
                return fail_field(fault, FAULT_INVALID, checkpoint ? "snapshot_id" : "image",
                                  "give only one of template, image and snapshot_id");
        return checkpoint ? id_parse(CHECKPOINT_PREFIX, checkpoint, "snapshot_id", &spec->checkpoint, fault)
                          : 0;
}

/* From a CreateSandbox. If that names an image, the spec's template is the import's. */
static int take_spec(Call *call, json_t *body, SandboxSpec *spec, Import *import) {
        Fault *fault = &call->caller.fault;

        int r = take_checkpoint(body, spec, fault);
        if (r >= 0)
                r = spec_decode(&call->caller, body, spec);
        if (r < 0)
                return r;

        spec->volumes = spec_own(spec, json_array());
        r = take_volume_mounts(field(body, "volume_mounts"), spec->volumes, fault);
        if (r < 0 || !field(body, "image"))
                return r;

        spec->template = import->template.text;
        return import_begin(&call->caller, field_text(body, "image"), field(body, "image_login"),
                            spec->resources, import);
}

static bool client_has_left(void *http) {
        http_watch_client(http);
        return http_client_gone(http);
}

static int take_capacity_wait(Call *call, CapacityWait *ret) {
        const char *text = field_text(call->body, "wait_for_capacity");

        *ret = (CapacityWait) { .is_abandoned = client_has_left, .userdata = call->http };
        if (text && (duration_parse(text, &ret->timeout) < 0 || ret->timeout > CAPACITY_WAIT_MAX))
                return fail_field(&call->caller.fault, FAULT_INVALID, "wait_for_capacity",
                                  "wait_for_capacity must be a duration such as 30s, of at most 10m");
        return 0;
}

int handle_create_sandbox(Call *call) {
        auto_spec SandboxSpec spec = {};
        auto_operation Operation operation = {};
        CapacityWait wait;
        Import import = {};

        int r = take_capacity_wait(call, &wait);
        if (r >= 0)
                r = take_spec(call, call->body, &spec, &import);
        if (r >= 0)
                r = import_await(&call->caller, &import, &wait);
        if (r >= 0)
                r = sandbox_create(&call->caller, &spec, &wait, &operation);
        if (r >= 0)
                r = operation_await(&call->caller, &operation.id, handle_deadline(call), &operation);
        return r < 0 ? r : call_reply(call, render_handle(&operation));
}

typedef struct Batch {
        SandboxSpec *specs;
        Import *imports;
        size_t count;
} Batch;

static void batch_done(Batch *batch) {
        for (size_t i = 0; i < batch->count; i++)
                spec_done(&batch->specs[i]);
        free(batch->specs);
        free(batch->imports);
}

static int take_batch(Call *call, Batch *batch) {
        const json_t *bodies = field(call->body, "sandboxes");
        Fault *fault = &call->caller.fault;

        batch->specs = calloc(json_array_size(bodies), sizeof(SandboxSpec));
        batch->imports = calloc(json_array_size(bodies), sizeof(Import));
        if (!batch->specs || !batch->imports)
                return -ENOMEM;

        for_each_item(body, bodies) {
                size_t index = batch->count++;

                if (field(body, "wait_for_capacity"))
                        return fail_field(fault, FAULT_INVALID, "wait_for_capacity",
                                          "a batch waits as a whole: put wait_for_capacity beside sandboxes");

                int r = take_spec(call, body, &batch->specs[index], &batch->imports[index]);
                if (r < 0) {
                        fault_ensure(fault, r);
                        fault_add_detail(fault, "index", FORMAT("%zu", index));
                        return FAULTED;
                }
        }
        return 0;
}

int handle_create_sandboxes(Call *call) {
        auto_cleanup(batch_done) Batch batch = {};
        auto_json json_t *results = NULL;
        CapacityWait wait;
        Uuid group;

        int r = take_batch(call, &batch);
        if (r >= 0)
                r = take_capacity_wait(call, &wait);
        for (size_t i = 0; r >= 0 && i < batch.count; i++)
                r = import_await(&call->caller, &batch.imports[i], &wait);
        if (r >= 0)
                r = sandboxes_create(&call->caller, batch.specs, batch.count, &wait, &group);
        if (r >= 0)
                r = await_handles(call, &group, handle_deadline(call), &results);
        return r < 0 ? r : call_reply(call, json_pack("{sO}", "results", results));
}

int handle_fork_sandbox(Call *call) {
        auto_json json_t *handle = NULL, *results = NULL;
        auto_spec SandboxSpec changes = {};
        size_t count = (size_t) field_int_or(call->body, "count", 1);
        CapacityWait wait;
        Uuid operation;

        int r = spec_decode(&call->caller, call->body, &changes);
        if (r >= 0)
                r = take_capacity_wait(call, &wait);
        if (r >= 0)
                r = sandbox_fork(&call->caller, &call->sandbox, count, &changes, &wait, &operation);

        usec_t deadline = handle_deadline(call);
        if (r >= 0)
                r = await_handle(call, &operation, deadline, &handle);
        if (r >= 0)
                r = await_handles(call, &operation, deadline, &results);
        return r < 0 ? r
                     : call_reply(call, json_merge(TAKE_PTR(handle), json_pack("{sO}", "results", results)));
}

static json_t *result_for(const json_t *handles, const char *sandbox) {
        Fault missing = {};

        for_each_item(handle, handles)
                if (strcasecmp(field_text(handle, "sandbox_id"), sandbox) == 0)
                        return json_incref(handle);

        fault_set(&missing, FAULT_NOT_FOUND, "there is no such sandbox");
        return json_pack("{ss so}", "sandbox_id", sandbox, "error",
                         fault_to_json(&missing, fault_code(&missing)));
}

int handle_delete_sandboxes(Call *call) {
        auto_json json_t *ids = json_array(), *handles = NULL, *results = json_array();
        Uuid id, group;

        for_each_text(text, field(call->body, "sandbox_ids")) {
                if (id_parse("sbx_", text, "sandbox_ids", &id, &call->caller.fault) < 0)
                        return FAULTED;
                if (!array_has_text(ids, id.text) && json_array_append_new(ids, json_string(id.text)) < 0)
                        return -ENOMEM;
        }

        int r = sandboxes_delete(&call->caller, ids, &group);
        if (r >= 0)
                r = await_handles(call, &group, handle_deadline(call), &handles);
        if (r < 0)
                return r;

        for_each_text(text, field(call->body, "sandbox_ids"))
                json_array_append_new(results, result_for(handles, text));
        return call_reply(call, json_pack("{sO}", "results", results));
}
