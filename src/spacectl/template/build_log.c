/* build_log.c: follows a build to its end. */
#include "lib/base/text.h"
#include "spacectl/cli/output.h"
#include "spacectl/cli/report.h"
#include "spacectl/client/stream.h"
#include "spacectl/template/template.h"

typedef struct Following {
        FILE *log;
        bool as_json;
        json_t *build; /* Once it has ended. */
} Following;

static void show(const Following *following, const json_t *line) {
        if (following->as_json)
                print_json_line(following->log, line);
        else {
                print_escaped(following->log, FORMAT("[%s] ", field_text_or(line, "step", "")));
                print_escaped(following->log, field_text_or(line, "message", ""));
                fputc('\n', following->log);
        }
        fflush(following->log);
}

static bool take_event(const Event *event, void *userdata) {
        Following *following = userdata;

        if (event->id >= 0)
                show(following, event->data);
        else if (field(event->data, "job_id"))
                following->build = json_incref(event->data);
        return following->build;
}

int build_follow(Api *api, const TemplatePath *template, const Id *build, FILE *log, bool as_json,
                 json_t **ret) {
        Following following = { .log = log, .as_json = as_json };

        int r = stream_follow(api, FORMAT("%s/builds/%s/log", template->text, build->text), take_event,
                              &following);
        auto_json json_t *ended = following.build;
        if (r >= 0 && !field_is(ended, "state", "succeeded"))
                return report(-EREMOTEIO, "the build failed at step %s: %s",
                              field_text_or(ended, "failed_step", "unknown"),
                              field_text_or(ended, "error", "no reason was given"));
        if (r >= 0 && ret)
                *ret = TAKE_PTR(ended);
        return r;
}
