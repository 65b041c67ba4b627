/* routes.c: the native routes for the activity record. None of them changes it. */
#include "api/native/routes.h"

#include "api/native/activity/handlers.h"

#define ACTIVITY "/sandboxes/{sandbox_id}/activity"

/* clang-format off */
RouteTable activity_routes = {
        ROUTE("GET", ACTIVITY, ACTION_READ_SANDBOXES, handle_list_activity,
              .operation_id = "listSandboxActivity",
              .summary = "List what was done to a sandbox, with its network log, oldest first",
              .status = 200, .response = "ActivityEntry", .tier = TIER_INCUBATING,
              .flags = ROUTE_PAGED | ROUTE_REVERSES | ROUTE_FILTERS_KIND),
        ROUTE("GET", ACTIVITY ".jsonl", ACTION_READ_SANDBOXES, handle_export_activity_json,
              .operation_id = "exportSandboxActivityJson", .summary = "Export all of that as JSON lines",
              .status = 200, .tier = TIER_INCUBATING,
              .flags = ROUTE_DOWNLOADS | ROUTE_REVERSES | ROUTE_FILTERS_KIND),
        ROUTE("GET", ACTIVITY ".csv", ACTION_READ_SANDBOXES, handle_export_activity_csv,
              .operation_id = "exportSandboxActivityCsv", .summary = "Export all of that as CSV",
              .status = 200, .text_type = "text/csv", .tier = TIER_INCUBATING,
              .flags = ROUTE_REVERSES | ROUTE_FILTERS_KIND),
        ROUTE("GET", "/deleted-sandboxes", ACTION_READ_SANDBOXES, handle_list_deleted_sandboxes,
              .operation_id = "listDeletedSandboxes",
              .summary = "List the deleted sandboxes that still have a record, newest first; takes ?name=",
              .status = 200, .response = "DeletedSandbox", .tier = TIER_INCUBATING, .flags = ROUTE_PAGED),
        NULL,
};
/* clang-format on */
