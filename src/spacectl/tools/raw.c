/* raw.c: any route of the API, for what has no command of its own. */
#include <ctype.h>

#include "lib/base/file.h"
#include "lib/base/text.h"
#include "lib/base/uuid.h"
#include "spacectl/cli/input.h"
#include "spacectl/cli/report.h"
#include "spacectl/commands.h"

static bool is_path(const char *text) {
        for (const char *p = text; *p; p++)
                if (!isgraph((unsigned char) *p))
                        return false;
        return text[0] == '/';
}

int command_api(Api *api, const Options *options) {
        const char *method = options->arguments[0], *path = options->arguments[1],
                   *given = options->argument_count > 2 ? options->arguments[2] : NULL;
        auto_cleanup(transfer_done) Transfer transfer = {};
        auto_json json_t *body = NULL;
        json_error_t error;

        if (!STR_IN_SET(method, "GET", "POST", "PUT", "PATCH", "DELETE") || !is_path(path) ||
            options->argument_count > 3)
                return report(
                        -EINVAL,
                        "give GET, POST, PUT, PATCH or DELETE, then a path such as /v1/status, then perhaps a body");
        if (given && given[0] == '{') {
                body = json_loads(given, JSON_REJECT_DUPLICATES, &error);
                if (!body)
                        return report(-EINVAL, "the body is not JSON: %s", error.text);
        }

        int r = given && !body ? input_json(given, &body) : 0;
        if (r >= 0)
                r = transfer_start(&transfer,
                                   &(Request) { &api->management, method, path, api->token,
                                                options->value[OPTION_FOLLOW] ? "text/event-stream" : "*/*",
                                                FORMAT("Idempotency-Key: spacectl-%s", uuid_new().text),
                                                "wait=600", body, .silence_max = JOB_SILENCE_MAX });
        while (r >= 0 && !transfer.ended) {
                transfer_pull(&transfer, -EBADF);
                if (transfer.status / 100 != 2)
                        continue;

                r = write_all(STDOUT_FILENO, buffer_data(&transfer.received), transfer.received.size);
                if (r < 0)
                        return report(r, "cannot write the output: %s", strerror(-r));
                buffer_consume(&transfer.received, transfer.received.size);
        }
        if (r < 0 || (transfer.status / 100 == 2 && transfer.result == CURLE_OK))
                return r;

        auto_json json_t *refusal = transfer_finish(&transfer);
        json_t *reason = field(refusal, "error") ?: refusal;

        /* They lead to advice about options, which this command does not take. */
        json_object_del(reason, "details");
        transfer_report(&transfer, &api->management, reason);
        return -EREMOTEIO;
}
