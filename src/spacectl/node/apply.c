/* apply.c: makes what a file describes, so that it can be kept in version control or in a chart's values.
 * Each part of the file is the body of an admin route, which the server checks. Applying it twice is
 * harmless. */
#include "lib/base/text.h"
#include "spacectl/cli/input.h"
#include "spacectl/cli/report.h"
#include "spacectl/commands.h"
#include "spacectl/template/template.h"

#define ADMIN_PATH "/admin/api/v1"

static const Collection pools = { .path = ADMIN_PATH "/warm-pools" };

static int check_parts(const json_t *object, const char *whose, const char *const *names) {
        auto_json json_t *known = json_array();
        const char *name;
        json_t *value;

        if (!json_is_object(object))
                return report(-EINVAL, "%s must be a JSON object", whose);
        for (const char *const *each = names; each && *each; each++)
                json_array_append_new(known, json_string(*each));
        json_object_foreach((json_t *) object, name, value) {
                if (names && !array_has_text(known, name))
                        return report(-EINVAL, "%s has \"%s\", which is none of: %s", whose, name,
                                      JOIN(known, ", "));
                if (!json_is_object(value) && !streq(name, "secret_arns"))
                        return report(-EINVAL, "in %s, \"%s\" must be a JSON object", whose, name);
        }
        return 0;
}

#define NAMES(...) ((const char *const[]) { __VA_ARGS__, NULL })

static int check_file(const json_t *file) {
        const char *name;
        json_t *value;

        int r = check_parts(file, "the file", NAMES("egress", "organizations", "templates", "warm_pools"));
        json_object_foreach((json_t *) file, name, value)
                if (r >= 0 && !streq(name, "egress"))
                        r = check_parts(value, name, NULL);
        json_object_foreach(field(file, "organizations"), name, value)
                if (r >= 0)
                        r = check_parts(value, FORMAT("the organization %s", name),
                                        NAMES("limits", "egress", "secret_arns"));
        return r;
}

static int put(Api *api, const char *path, const json_t *body) {
        return body ? api_change_once(api, "PUT", path, body, NULL) : 0;
}

static int provide_organization(Api *api, const json_t *present, const char *name, Id *ret) {
        auto_json json_t *body = json_pack("{ss}", "name", name), *created = NULL;

        for_each_item(organization, present)
                if (field_is(organization, "name", name))
                        return id_from_field(organization, "id", ret);

        int r = api_change_once(api, "POST", organizations.path, body, &created);
        return r < 0 ? r : id_from_field(created, "id", ret);
}

static int apply_organization(Api *api, const json_t *present, const char *name, const json_t *wanted) {
        auto_json json_t *changes = json_pack("{sO*}", "secret_arns", field(wanted, "secret_arns"));
        Id id = {};

        notice("organization %s", name);
        int r = provide_organization(api, present, name, &id);
        const char *path = FORMAT("%s/%s", organizations.path, id.text);
        if (r >= 0)
                r = put(api, FORMAT("%s/limits", path), field(wanted, "limits"));
        if (r >= 0)
                r = put(api, FORMAT("%s/egress", path), field(wanted, "egress"));
        return r < 0 || json_object_size(changes) == 0 ? r
                                                       : api_change_once(api, "PATCH", path, changes, NULL);
}

static int apply_organizations(Api *api, json_t *wanted) {
        auto_json json_t *present = NULL;
        const char *name;
        json_t *organization;

        int r = api_list(api, &organizations, &present);
        json_object_foreach(wanted, name, organization)
                if (r >= 0)
                        r = apply_organization(api, present, name, organization);
        return r;
}

static int build_template(Api *api, const char *name, const json_t *request) {
        auto_json json_t *begun = NULL;
        TemplatePath template;
        Id safe, build;

        int r = id_from_name(name, "template", &safe);
        if (r < 0)
                return r;

        notice("template %s", name);
        text_set(template.text, ADMIN_PATH "/templates/%s", safe.text);
        r = api_change_once(api, "POST", FORMAT("%s/builds", template.text), request, &begun);
        if (r >= 0)
                r = id_from_field(begun, "job_id", &build);
        return r < 0 ? r : build_follow(api, &template, &build, stderr, false, NULL);
}

/* With no body, it deletes the pool. */
static int set_pool(Api *api, const char *name, const json_t *body) {
        Id safe;

        notice("warm pool %s%s", name, body ? "" : " is deleted");
        int r = id_from_name(name, "pool", &safe);
        return r < 0 ? r
                     : api_change_once(api, body ? "PUT" : "DELETE", FORMAT("%s/%s", pools.path, safe.text),
                                       body, NULL);
}

static int apply_pools(Api *api, json_t *wanted) {
        auto_json json_t *present = NULL;
        const char *name;
        json_t *pool;

        int r = api_list(api, &pools, &present);
        json_object_foreach(wanted, name, pool)
                if (r >= 0)
                        r = set_pool(api, name, pool);
        for_each_item(old, present) {
                name = field_text_or(old, "name", "");

                /* A template's base snapshot policy is kept as a pool with that ending. */
                if (r >= 0 && !field(wanted, name) && !streq(strrchr(name, '.'), ".base"))
                        r = set_pool(api, name, NULL);
        }
        return r;
}

/* Quotas and the network's ceiling come first, so that a build which fails does not hold them back. */
int command_apply(Api *api, const Options *options) {
        auto_json json_t *file = NULL;
        const char *name;
        json_t *request;

        int r = input_json(options->arguments[0], &file);
        if (r >= 0)
                r = check_file(file);
        if (r >= 0)
                r = put(api, ADMIN_PATH "/egress", field(file, "egress"));
        if (r >= 0)
                r = apply_organizations(api, field(file, "organizations"));
        json_object_foreach(field(file, "templates"), name, request)
                if (r >= 0)
                        r = build_template(api, name, request);
        return r < 0 || !field(file, "warm_pools") ? r : apply_pools(api, field(file, "warm_pools"));
}
