/* template.c: the commands that list, tag and delete templates, and show their builds. */
#include "spacectl/template/template.h"

#include "lib/base/text.h"
#include "spacectl/cli/list.h"
#include "spacectl/cli/report.h"
#include "spacectl/commands.h"

static const char *scope(const Options *options) {
        return options->value[OPTION_SHARED] ? "/admin/api/v1" : "/v1";
}

static int path_of(const Options *options, const char *name, TemplatePath *ret) {
        if (!text_is_made_of(name, LETTERS DIGITS "._-", 1, 255) || STR_IN_SET(name, ".", ".."))
                return report(-EINVAL,
                              "a template's name has letters, digits, '.', '_' and '-'; '%s' is none", name);
        text_set(ret->text, "%s/templates/%s", scope(options), name);
        return 0;
}

int template_path(const Options *options, TemplatePath *ret) {
        return path_of(options, options->arguments[0], ret);
}

/* A row for each tag, or for a template that has none. */
static json_t *rows_of(const json_t *templates) {
        json_t *rows = json_array();

        for_each_item(template, templates) {
                const char *owner = field_bool(template, "shared") ? "everyone" : "organization";

                if (json_array_size(field(template, "variants")) == 0)
                        json_array_append_new(rows, json_pack("{sO ss}", "reference", field(template, "name"),
                                                              "for", owner));
                for_each_item(variant, field(template, "variants"))
                        json_array_append_new(
                                rows, json_merge(json_pick(variant, "reference", "resources"),
                                                 json_pack("{ss ss sO?}", "for", owner, "digest",
                                                           FORMAT("%.19s",
                                                                  field_text_or(variant, "content_hash", "")),
                                                           "created_at", field(variant, "built_at"))));
        }
        return rows;
}

int command_template_list(Api *api, const Options *options) {
        static const Column columns[] = {
                { "TEMPLATE", "reference" },
                { "FOR", "for" },
                { "DIGEST", "digest" },
                { "VCPU", "resources.vcpu" },
                { "MEMORY", "resources.memory_mib" },
                { "DISK", "resources.disk_mib" },
                { "BUILT", "created_at" },
                {},
        };
        auto_json json_t *templates = NULL;

        int r = api_list(api, &(Collection) { .path = FORMAT("%s/templates", scope(options)) }, &templates);
        auto_json json_t *rows = options->value[OPTION_JSON] ? json_incref(templates) : rows_of(templates);
        if (r >= 0)
                list_print(options, rows, columns);
        return r;
}

int command_template_logs(Api *api, const Options *options) {
        auto_json json_t *page = NULL;
        TemplatePath template;
        Id build;

        int r = template_path(options, &template);
        if (r >= 0 && options->argument_count == 1)
                r = api_get(api, FORMAT("%s/builds?limit=1", template.text), &page);
        if (r < 0)
                return r;

        const char *id =
                page ? field_text(json_array_get(field(page, "data"), 0), "job_id") : options->arguments[1];
        if (!text_is_made_of(id, LETTERS DIGITS "_-", 1, 64))
                return report(-ENOENT, "the template has no such build");
        text_set(build.text, "%s", id);
        return build_follow(api, &template, &build, stdout, options->value[OPTION_JSON], NULL);
}

static bool is_named(const json_t *release, const char *reference) {
        size_t length = strcspn(reference, ":");

        return field_is(release, "id", reference) ||
               (field_is(release, "template_name", FORMAT("%.*s", (int) length, reference)) &&
                array_has_text(field(release, "tags"),
                               reference[length] ? reference + length + 1 : "latest"));
}

int command_template_tag(Api *api, const Options *options) {
        const Collection collection = { .path = FORMAT("%s/template-releases", scope(options)) };
        auto_json json_t *body = json_pack("{ss}", "tag", options->arguments[1]), *releases = NULL,
                         *tagged = NULL;
        Id id = {};

        int r = api_list(api, &collection, &releases);
        for_each_item(release, releases)
                if (is_named(release, options->arguments[0]))
                        r = id_from_field(release, "id", &id);
        if (r >= 0 && !id.text[0])
                return report(-ENOENT, "no build is called '%s'; see 'spacectl template ls'",
                              options->arguments[0]);

        if (r >= 0)
                r = api_change_once(api, "PUT", FORMAT("%s/%s/tag", collection.path, id.text), body, &tagged);
        if (r >= 0 && options->value[OPTION_JSON])
                print_json(tagged);
        return r;
}

int command_template_remove(Api *api, const Options *options) {
        int result = 0;

        for (size_t i = 0; i < options->argument_count; i++) {
                TemplatePath template;

                int r = path_of(options, options->arguments[i], &template);
                if (r >= 0)
                        r = api_change_once(api, "DELETE", template.text, NULL, NULL);
                if (r < 0)
                        result = r;
        }
        return result;
}
