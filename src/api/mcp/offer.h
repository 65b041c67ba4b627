/* offer.h: the tools as one key is shown them, so that a model does not plan with what it would be refused.
 * Nothing is enforced here: the service layer judges each call, whether or not it was offered. */
#pragma once

#include "lib/service/service.h"

/* Gives the array for tools/list. */
int tools_offer(Caller *caller, json_t **ret);
