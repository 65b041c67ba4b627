/* network_log.c: lists the network log. Each owner and each direction has a statement of its own, which fits
 * an index. */
#include "lib/service/network/network_log.h"

#include "lib/service/sandbox/sandboxes.h"

#define OF_ORGANIZATION "SELECT * FROM network_log WHERE" OF_SANDBOX_IN_SCOPE(1, 4)
#define OF_SANDBOX "SELECT * FROM network_log WHERE sandbox_id = $1"

int network_log_list(Caller *caller, const Uuid *sandbox, bool newest_first, const PageRequest *request,
                     PageRows *ret) {
        const char *organization = organization_of(caller), *key = bounded_key_of(caller),
                   *position = request->after;
        int64_t count = request->limit + 1;

        if (!sandbox)
                return page_fetch(
                        caller, request,
                        newest_first
                                ? SQL(OF_ORGANIZATION SEQUENCE_DESCENDS, organization, position, count, key)
                                : SQL(OF_ORGANIZATION SEQUENCE_ASCENDS, organization, position, count, key),
                        ret);

        int r = sandbox_require_record(caller, sandbox);
        if (r < 0)
                return r;

        return page_fetch(caller, request,
                          newest_first ? SQL(OF_SANDBOX SEQUENCE_DESCENDS, sandbox->text, position, count)
                                       : SQL(OF_SANDBOX SEQUENCE_ASCENDS, sandbox->text, position, count),
                          ret);
}
