/* routes.h: the tables behind the native API's dispatch, permissions, body checks and OpenAPI documents. */
#pragma once

#include "api/native/call.h"

#define FILE_BODY_MAX (24 * MIB) /* 16 MiB in base64, and room for a client that escapes its slashes. */
#define PROXY_SUFFIX "/proxy"

/* sandbox/routes.c */
extern RouteTable sandbox_routes, checkpoint_routes, lifecycle_routes, observation_routes, operation_routes,
        volume_routes;
/* guest/routes.c */
extern RouteTable session_routes, file_routes, port_routes, process_routes;
/* activity/routes.c */
extern RouteTable activity_routes;
/* network/routes.c */
extern RouteTable credential_routes, network_routes, egress_admin_routes;
/* node/routes.c */
extern RouteTable status_routes, warm_pool_routes, appliance_routes, rack_routes, monitoring_routes;
/* template/routes.c */
extern RouteTable template_routes;
/* account/routes.c */
extern RouteTable event_routes, identity_routes, account_admin_routes;

/* All of them. The list ends with NULL. */
extern const Route *const *const native_route_tables[];
