/* guest.c: creates the build guest, runs its tools, and gives it drives. */
#include "builder/image/image.h"
#include "builder/machine.h"
#include "lib/rack/rack.h"
#include "lib/service/sandbox/sandboxes.h"

#define VALUES_MAX 16384

/* The build guest differs between releases, so its manifest is that of the node where it will run. */
static int find_guest(Build *build, const json_t *manifests) {
        int r = db_row(
                build->caller.service->db, &build->guest,
                SQL("SELECT node_id, digest, manifest FROM node_templates "
                    "WHERE name = 'builder' AND node_id = coalesce("
                    " (SELECT only_holder(manifest->>'image') FROM jsonb_array_elements($2) AS manifest "
                    "  ORDER BY 1 LIMIT 1), $1, node_id)",
                    rack_own_node(), manifests));

        return r == 0 ? fail(&build->caller.fault, FAULT_UNAVAILABLE,
                             "the build's node is starting or awaits its upgrade; try again")
                      : MIN(r, 0);
}

int build_guest_create(Build *build, int64_t disk_mib, const json_t *manifests) {
        int r = find_guest(build, manifests);

        build->n_scratches = 0;
        return r < 0 ? r : machine_create_guest(build, disk_mib);
}

int build_guest_run(Build *build, const char *failure, json_t *command, json_t *env, json_t **ret) {
        auto_buffer Buffer text = {};

        int r = machine_run(build, json_pack("{so sO*}", "command", command, "env", env), &text);
        if (r > 0)
                return fail(&build->caller.fault, FAULT_INVALID, "%s: %s", failure, build->last_output);
        if (r < 0)
                return r;

        *ret = json_load_untrusted(buffer_data(&text), text.size, VALUES_MAX);
        return *ret ? 0
                    : fail(&build->caller.fault, FAULT_INVALID,
                           "%s: its description is too large or malformed", failure);
}

int build_guest_write_json(Build *build, const char *path, const json_t *value) {
        auto_buffer Buffer text = {};

        int r = value ? buffer_append_json(&text, value) : -ENOMEM;
        return r < 0 ? r : machine_write(build, path, buffer_data(&text), text.size);
}

int scratch_mount(Build *build, const char *path, const json_t *manifest, int64_t size_mib, Scratch *ret) {
        *ret = (Scratch) { uuid_new(), build->n_scratches++,
                           .size_mib = MAX(size_mib, field_int(manifest, "disk_mib")) };
        text_set(ret->image, "%s", field_text_or(manifest, "image", ""));

        auto_json json_t *input =
                json_pack("{ss sI s{ss ss sI sO* sb}}", "volume", ret->id.text, "size_mib",
                          (json_int_t) ret->size_mib, "scratch", "id", ret->id.text, "path", path, "size_mib",
                          (json_int_t) ret->size_mib, "image", field(manifest, "image"), "is_scratch", true);
        return input ? sandbox_perform(&build->caller, &build->sandbox, VERB_GROW, input) : -ENOMEM;
}

int scratch_capture(Build *build, Scratch *scratch, json_t *manifest) {
        int r = machine_capture_as(build, manifest, scratch->size_mib,
                                   json_pack("{ss ss*}", "volume", scratch->id.text, "image",
                                             scratch->image[0] ? scratch->image : NULL));

        text_set(scratch->image, "%s", field_text_or(manifest, "image", ""));
        return r;
}
