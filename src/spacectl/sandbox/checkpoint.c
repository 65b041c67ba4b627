/* checkpoint.c: the commands for a sandbox's checkpoints. */
#include "lib/base/text.h"
#include "spacectl/cli/list.h"
#include "spacectl/commands.h"

static const char *type_of(const Options *options) {
        return options->value[OPTION_DISK_ONLY] ? "disk" : "full";
}

int command_checkpoint_create(Api *api, const Options *options) {
        auto_json json_t *body = json_pack("{ss* ss}", "label", options->value[OPTION_NAME], "snapshot_type",
                                           type_of(options)),
                         *operation = NULL;

        int r = act_on_sandbox(api, options, "checkpoint", body, &operation);
        if (r >= 0 && !options->value[OPTION_JSON])
                print_line(field_text_or(field(operation, "result"), "snapshot_id", ""));
        return r;
}

int command_checkpoint_every(Api *api, const Options *options) {
        auto_json json_t *body =
                json_pack("{ss so* ss}", "interval", options->arguments[1], "keep",
                          options_number(options, OPTION_KEEP_LAST), "snapshot_type", type_of(options));

        return act_on_sandbox(
                api, options,
                streq(options->arguments[1], "never") ? "disable_snapshots" : "enable_snapshots", body, NULL);
}

int command_checkpoint_list(Api *api, const Options *options) {
        static const Column columns[] = {
                { "ID", "id" },
                { "NAME", "label" },
                { "TYPE", "snapshot_type" },
                { "STATE", "state" },
                { "KIND", "retention_tier" },
                { "CREATED", "created_at" },
                {},
        };
        Id id;

        int r = api_resolve(api, &sandboxes, options->arguments[0], &id);
        return r < 0 ? r
                     : list_collection(
                               api, options,
                               &(Collection) { .path = FORMAT("%s/%s/snapshots", sandboxes.path, id.text) },
                               columns);
}

int command_checkpoint_remove(Api *api, const Options *options) {
        Id id, checkpoint;

        int r = id_from_name(options->arguments[1], "checkpoint", &checkpoint);
        if (r >= 0)
                r = api_resolve(api, &sandboxes, options->arguments[0], &id);
        return r < 0 ? r
                     : api_change_once(api, "DELETE",
                                       FORMAT("%s/%s/snapshots/%s", sandboxes.path, id.text, checkpoint.text),
                                       NULL, NULL);
}

int command_rollback(Api *api, const Options *options) {
        auto_json json_t *body =
                json_pack("{ss sb}", "snapshot_name", options->arguments[1], "auto_restart", true);

        return act_on_sandbox(api, options, "rollback", body, NULL);
}
