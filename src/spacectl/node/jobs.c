/* jobs.c: the commands that begin a job on the node, and follow it, through a reboot if need be. */
#include "lib/base/text.h"
#include "spacectl/cli/output.h"
#include "spacectl/cli/report.h"
#include "spacectl/commands.h"

#define POLL_SECONDS 1
#define ABSENCE_MAX HOUR

/* The node as it is when the job has ended, or when it is back from the reboot that the job ends in. */
static int follow(Api *api, const json_t *begun, json_t **ret_node) {
        for (usec_t deadline = after(ABSENCE_MAX); monotonic() < deadline; sleep(POLL_SECONDS)) {
                auto_json json_t *node = api_peek(api, NODE_PATH);
                const json_t *job = field(node, "job");
                if (!node)
                        continue;

                deadline = after(ABSENCE_MAX);
                bool is_same = field_is(job, "id", field_text(begun, "id"));
                if (is_same && field_is(job, "state", "failed"))
                        return report(-EREMOTEIO, "%s", field_text_or(job, "error", "the job failed"));
                if (is_same && !field_is(job, "state", "succeeded"))
                        report_progress(field_text_or(job, "step", "working"),
                                        (int) field_int_or(job, "percent", -1));
                else if (field_is(field(node, "upgrade"), "state", "checking"))
                        report_progress("checking the new release's health", -1);
                else {
                        *ret_node = TAKE_PTR(node);
                        return 0;
                }
        }
        return report(-ETIMEDOUT, "the node has not answered for an hour; look at its console");
}

/* *ret_node stays NULL with --no-wait. */
static int finish(Api *api, const Options *options, int result, const json_t *job, json_t **ret_node) {
        if (result >= 0 && !options->value[OPTION_NO_WAIT])
                result = follow(api, job, ret_node);
        if (result >= 0 && options->value[OPTION_JSON])
                print_json(*ret_node ? *ret_node : job);
        return result;
}

int run_job(Api *api, const Options *options, const char *path, const json_t *body, json_t **ret_node) {
        auto_json json_t *job = NULL;

        int r = api_change_once(api, "POST", path, body, &job);
        return finish(api, options, r, job, ret_node);
}

int command_node_change_pool(Api *api, const Options *options) {
        const char *disk = options->argument_count > 0 ? options->arguments[0] : NULL;
        auto_json json_t *node = NULL;
        auto_json json_t *body = json_pack(
                "{ss* ss* sb sb}", "disk", disk, "replace", options->value[OPTION_REPLACE], "erase",
                options->value[OPTION_ERASE] != NULL, "mirror", !disk || options->value[OPTION_MIRROR]);

        int r = body ? run_job(api, options, NODE_PATH "/pool:change", body, &node) : report_oom();

        /* One of them says so if a reboot has yet to mirror the state. */
        for_each_text(warning, field(node, "warnings"))
                notice("%s", warning);
        return r;
}

int command_node_selftest(Api *api, const Options *options) {
        auto_json json_t *job = NULL, *node = NULL, *ended = NULL;

        int r = api_change_once(api, "POST", NODE_PATH ":selftest", NULL, &job);
        if (r < 0)
                return r;

        /* follow() reports a failure, and the checks are printed in either case. */
        r = follow(api, job, &node);
        if (api_get(api, NODE_PATH "/job", &ended) < 0)
                return -EIO;
        if (!field_is(ended, "id", field_text(job, "id")))
                return report(-EREMOTEIO, "the node has begun another job, and no longer has the results");

        if (options->value[OPTION_JSON])
                print_json(ended);
        else
                for_each_item(check, field(ended, "checks"))
                        print_line(field_bool(check, "passed")
                                           ? FORMAT("ok      %s", field_text(check, "name"))
                                           : FORMAT("FAILED  %s: %s", field_text(check, "name"),
                                                    field_text(check, "problem")));
        return r;
}

int command_node_upgrade(Api *api, const Options *options) {
        const char *source = options->arguments[0];
        bool reboot = !options->value[OPTION_NO_REBOOT];
        auto_json json_t *body = json_pack("{ss sb}", "url", source, "reboot", reboot), *job = NULL,
                         *node = NULL;

        int r = strstr(source, "://")
                        ? api_change_once(api, "POST", NODE_PATH ":upgrade", body, &job)
                        : api_upload(api,
                                     (Request) { .method = "PUT",
                                                 .path = reboot ? NODE_PATH "/bundle"
                                                                : NODE_PATH "/bundle?reboot=false" },
                                     source, &job);
        r = finish(api, options, r, job, &node);
        if (r < 0 || !node)
                return r;

        const json_t *upgrade = field(node, "upgrade");
        if (!upgrade)
                return report(-EREMOTEIO, "the node restarted before the release was installed, and runs %s",
                              field_text(node, "version"));
        if (field_is(upgrade, "state", "rolled_back"))
                return report(-EREMOTEIO, "release %s was rolled back, and the node runs %s: %s",
                              field_text(upgrade, "to"), field_text(node, "version"),
                              field_text(upgrade, "reason"));

        notice(field_is(upgrade, "state", "installed") ? "release %s is installed for the next boot"
                                                       : "the node runs release %s",
               field_text_or(upgrade, "to", "-"));
        return 0;
}

int command_node_restart(Api *api, const Options *options) {
        auto_json json_t *node = NULL;

        int r = run_job(api, options, FORMAT(NODE_PATH ":%s", startswith(options->command->name, "node ")),
                        NULL, &node);
        if (node)
                notice("the node runs release %s", field_text_or(node, "version", "-"));
        return r;
}

/* The API stops before the sandboxes are suspended, so there is no job to follow. */
int command_node_power_off(Api *api, const Options *options) {
        auto_json json_t *job = NULL;

        int r = api_change_once(api, "POST", NODE_PATH ":poweroff", NULL, &job);
        if (r < 0)
                return r;

        if (options->value[OPTION_JSON])
                print_json(job);
        notice("the node is suspending its sandboxes, and then powers off by itself; leave its power on until then");
        return 0;
}

int command_node_factory_reset(Api *api, const Options *options) {
        auto_json json_t *body = json_pack("{ss}", "hostname", options->arguments[0]);

        int r = api_change_once(api, "POST", NODE_PATH ":factory-reset", body, NULL);
        if (r >= 0)
                notice("the node reboots, erases its data, and waits to be set up");
        return r;
}
