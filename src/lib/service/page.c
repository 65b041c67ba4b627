/* page.c: fetches one page of a listing. */
#include "lib/service/page.h"

#include "lib/task/offload.h"

void page_rows_done(PageRows *page) {
        offload_json_decref(page->rows);
        *page = (PageRows) {};
}

int page_fetch(Caller *caller, const PageRequest *request, const Query *query, PageRows *ret) {
        int r = db_first_rows(caller->service->db, &ret->rows, &ret->has_more, query);
        if (r < 0)
                return r;

        while (json_array_size(ret->rows) > (size_t) request->limit) {
                json_array_remove(ret->rows, json_array_size(ret->rows) - 1);
                ret->has_more = true;
        }
        return 0;
}
