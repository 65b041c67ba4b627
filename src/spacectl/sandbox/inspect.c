/* inspect.c: the commands that look at one sandbox, its processes and its files, or make a small change. */
#include <inttypes.h>

#include "lib/base/text.h"
#include "spacectl/cli/list.h"
#include "spacectl/cli/report.h"
#include "spacectl/commands.h"

typedef struct Path {
        char text[400];
} Path;

/* Below the sandbox that the first argument names. */
static int path_of(Api *api, const Options *options, const char *rest, Path *ret) {
        Id id = {};

        int r = api_resolve(api, &sandboxes, options->arguments[0], &id);
        text_set(ret->text, "%s/%s%s", sandboxes.path, id.text, rest);
        return r;
}

static int get(Api *api, const Options *options, const char *rest, json_t **ret) {
        Path path;

        int r = path_of(api, options, rest, &path);
        return r < 0 ? r : api_get(api, path.text, ret);
}

static int list(Api *api, const Options *options, const char *rest, const Column *columns) {
        Path path;

        int r = path_of(api, options, rest, &path);
        return r < 0 ? r : list_collection(api, options, &(Collection) { .path = path.text }, columns);
}

int command_show(Api *api, const Options *options) {
        auto_json json_t *record = NULL;

        int r = get(api, options, "", &record);
        if (r >= 0)
                (options->value[OPTION_JSON] ? print_json : print_fields)(record);
        return r;
}

static void print_stats(const json_t *stats) {
#define COUNT(name) field_int(stats, name)
#define MEBIBYTES(name) ((double) COUNT(name) / (1 << 20))
        printf("CPU time     %.1f s\n", (double) COUNT("cpu_usage_usec") / SEC);
        printf("Memory       %.1f of %.0f MiB\n", MEBIBYTES("memory_current"), MEBIBYTES("memory_max"));
        printf("Tasks        %" PRId64 " of %" PRId64 "\n", COUNT("pids_current"), COUNT("pids_max"));
        printf("Network      %.1f MiB received, %.1f MiB sent\n", MEBIBYTES("network_rx_bytes"),
               MEBIBYTES("network_tx_bytes"));
        printf("Connections  %" PRId64 " open, %" PRId64 " in all, %" PRId64 " denied\n",
               COUNT("tcp_active_connections"), COUNT("tcp_total_connections"),
               COUNT("tcp_denied_connections"));
#undef MEBIBYTES
#undef COUNT
}

int command_stats(Api *api, const Options *options) {
        auto_json json_t *stats = NULL;

        int r = get(api, options, "/stats", &stats);
        if (r >= 0)
                (options->value[OPTION_JSON] ? print_json : print_stats)(stats);
        return r;
}

int command_history(Api *api, const Options *options) {
        static const Column columns[] = {
                { "TIME", "created_at" },
                { "STATE", "to_state" },
                { "REASON", "reason" },
                { "MESSAGE", "message" },
                {},
        };

        return list(api, options, "/transitions", columns);
}

int command_process_list(Api *api, const Options *options) {
        static const Column columns[] = {
                { "ID", "process_id" }, { "PID", "pid" }, { "USER", "user" }, { "COMMAND", "command" }, {},
        };

        return list(api, options, "/processes", columns);
}

int command_process_kill(Api *api, const Options *options) {
        auto_json json_t *body = json_pack("{so}", "signal", options_number(options, OPTION_SIGNAL));
        Id process;
        Path path;

        int r = id_from_name(options->arguments[1], "process", &process);
        if (r >= 0)
                r = path_of(api, options, FORMAT("/processes/%s:%s", process.text, body ? "signal" : "kill"),
                            &path);
        return r < 0 ? r : api_change_once(api, "POST", path.text, body, NULL);
}

int command_file_list(Api *api, const Options *options) {
        static const Column columns[] = {
                { "TYPE", "file_type" },
                { "SIZE", "size_bytes" },
                { "MODIFIED", "modified_at" },
                { "NAME", "name" },
                {},
        };
        auto_json json_t *answer = NULL,
                         *body = json_pack("{ss ss*}", "path",
                                           options->argument_count > 1 ? options->arguments[1] : ".", "user",
                                           options->value[OPTION_USER]);
        Path path;

        if (options->argument_count > 2)
                return report(-EINVAL, "files takes one directory");

        int r = path_of(api, options, "/files:list", &path);
        if (r >= 0)
                r = api_change(api, "POST", path.text, body, &answer);
        if (r >= 0)
                list_print(options, field(answer, "entries"), columns);
        return r;
}

int command_resize(Api *api, const Options *options) {
        auto_json json_t *body = json_pack("{so}", "resources", options_resources(options)), *handle = NULL,
                         *operation = NULL;
        Path path;

        if (json_object_size(field(body, "resources")) == 0)
                return report(-EINVAL, "give --vcpu or --memory; 'spacectl grow' is for the disk");

        int r = path_of(api, options, "", &path);
        if (r >= 0)
                r = api_change(api, "PATCH", path.text, body, &handle);
        if (r >= 0)
                r = api_await(api, handle, &operation);
        if (r >= 0 && options->value[OPTION_JSON])
                print_json(operation);
        return r;
}

int command_timeout(Api *api, const Options *options) {
        auto_json json_t *body = json_pack("{ss}", "timeout", options->arguments[1]), *answer = NULL;
        Path path;

        int r = path_of(api, options, ":set_timeout", &path);
        if (r >= 0)
                r = api_change(api, "POST", path.text, body, &answer);
        if (r >= 0 && options->value[OPTION_JSON])
                print_json(answer);
        return r;
}
