/* routes.c: gathers the route tables of the native API, which are beside their handlers. */
#include "api/native/routes.h"

#include "api/native/handlers.h"

/* clang-format off */
/* The tier says which document it is. They are below the prefixes too, for a host that passes on only those. */
static RouteTable openapi_routes = {
        ROUTE("GET", "/openapi-m1.json", ACTION_PUBLIC, handle_get_openapi,
              .status = 200, .tier = TIER_SUPPORTED, .flags = ROUTE_AT_ROOT),
        ROUTE("GET", "/openapi.json", ACTION_PUBLIC, handle_get_openapi,
              .status = 200, .tier = TIER_INCUBATING, .flags = ROUTE_AT_ROOT),
        ROUTE("GET", "/openapi-full.json", ACTION_READ_BASICS, handle_get_openapi,
              .status = 200, .tier = TIER_FULL, .flags = ROUTE_AT_ROOT),
        ROUTE("GET", "/llms.txt", ACTION_PUBLIC, handle_get_llms_text,
              .status = 200, .tier = TIER_INCUBATING, .flags = ROUTE_AT_ROOT),
        ROUTE("GET", "/openapi-m1.json", ACTION_PUBLIC, handle_get_openapi,
              .status = 200, .tier = TIER_SUPPORTED),
        ROUTE("GET", "/openapi.json", ACTION_PUBLIC, handle_get_openapi,
              .status = 200, .tier = TIER_INCUBATING),
        ROUTE("GET", "/openapi-full.json", ACTION_READ_BASICS, handle_get_openapi,
              .status = 200, .tier = TIER_FULL),
        ROUTE("GET", "/llms.txt", ACTION_PUBLIC, handle_get_llms_text, .status = 200, .tier = TIER_INCUBATING),
        NULL,
};

/* In the order of the OpenAPI documents. */
const Route *const *const native_route_tables[] = {
        sandbox_routes,
        checkpoint_routes,
        lifecycle_routes,
        observation_routes,
        activity_routes,
        operation_routes,
        session_routes,
        file_routes,
        port_routes,
        process_routes,
        credential_routes,
        network_routes,
        status_routes,
        template_routes,
        volume_routes,
        event_routes,
        identity_routes,
        account_admin_routes,
        warm_pool_routes,
        egress_admin_routes,
        appliance_routes,
        rack_routes,
        monitoring_routes,
        openapi_routes,
        NULL,
};
/* clang-format on */
