/* list.c: see list.h. */
#include "list.h"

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
