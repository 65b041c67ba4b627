/* list.c: lists, creates and removes the items of any collection. */
#include "spacectl/cli/list.h"

#include "lib/base/text.h"
#include "spacectl/cli/report.h"

void list_print(const Options *options, const json_t *items, const Column *columns) {
        if (options->value[OPTION_JSON])
                print_json(items);
        else
                print_table(columns, items);
}

int list_collection(Api *api, const Options *options, const Collection *collection, const Column *columns) {
        auto_json json_t *items = NULL;

        int r = api_list(api, collection, &items);
        if (r >= 0)
                list_print(options, items, columns);
        return r;
}

int create_item(Api *api, const Options *options, const Collection *collection, const json_t *body,
                const char *shown) {
        auto_json json_t *item = NULL;
        Id value;

        int r = body ? api_change_once(api, "POST", collection->path, body, &item) : report_oom();
        if (r >= 0)
                r = id_from_field(item, shown, &value);
        if (r < 0)
                return r;

        if (options->value[OPTION_JSON])
                print_json(item);
        else
                print_line(value.text);
        return 0;
}

int remove_items(Api *api, const Options *options, const Collection *collection) {
        int result = 0;

        for (size_t i = 0; i < options->argument_count; i++) {
                Id id;
                int r = api_resolve(api, collection, options->arguments[i], &id);
                if (r >= 0)
                        r = api_change_once(api, "DELETE", FORMAT("%s/%s", collection->path, id.text), NULL,
                                            NULL);
                if (r < 0)
                        result = r;
        }
        return result;
}
