/* port.c: the commands that expose a sandbox's ports. */
#include "lib/base/text.h"
#include "spacectl/cli/list.h"
#include "spacectl/cli/report.h"
#include "spacectl/commands.h"

static int change(Api *api, const Options *options, const char *verb, const json_t *body, json_t **ret) {
        const char *port = options->arguments[1];
        auto_json json_t *answer = NULL;
        Id id;

        if (!text_is_made_of(port, DIGITS, 1, 5))
                return report(-EINVAL, "'%s' is not a port's number", port);

        int r = api_resolve(api, &sandboxes, options->arguments[0], &id);
        if (r >= 0)
                r = api_change(api, "POST", FORMAT("%s/%s/ports/%s/%s", sandboxes.path, id.text, port, verb),
                               body, &answer);
        if (r >= 0 && options->value[OPTION_JSON])
                print_json(field(answer, "exposure"));
        else if (r >= 0 && ret)
                *ret = json_incref(field(answer, "exposure"));
        return r;
}

static int get_ports(Api *api, const Options *options, json_t **ret) {
        Id id;

        int r = api_resolve(api, &sandboxes, options->arguments[0], &id);
        return r < 0 ? r : api_get(api, FORMAT("%s/%s/ports", sandboxes.path, id.text), ret);
}

static const char *best_url(const json_t *exposure) {
        return field_text_or(exposure, "host_url", field_text_or(exposure, "path_url", ""));
}

int command_port_open(Api *api, const Options *options) {
        auto_json json_t *exposure = NULL;
        auto_json json_t *body =
                json_pack("{ss sb}", "visibility", options->value[OPTION_PUBLIC] ? "public" : "private",
                          "keep_host", options->value[OPTION_KEEP_HOST] != NULL);

        int r = body ? change(api, options, "open", body, &exposure) : report_oom();
        if (exposure)
                print_line(best_url(exposure));
        if (field_text(exposure, "token"))
                print_line(FORMAT("X-Space-Port-Token: %s", field_text(exposure, "token")));
        return r;
}

int command_port_link(Api *api, const Options *options) {
        auto_json json_t *answer = NULL;
        int64_t port = 0;

        int r = get_ports(api, options, &answer);
        if (r < 0)
                return r;

        (void) parse_decimal(options->arguments[1], UINT16_MAX, &port);
        for_each_item(exposure, field(answer, "exposures")) {
                if (field_int(exposure, "port") != port || !field_is(exposure, "desired_state", "open"))
                        continue;

                const char *link = field_is(exposure, "visibility", "public") ? best_url(exposure)
                                                                              : field_text(exposure, "link");
                if (!link)
                        return report(
                                -EOPNOTSUPP,
                                "a link needs the node's setting sandbox_domain; without it, use 'spacectl port-forward'");
                print_line(link);
                return 0;
        }
        return report(-ENOENT, "port %s is not open; 'spacectl port open' opens it", options->arguments[1]);
}

int command_port_close(Api *api, const Options *options) {
        return change(api, options, "close", NULL, NULL);
}

int command_port_list(Api *api, const Options *options) {
        static const Column columns[] = {
                { "PORT", "port" },
                { "STATE", "desired_state" },
                { "VISIBILITY", "visibility" },
                { "URL", "url" },
                {},
        };
        auto_json json_t *answer = NULL;

        int r = get_ports(api, options, &answer);
        if (r < 0)
                return r;

        if (!options->value[OPTION_JSON])
                for_each_item(exposure, field(answer, "exposures"))
                        json_object_set_new(exposure, "url", json_string(best_url(exposure)));
        list_print(options, field(answer, "exposures"), columns);
        return 0;
}
