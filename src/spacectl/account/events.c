/* events.c: an organization's events, and its webhooks. */
#include "lib/base/text.h"
#include "spacectl/cli/interrupt.h"
#include "spacectl/cli/list.h"
#include "spacectl/cli/report.h"
#include "spacectl/client/stream.h"
#include "spacectl/commands.h"

static const Collection webhooks = { "/v1/webhooks", "wh_", "webhook", "webhook ls", .name_key = "url" };

static bool show_event(const Event *event, void *userdata) {
        const Options *options = userdata;
        const json_t *data = field(event->data, "data");

        if (!data)
                return false;
        if (options->value[OPTION_JSON])
                print_json_line(stdout, event->data);
        else
                print_line(FORMAT(
                        "%lld  %.19sZ  %-18s  %s  %s", (long long) field_int(event->data, "sequence"),
                        field_text_or(event->data, "created_at", ""), field_text_or(event->data, "type", ""),
                        field_text_or(data, "sandbox_id", field_text_or(data, "template", "")),
                        field_text_or(data, "message", "")));
        return fflush(stdout) != 0;
}

int command_events(Api *api, const Options *options) {
        const char *given = options->value[OPTION_AFTER];
        const char *path = given ? FORMAT("/v1/events?after=%s", given) : "/v1/events";
        auto_json json_t *events = NULL;

        if (options->value[OPTION_FOLLOW]) {
                int r = interrupt_catch();
                if (r >= 0)
                        r = stream_follow(api, path, show_event, (void *) options);
                return r == -EINTR ? interrupt_status() : r;
        }

        int r = api_list(api, &(Collection) { .path = path }, &events);
        for_each_item(event, events)
                (void) show_event(&(Event) { .data = event }, (void *) options);
        return r;
}

int command_webhook_create(Api *api, const Options *options) {
        auto_json json_t *body = json_pack("{ss sO*}", "url", options->arguments[0], "event_types",
                                           options->lists[OPTION_TYPE]);

        return create_item(api, options, &webhooks, body, "secret");
}

int command_webhook_list(Api *api, const Options *options) {
        static const Column columns[] = {
                { "ID", "id" },
                { "URL", "url" },
                { "TYPES", "event_types" },
                { "DELIVERED", "last_delivered_at" },
                { "FAILURES", "failures" },
                { "PROBLEM", "last_error" },
                {},
        };

        return list_collection(api, options, &webhooks, columns);
}

int command_webhook_remove(Api *api, const Options *options) {
        return remove_items(api, options, &webhooks);
}
