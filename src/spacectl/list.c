/* list.c: see list.h. */
#include "list.h"

int list_collection(Api *api, const Options *options, const Collection *collection, const Column *columns) {
        auto_json json_t *items = NULL;
        int r = api_list(api, collection, &items);
        if (r < 0)
                return r;

        if (options->value[OPTION_JSON])
                print_json(items);
        else
                print_table(columns, items);
        return 0;
}
