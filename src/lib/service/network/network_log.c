/* network_log.c: lists the network log. Each owner and each direction has a statement of its own, which fits
 * an index. */
#include "lib/service/network/network_log.h"

#define OF_ORGANIZATION "SELECT * FROM network_log WHERE organization_id = $1"
#define OF_SANDBOX "SELECT * FROM network_log WHERE sandbox_id = $1"

int network_log_list(Caller *caller, const Uuid *sandbox, bool newest_first, const PageRequest *request,
                     PageRows *ret) {
        const char *organization = organization_of(caller), *position = request->after;
        int64_t count = request->limit + 1;

        if (!sandbox)
                return page_fetch(
                        caller, request,
                        newest_first ? SQL(OF_ORGANIZATION SEQUENCE_DESCENDS, organization, position, count)
                                     : SQL(OF_ORGANIZATION SEQUENCE_ASCENDS, organization, position, count),
                        ret);

        int r = db_exec(caller->service->db,
                        SQL("SELECT FROM sandboxes WHERE id = $1 AND organization_id = $2", sandbox->text,
                            organization));
        if (r <= 0)
                return r < 0 ? r : fail(&caller->fault, FAULT_NOT_FOUND, "there is no such sandbox");

        return page_fetch(caller, request,
                          newest_first ? SQL(OF_SANDBOX SEQUENCE_DESCENDS, sandbox->text, position, count)
                                       : SQL(OF_SANDBOX SEQUENCE_ASCENDS, sandbox->text, position, count),
                          ret);
}
