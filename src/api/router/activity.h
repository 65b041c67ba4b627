/* activity.h: the router's part in the activity record: it says what each request is, and which sandbox it is
 * about, without any help from the route. lib/service/activity/activity.h has the rest. */
#pragma once

#include "api/router/call.h"

/* Call it once the request's body is read, or the request is refused. */
void route_describe_activity(Call *call, const RouteMatch *match);

/* Call it once the request has been answered. The match has no route if none was found. */
void route_record_activity(Call *call, const RouteMatch *match);

/* The sandbox that the path names, in either API's spelling, or an empty ID. */
Uuid route_sandbox(const RouteMatch *match);
