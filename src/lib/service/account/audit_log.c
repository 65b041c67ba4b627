/* audit_log.c: lists the audit trail. */
#include "lib/service/account/audit_log.h"

int audit_log_list(Caller *caller, const PageRequest *request, PageRows *ret) {
        return page_fetch(caller, request,
                          SQL("SELECT * FROM audit_log "
                              "WHERE sequence < coalesce($1::bigint, 9223372036854775807) "
                              "ORDER BY sequence DESC LIMIT $2",
                              request->after, request->limit + 1),
                          ret);
}
