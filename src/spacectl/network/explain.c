/* explain.c: the commands that show the network policy in force, check a URL against it, and suggest another.
 */
#include <ctype.h>

#include "lib/base/text.h"
#include "spacectl/cli/output.h"
#include "spacectl/cli/report.h"
#include "spacectl/commands.h"

#define EXIT_DENIED 1

/* Without a body, the request is a GET. */
static int ask(Api *api, const Options *options, const char *question, const json_t *body, json_t **ret) {
        Id id;

        int r = api_resolve(api, &sandboxes, options->arguments[0], &id);
        if (r < 0)
                return r;

        const char *path = FORMAT("%s/%s/network-policy:%s", sandboxes.path, id.text, question);
        return body ? api_change_once(api, "POST", path, body, ret) : api_get(api, path, ret);
}

int command_net_show(Api *api, const Options *options) {
        auto_json json_t *policy = NULL;

        int r = ask(api, options, "in_force", NULL, &policy);
        if (r >= 0)
                print_json(policy);
        return r;
}

int command_net_check(Api *api, const Options *options) {
        auto_json json_t *ruling = NULL;

        if (options->argument_count > 3)
                return report(-EINVAL, "usage: spacectl net check [OPTION...] SANDBOX [METHOD] URL");

        char *method = options->argument_count == 3 ? FORMAT("%s", options->arguments[1]) : NULL;
        for (char *c = method; c && *c; c++)
                *c = (char) toupper((unsigned char) *c);

        auto_json json_t *body = json_pack(
                "{ss ss* ss* sb}", "url", options->arguments[options->argument_count - 1], "method", method,
                "ip", options->value[OPTION_IP], "has_body", options->value[OPTION_BODY] != NULL);
        int r = body ? ask(api, options, "check", body, &ruling)
                     : report(-EINVAL, "the arguments are not UTF-8");
        if (r < 0)
                return r;

        if (options->value[OPTION_JSON])
                print_json(ruling);
        else {
                print_entry("Decision", field_text_or(ruling, "decision", "-"));
                print_entry("Rule", field_text_or(ruling, "rule", "-"));
                print_entry("Stage", field_text_or(ruling, "stage", "-"));
                if (field_bool(ruling, "intercepted"))
                        print_entry("TLS", "intercepted");
                if (field_bool(ruling, "depends_on_address"))
                        notice("rules for addresses were not applied; give the domain's address with --ip");
        }
        return field_is(ruling, "decision", "allowed") ? 0 : EXIT_DENIED;
}

static void print_notes(const json_t *suggestion) {
        if (field_int(suggestion, "records") == 0)
                notice("the network log is empty, so the policy has no rule of its own");

        for_each_item(note, field(suggestion, "notes"))
                notice("%s %s: %s",
                       field_is(note, "kind", "left_out") ? "leaves out"
                       : field_is(note, "kind", "opens")  ? "opens"
                                                          : "widens to",
                       field_text_or(note, "subject", "-"), field_text_or(note, "reason", "-"));
        if (field_bool(suggestion, "has_more_notes"))
                notice("there is more of the same than can be listed");

        for_each_item(profile, field(suggestion, "profiles"))
                notice("--profile %s would cover %s", field_text_or(profile, "name", "-"),
                       JOIN(field(profile, "hosts"), ", "));
}

int command_net_suggest(Api *api, const Options *options) {
        auto_json json_t *body = json_pack("{sO*}", "profiles", options->lists[OPTION_PROFILE]),
                         *suggestion = NULL;

        int r = body ? ask(api, options, "suggest", body, &suggestion) : report_oom();
        if (r < 0)
                return r;
        if (options->value[OPTION_JSON]) {
                print_json(suggestion);
                return 0;
        }

        /* The notes go to standard error, so that the output is ready for net set. They follow it on a
         * terminal. */
        print_json(field(suggestion, "policy"));
        (void) fflush(stdout);
        print_notes(suggestion);
        return 0;
}
