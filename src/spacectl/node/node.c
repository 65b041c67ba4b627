/* node.c: the commands that show the node, its certificate and its disks. */
#include "lib/base/file.h"
#include "lib/base/text.h"
#include "spacectl/cli/input.h"
#include "spacectl/cli/output.h"
#include "spacectl/cli/report.h"
#include "spacectl/commands.h"

#define PEM_MAX (64 * KIB)

static void print_certificate(const json_t *certificate) {
        print_entry("TLS", FORMAT("%s, until %.10s",
                                  field_bool(certificate, "uploaded") ? "uploaded" : "from the node's CA",
                                  field_text_or(certificate, "expires_at", "-")));
        print_entry("", JOIN(field(certificate, "names"), ", "));
        print_entry("", FORMAT("SHA-256 %s", field_text_or(certificate, "fingerprint", "-")));
}

static void print_pool(const json_t *pool) {
        Name free = size_in_words(field_int(pool, "free_bytes")),
             size = size_in_words(field_int(pool, "size_bytes"));

        print_entry("Pool", FORMAT("%s free of %s%s%s", free.text, size.text,
                                   field_bool(pool, "mirror") ? ", mirrored" : "",
                                   field_bool(pool, "encrypted") ? ", encrypted" : ""));
        for_each_item(member, field(pool, "members")) {
                size = size_in_words(field_int(member, "size_bytes"));
                print_entry("", FORMAT("%d: %s, %s, %s", (int) field_int(member, "id"),
                                       field_text_or(member, "disk", "-"), size.text,
                                       field_text_or(member, "state", "-")));
        }
}

int command_node_status(Api *api, const Options *options) {
        auto_json json_t *node = NULL;
        int r = api_get(api, NODE_PATH, &node);
        if (r < 0)
                return r;
        if (options->value[OPTION_JSON]) {
                print_json(node);
                return 0;
        }

        const json_t *job = field(node, "job");
        print_entry("Host name", field_text_or(node, "hostname", "-"));
        print_entry("Release", field_text_or(node, "version", "-"));
        for_each_item(slot, field(node, "slots"))
                print_entry("", FORMAT("%s is %s%s", field_text_or(slot, "version", "-"),
                                       field_is(slot, "state", "trial") ? "on trial"
                                                                        : field_text_or(slot, "state", "-"),
                                       field_bool(slot, "running") ? ", and runs" : ""));
        print_entry("Addresses", JOIN(field(node, "addresses"), ", "));
        print_certificate(field(node, "certificate"));
        for_each_item(disk, field(node, "system_disks"))
                print_entry(disk == json_array_get(field(node, "system_disks"), 0) ? "System" : "",
                            FORMAT("%s, %s", field_text_or(disk, "disk", "-"),
                                   field_text_or(disk, "state", "-")));
        if (field(node, "pool"))
                print_pool(field(node, "pool"));
        if (job)
                print_entry("Job", FORMAT("%s, %s: %s", field_text_or(job, "kind", "-"),
                                          field_text_or(job, "state", "-"),
                                          field_text_or(job, "error", field_text_or(job, "step", "-"))));
        for_each_text(warning, field(node, "warnings"))
                print_entry("Warning", warning);
        return 0;
}

static int upload_certificate(Api *api, const char *const *paths, json_t **ret) {
        static const char *const keys[] = { "certificate", "key" };
        auto_json json_t *body = json_object();

        for (size_t i = 0; i < ELEMENTSOF(keys); i++) {
                auto_buffer Buffer text = {};
                int r = input_text(paths[i], PEM_MAX, &text);
                if (r < 0)
                        return r;
                if (json_object_set_new(body, keys[i], json_stringn(buffer_data(&text), text.size)) < 0)
                        return report_oom();
        }
        return api_change_once(api, "PUT", NODE_PATH "/certificate", body, ret);
}

int command_node_certificate(Api *api, const Options *options) {
        auto_json json_t *answer = NULL;
        int r;

        if (options->argument_count == 2 && !options->value[OPTION_DROP])
                r = upload_certificate(api, options->arguments, &answer);
        else if (options->argument_count > 0)
                return report(-EINVAL, "usage: spacectl node certificate [CHAIN KEY | --drop]");
        else if (options->value[OPTION_DROP])
                r = api_change_once(api, "DELETE", NODE_PATH "/certificate", NULL, &answer);
        else
                r = api_get(api, NODE_PATH, &answer);
        if (r < 0)
                return r;

        (options->value[OPTION_JSON] ? print_json : print_certificate)(
                field(answer, "certificate") ? field(answer, "certificate") : answer);
        return 0;
}

int command_node_recovery_key(Api *api, const Options *options) {
        auto_json json_t *answer = NULL;

        if (options->value[OPTION_SAVED])
                return api_change_once(api, "DELETE", NODE_PATH "/recovery-key", NULL, NULL);

        int r = api_get(api, NODE_PATH "/recovery-key", &answer);
        if (r >= 0 && options->value[OPTION_JSON])
                print_json(answer);
        else if (r >= 0)
                print_line(field_text_or(answer, "recovery_key", ""));
        return r;
}

int command_node_disks(Api *api, const Options *options) {
        static const Column columns[] = {
                { "NAME", "name" },     { "SIZE", "size" },   { "MODEL", "model" },
                { "SERIAL", "serial" }, { "HOLDS", "holds" }, {},
        };
        auto_json json_t *answer = NULL;

        int r = api_get(api, NODE_PATH "/disks", &answer);
        if (r < 0)
                return r;
        if (options->value[OPTION_JSON]) {
                print_json(answer);
                return 0;
        }

        for_each_item(disk, field(answer, "disks")) {
                Name size = size_in_words(field_int(disk, "size_bytes"));
                json_object_update_new(disk, json_pack("{ss ss}", "size", size.text, "holds",
                                                       field_bool(disk, "system")
                                                               ? "the system"
                                                               : field_text_or(disk, "contents", "nothing")));
        }
        print_table(columns, field(answer, "disks"));
        return 0;
}

int command_node_scrub(Api *api, const Options *) {
        return api_change_once(api, "POST", NODE_PATH "/pool:scrub", NULL, NULL);
}
