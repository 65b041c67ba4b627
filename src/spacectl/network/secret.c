/* secret.c: the commands for credentials. A secret comes from standard input, since anyone can read a command
 * line. */
#include "lib/base/text.h"
#include "lib/base/uuid.h"
#include "spacectl/cli/input.h"
#include "spacectl/cli/list.h"
#include "spacectl/cli/report.h"
#include "spacectl/commands.h"

static const Collection credentials = { .path = "/v1/credential-references" };

static int add_rate_limit(json_t *body, const char *rate) {
        size_t length = strcspn(rate, "/");
        int64_t requests = 0;

        if (!streq(rate, "none") &&
            (!rate[length] || parse_decimal(FORMAT("%.*s", (int) length, rate), INT64_MAX, &requests) < 0))
                return report(-EINVAL, "a rate is like 5/1m or 1000/24h, or none; not '%s'", rate);

        json_t *limit = rate[length] ? json_pack("{sI ss}", "requests", (json_int_t) requests, "per",
                                                 rate + length + 1)
                                     : json_object();
        return json_object_set_new(body, "rate_limit", limit) < 0 ? report_oom() : 0;
}

static int add_arn(json_t *body, const char *arn) {
        json_t *more = json_pack("{ss ss}", "provider", "aws_secrets_manager", "secret_arn", arn);

        return json_object_update_new(body, more) < 0 ? report_oom() : 0;
}

static int resolve(Api *api, const char *name, Uuid *ret) {
        auto_json json_t *all = NULL;

        if (uuid_parse(name, ret) >= 0)
                return 0;

        int r = api_list(api, &credentials, &all);
        for_each_item(credential, all)
                if (field_is(credential, "name", name) &&
                    uuid_parse(field_text(credential, "credential_reference_id"), ret) >= 0)
                        return 0;
        return r < 0 ? r : report(-ENOENT, "there is no secret '%s'; see 'spacectl secret ls'", name);
}

static int change(Api *api, const Options *options, const char *method, const json_t *body) {
        auto_json json_t *credential = NULL;
        Uuid id;

        int r = resolve(api, options->arguments[0], &id);
        if (r >= 0)
                r = api_change_once(api, method, FORMAT("%s/%s", credentials.path, id.text), body,
                                    &credential);
        if (r >= 0 && body && options->value[OPTION_JSON])
                print_json(credential);
        return r;
}

int command_secret_create(Api *api, const Options *options) {
        Uuid request = uuid_new();
        auto_json json_t *body = json_pack("{ss ss sO*}", "name", options->arguments[0], "request_id",
                                           request.text, "hosts", options->lists[OPTION_HOST]),
                         *credential = NULL;

        int r = options->value[OPTION_RATE] ? add_rate_limit(body, options->value[OPTION_RATE]) : 0;
        if (r >= 0)
                r = options->value[OPTION_ARN] ? add_arn(body, options->value[OPTION_ARN])
                                               : input_secret(body, "secret");
        if (r >= 0)
                r = api_change(api, "POST", credentials.path, body, &credential);
        if (r >= 0 && options->value[OPTION_JSON])
                print_json(credential);
        else if (r >= 0)
                print_line(field_text_or(credential, "credential_reference_id", ""));
        if (field(credential, "problem"))
                notice("the credential is stored, but %s", field_text(credential, "problem"));
        return r;
}

int command_secret_rotate(Api *api, const Options *options) {
        auto_json json_t *body = json_object();

        int r = input_secret(body, "secret");
        return r < 0 ? r : change(api, options, "PATCH", body);
}

int command_secret_limit(Api *api, const Options *options) {
        auto_json json_t *body = json_object();

        int r = add_rate_limit(body, options->arguments[1]);
        return r < 0 ? r : change(api, options, "PATCH", body);
}

int command_secret_hosts(Api *api, const Options *options) {
        auto_json json_t *hosts = json_array(), *body = json_pack("{sO}", "hosts", hosts);
        auto_free char *text = strdup(options->arguments[1]);
        char *rest = streq(text, "none") ? NULL : text;

        if (!body || !text)
                return report_oom();
        for (const char *host; (host = strsep(&rest, ","));)
                if (json_array_append_new(hosts, json_string(host)) < 0)
                        return report(-EINVAL, "the hosts must be UTF-8");
        return change(api, options, "PATCH", body);
}

int command_secret_remove(Api *api, const Options *options) {
        return change(api, options, "DELETE", NULL);
}

int command_secret_list(Api *api, const Options *options) {
        static const Column columns[] = {
                { "ID", "credential_reference_id" },
                { "NAME", "name" },
                { "REQUESTS", "rate_limit.requests" },
                { "PER", "rate_limit.per" },
                { "UPDATED", "updated_at" },
                { "HOSTS", "hosts" },
                { "PROBLEM", "problem" },
                {},
        };

        return list_collection(api, options, &credentials, columns);
}
