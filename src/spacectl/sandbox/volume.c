/* volume.c: the commands for volumes. */
#include "spacectl/sandbox/volume.h"

#include "lib/base/text.h"
#include "lib/base/uuid.h"
#include "spacectl/cli/list.h"
#include "spacectl/cli/report.h"
#include "spacectl/commands.h"

#define VOLUMES "/v1/volumes"

int mounts_from_options(const Options *options, json_t **ret) {
        auto_json json_t *mounts = options->lists[OPTION_VOLUME] ? json_array() : NULL;

        for_each_text(text, options->lists[OPTION_VOLUME]) {
                auto_free char *copy = strdup(text);
                char *rest = copy;
                const char *name = strsep(&rest, ":"), *path = strsep(&rest, ":");

                if (!path || (rest && !STR_IN_SET(rest, "ro", "rw")))
                        return report(-EINVAL, "--volume takes NAME:PATH or NAME:PATH:ro, not '%s'", text);
                if (json_array_append_new(mounts,
                                          json_pack("{ss ss ss}",
                                                    uuid_parse(name, &(Uuid) {}) >= 0 ? "volume_id" : "name",
                                                    name, "mount", path, "permissions",
                                                    streq(rest, "ro") ? "read_only" : "read_write")) < 0)
                        return report_oom();
        }
        *ret = TAKE_PTR(mounts);
        return 0;
}

static int list_all(Api *api, json_t *volumes) {
        for (Id last = {};;) {
                auto_json json_t *page = NULL;

                int r = api_get(api, FORMAT(VOLUMES "%s%s", last.text[0] ? "?after=" : "", last.text), &page);
                json_array_extend(volumes, field(page, "volumes"));
                if (r >= 0 && field(page, "next_after"))
                        r = id_from_field(page, "next_after", &last);
                if (r < 0 || !field(page, "next_after"))
                        return r;
        }
}

static int resolve(Api *api, const char *name, Uuid *ret) {
        auto_json json_t *volumes = json_array();

        if (uuid_parse(name, ret) >= 0)
                return 0;

        int r = list_all(api, volumes);
        for_each_item(volume, volumes)
                if (field_is(volume, "name", name) && uuid_parse(field_text(volume, "volume_id"), ret) >= 0)
                        return 0;
        return r < 0 ? r : report(-ENOENT, "there is no volume '%s'; see 'spacectl volume ls'", name);
}

/* These routes answer with the operation itself. */
static int change(Api *api, const char *method, const char *path, const json_t *body, json_t **ret) {
        auto_json json_t *operation = NULL;

        int r = api_change(api, method, path, body, &operation);
        auto_json json_t *handle =
                json_pack("{sO* sO*}", "operation_id", field(operation, "id"), "operation", operation);
        return r < 0 ? r : api_await(api, handle, ret);
}

static int change_named(Api *api, const char *method, const char *name, const json_t *body) {
        Uuid id;

        int r = resolve(api, name, &id);
        return r < 0 ? r : change(api, method, FORMAT(VOLUMES "/%s", id.text), body, NULL);
}

int command_volume_create(Api *api, const Options *options) {
        auto_json json_t *body = json_pack("{ss}", "name", options->arguments[0]), *operation = NULL;

        int r = add_size(body, "size_mib", options->arguments[1]);
        if (r >= 0)
                r = change(api, "POST", VOLUMES, body, &operation);
        if (r >= 0 && options->value[OPTION_JSON])
                print_json(operation);
        else if (r >= 0)
                print_line(field_text_or(operation, "target_id", ""));
        return r;
}

int command_volume_grow(Api *api, const Options *options) {
        auto_json json_t *body = json_object();

        int r = add_size(body, "size_mib", options->arguments[1]);
        return r < 0 ? r : change_named(api, "PATCH", options->arguments[0], body);
}

int command_volume_rotate(Api *api, const Options *options) {
        auto_json json_t *volume = NULL;
        Uuid id;

        int r = resolve(api, options->arguments[0], &id);
        if (r >= 0)
                r = api_change(api, "POST", FORMAT(VOLUMES "/%s:rotate_token", id.text), NULL, &volume);
        if (r >= 0 && options->value[OPTION_JSON])
                print_json(volume);
        return r;
}

int command_volume_remove(Api *api, const Options *options) {
        int result = 0;

        for (size_t i = 0; i < options->argument_count; i++) {
                int r = change_named(api, "DELETE", options->arguments[i], NULL);
                if (r < 0)
                        result = r;
        }
        return result;
}

int command_volume_list(Api *api, const Options *options) {
        static const Column columns[] = {
                { "ID", "volume_id" },       { "NAME", "name" },
                { "SIZE", "size_mib" },      { "STATE", "state" },
                { "SANDBOX", "sandbox_id" }, { "MOUNT", "mount" },
                { "CREATED", "created_at" }, {},
        };
        auto_json json_t *volumes = json_array();

        int r = list_all(api, volumes);
        if (r >= 0)
                list_print(options, volumes, columns);
        return r;
}
