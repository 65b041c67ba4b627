/* oversight.h: the operator's reach into every organization's sandboxes. The caller must be authorized as the
 * operator. */
#pragma once

#include "lib/service/page.h"

/* As sandboxes_list(), but of the given organization, or with NULL of all. BY_ID. */
int oversight_list_sandboxes(Caller *caller, const Uuid *organization, const PageRequest *request,
                             PageRows *ret);

/* From now on the caller acts within the organization that owns the sandbox or the operation, so the
 * functions for a tenant apply. It keeps its key, which the sandbox's activity record then names. */
int oversight_enter_sandbox(Caller *caller, const Uuid *sandbox);
int oversight_enter_operation(Caller *caller, const Uuid *operation);
