/* handlers.h: the handlers of every subject, for the route table. */
#pragma once

#include "api/native/account/handlers.h"
#include "api/native/guest/handlers.h"
#include "api/native/network/handlers.h"
#include "api/native/node/handlers.h"
#include "api/native/sandbox/handlers.h"
#include "api/native/template/handlers.h"

/* llms.c */
int handle_get_llms_text(Call *call);

/* openapi.c */
int handle_get_openapi(Call *call);
