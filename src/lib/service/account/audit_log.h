/* audit_log.h: reads the audit trail, which covers every organization and is for the operator alone. */
#pragma once

#include "lib/service/page.h"

/* BY_SEQUENCE, newest first. */
int audit_log_list(Caller *caller, const PageRequest *request, PageRows *ret);
