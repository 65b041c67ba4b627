/* client.c: takes one sample through the API, from inside the node.
 *
 * bench-client create SPEC | list - | fork SANDBOX COUNT | command SANDBOX | suspend SANDBOX | wake SANDBOX
 */
#include "gate.h"
#include "lib/base/text.h"
#include "spacectl/tools/trial.h"

static int create(Api *api, const char *text, json_t *sample, Id *ret_id) {
        auto_json json_t *spec = json_loads(text, 0, NULL);

        int r = trial_start(api, spec, sample, ret_id);
        return r < 0 ? r : trial_command(api, ret_id, sample);
}

int main(int argc, char **argv) {
        auto_cleanup(api_done) Api api = {};
        auto_json json_t *sample = json_object();
        Id given, made = {};

        if (argc < 3 || api_init(&api, true) < 0 || trials_begin(&api, NULL) < 0)
                return EXIT_FAILURE;
        text_set(given.text, "%s", argv[2]);

        usec_t began = await_start();
        int r = streq(argv[1], "create")    ? create(&api, argv[2], sample, &made)
                : streq(argv[1], "list")    ? api_get(&api, TRIAL_SANDBOXES "?limit=10", NULL)
                : streq(argv[1], "command") ? trial_command(&api, &given, sample)
                : argc > 3                  ? trial_fork(&api, &given, strtol(argv[3], NULL, 10), sample)
                                            : trial_action(&api, &given, argv[1], sample);
        if (r >= 0)
                report_sample(sample, began);
        if (r >= 0 && made.text[0])
                r = trial_discard(&api, made.text);
        return r < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
