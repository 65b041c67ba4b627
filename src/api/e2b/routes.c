/* routes.c: the routes of E2B's control plane, and those of envd, the agent that E2B runs in each guest. */
#include "api/e2b/format.h"
#include "api/e2b/handlers.h"

/* clang-format off */
static RouteTable sandbox_routes = {
        ROUTE("POST", "/sandboxes", ACTION_CHANGE_SANDBOXES, e2b_create_sandbox,
              .request = "E2bCreate", .status = 201),
        ROUTE("POST", "/v2/sandboxes", ACTION_CHANGE_SANDBOXES, e2b_create_sandbox,
              .request = "E2bCreate", .status = 201),
        ROUTE("GET", "/sandboxes", ACTION_READ_SANDBOXES, e2b_list_running_sandboxes, .status = 200),
        ROUTE("GET", "/v2/sandboxes", ACTION_READ_SANDBOXES, e2b_list_sandboxes, .status = 200),
        ROUTE("GET", "/sandboxes/{sandbox_id}", ACTION_READ_SANDBOXES, e2b_get_sandbox, .status = 200),
        ROUTE("DELETE", "/sandboxes/{sandbox_id}", ACTION_CHANGE_SANDBOXES, e2b_kill_sandbox, .status = 204),
        ROUTE("POST", "/sandboxes/{sandbox_id}/connect", ACTION_USE_GUEST, e2b_connect_sandbox,
              .request = "E2bConnect", .status = 200),
        ROUTE("POST", "/v2/sandboxes/{sandbox_id}/connect", ACTION_USE_GUEST, e2b_connect_sandbox,
              .request = "E2bConnect", .status = 200),
        ROUTE("POST", "/sandboxes/{sandbox_id}/resume", ACTION_CHANGE_SANDBOXES, e2b_connect_sandbox,
              .request = "E2bConnect", .status = 201),
        ROUTE("POST", "/sandboxes/{sandbox_id}/pause", ACTION_CHANGE_SANDBOXES, e2b_pause_sandbox,
              .request = "E2bPause", .status = 204),
        ROUTE("POST", "/sandboxes/{sandbox_id}/timeout", ACTION_CHANGE_SANDBOXES, e2b_set_timeout,
              .request = "E2bTimeout", .status = 204),
        ROUTE("POST", "/sandboxes/{sandbox_id}/refreshes", ACTION_CHANGE_SANDBOXES, e2b_refresh_sandbox,
              .request = "E2bRefresh", .status = 204),
        ROUTE("PUT", "/sandboxes/{sandbox_id}/paused-retention", ACTION_CHANGE_SANDBOXES, e2b_set_retention,
              .request = "E2bRetention", .status = 204),
        ROUTE("PUT", "/sandboxes/{sandbox_id}/network", ACTION_CHANGE_SANDBOXES, e2b_set_network,
              .request = "E2bNetwork", .status = 204),
        ROUTE("GET", "/sandboxes/{sandbox_id}/metrics", ACTION_READ_SANDBOXES, e2b_get_metrics,
              .status = 200),
        ROUTE("POST", "/sandboxes/{sandbox_id}/snapshots", ACTION_SAVE_SANDBOX_AS_TEMPLATE,
              e2b_create_snapshot, .request = "E2bSnapshot", .status = 201),
        ROUTE("POST", "/sandboxes/{sandbox_id}/fork", ACTION_CHANGE_SANDBOXES, e2b_fork_sandbox,
              .request = "E2bFork", .status = 201),
        ROUTE("GET", "/snapshots", ACTION_READ_TEMPLATES, e2b_list_snapshots, .status = 200),
        NULL,
};

static RouteTable template_routes = {
        ROUTE("POST", "/v3/templates", ACTION_CHANGE_TEMPLATES, e2b_create_build,
              .request = "E2bNewBuild", .status = 202),
        ROUTE("GET", "/templates/{template}/files/{hash}", ACTION_CHANGE_TEMPLATES, e2b_offer_upload,
              .status = 201),
        ROUTE("PUT", "/templates/uploads/{blob_id}/{token}", ACTION_UPLOAD_BUILD_FILES, e2b_receive_upload,
              .status = 200, .framing = FRAMING_RAW),
        ROUTE("POST", "/v2/templates/{template}/builds/{build_id}", ACTION_CHANGE_TEMPLATES, e2b_start_build,
              .request = "E2bBuild", .status = 202),
        ROUTE("GET", "/templates/{template}/builds/{build_id}/status", ACTION_READ_TEMPLATES,
              e2b_get_build_status, .status = 200),
        ROUTE("GET", "/templates/aliases/{template}", ACTION_READ_TEMPLATES, e2b_find_alias, .status = 200),
        ROUTE("GET", "/templates/{template}/builds", ACTION_READ_TEMPLATES, e2b_list_builds, .status = 200),
        ROUTE("POST", "/templates/tags", ACTION_CHANGE_TEMPLATES, e2b_assign_tags,
              .request = "E2bTag", .status = 201),
        ROUTE("DELETE", "/templates/tags", ACTION_CHANGE_TEMPLATES, e2b_remove_tags,
              .request = "E2bUntag", .status = 204),
        ROUTE("GET", "/templates/{template}/tags", ACTION_READ_TEMPLATES, e2b_list_tags, .status = 200),
        ROUTE("GET", "/templates", ACTION_READ_TEMPLATES, e2b_list_templates, .status = 200),
        ROUTE("GET", "/v2/templates", ACTION_READ_TEMPLATES, e2b_list_templates, .status = 200),
        ROUTE("GET", "/v2/templates/{template}", ACTION_READ_TEMPLATES, e2b_get_template, .status = 200),
        ROUTE("DELETE", "/templates/{template}", ACTION_CHANGE_TEMPLATES, e2b_delete_template, .status = 204),
        NULL,
};

static RouteTable secret_routes = {
        ROUTE("POST", "/secrets", ACTION_CHANGE_SECRETS, e2b_create_secret,
              .request = "E2bNewSecret", .status = 201, .operation_id = "createSecret"),
        ROUTE("GET", "/secrets", ACTION_READ_SECRETS, e2b_list_secrets, .status = 200),
        ROUTE("GET", "/secrets/{secret}", ACTION_READ_SECRETS, e2b_get_secret, .status = 200),
        ROUTE("POST", "/secrets/{secret}", ACTION_CHANGE_SECRETS, e2b_update_secret,
              .request = "E2bSecret", .status = 200, .operation_id = "updateSecret"),
        ROUTE("DELETE", "/secrets/{secret}", ACTION_CHANGE_SECRETS, e2b_delete_secret,
              .status = 204, .operation_id = "deleteSecret"),
        NULL,
};

static RouteTable volume_routes = {
        ROUTE("POST", "/volumes", ACTION_CHANGE_VOLUMES, e2b_create_volume,
              .request = "E2bNewVolume", .status = 201),
        ROUTE("GET", "/volumes", ACTION_READ_VOLUMES, e2b_list_volumes, .status = 200),
        /* Its reply holds the token for the volume's contents. */
        ROUTE("GET", "/volumes/{volume_id}", ACTION_CHANGE_VOLUMES, e2b_get_volume, .status = 200),
        ROUTE("DELETE", "/volumes/{volume_id}", ACTION_CHANGE_VOLUMES, e2b_delete_volume, .status = 204),
        ROUTE("GET", "/volumecontent/{volume_id}/path", ACTION_USE_VOLUME_CONTENTS, e2b_stat_in_volume,
              .status = 200),
        ROUTE("PATCH", "/volumecontent/{volume_id}/path", ACTION_USE_VOLUME_CONTENTS, e2b_stat_in_volume,
              .request = "E2bOwnership", .status = 200),
        ROUTE("DELETE", "/volumecontent/{volume_id}/path", ACTION_USE_VOLUME_CONTENTS, e2b_remove_in_volume,
              .status = 204),
        ROUTE("GET", "/volumecontent/{volume_id}/dir", ACTION_USE_VOLUME_CONTENTS, e2b_list_in_volume,
              .status = 200),
        ROUTE("POST", "/volumecontent/{volume_id}/dir", ACTION_USE_VOLUME_CONTENTS,
              e2b_make_directory_in_volume, .status = 201),
        ROUTE("GET", "/volumecontent/{volume_id}/file", ACTION_USE_VOLUME_CONTENTS, e2b_read_in_volume,
              .status = 200),
        ROUTE("PUT", "/volumecontent/{volume_id}/file", ACTION_USE_VOLUME_CONTENTS, e2b_write_in_volume,
              .status = 201, .framing = FRAMING_RAW),
        NULL,
};

static RouteTable envd_routes = {
        ROUTE("GET", "/health", ACTION_CHECK_ENVD_HEALTH, e2b_get_health, .status = 204),
        ROUTE("GET", "/envs", ACTION_USE_ENVD, e2b_get_environment, .status = 200),
        ROUTE("GET", "/files", ACTION_USE_ENVD, e2b_download, .status = 200, .framing = FRAMING_RAW),
        ROUTE("POST", "/files", ACTION_USE_ENVD, e2b_upload, .status = 200, .framing = FRAMING_RAW),
        NULL,
};

static RouteTable process_routes = {
        ROUTE("POST", "/process.Process/Start", ACTION_USE_ENVD, e2b_start_process,
              .request = "E2bStart", .status = 200, .framing = FRAMING_STREAM),
        ROUTE("POST", "/process.Process/Connect", ACTION_USE_ENVD, e2b_connect_process,
              .request = "E2bProcess", .status = 200, .framing = FRAMING_STREAM),
        ROUTE("POST", "/process.Process/List", ACTION_USE_ENVD, e2b_list_processes,
              .request = "E2bEmpty", .status = 200, .framing = FRAMING_UNARY),
        ROUTE("POST", "/process.Process/SendInput", ACTION_USE_ENVD, e2b_send_input,
              .request = "E2bProcess", .status = 200, .framing = FRAMING_UNARY),
        ROUTE("POST", "/process.Process/StreamInput", ACTION_USE_ENVD, e2b_stream_input,
              .request = "E2bInputFrame", .status = 200, .framing = FRAMING_DUPLEX),
        ROUTE("POST", "/process.Process/CloseStdin", ACTION_USE_ENVD, e2b_close_input,
              .request = "E2bProcess", .status = 200, .framing = FRAMING_UNARY),
        ROUTE("POST", "/process.Process/SendSignal", ACTION_USE_ENVD, e2b_signal_process,
              .request = "E2bProcess", .status = 200, .framing = FRAMING_UNARY),
        ROUTE("POST", "/process.Process/Update", ACTION_USE_ENVD, e2b_resize_terminal,
              .request = "E2bProcess", .status = 200, .framing = FRAMING_UNARY),
        NULL,
};

static RouteTable filesystem_routes = {
        ROUTE("POST", "/filesystem.Filesystem/Stat", ACTION_USE_ENVD, e2b_stat,
              .request = "E2bPath", .status = 200, .framing = FRAMING_UNARY),
        ROUTE("POST", "/filesystem.Filesystem/MakeDir", ACTION_USE_ENVD, e2b_make_directory,
              .request = "E2bPath", .status = 200, .framing = FRAMING_UNARY),
        ROUTE("POST", "/filesystem.Filesystem/Move", ACTION_USE_ENVD, e2b_move,
              .request = "E2bMove", .status = 200, .framing = FRAMING_UNARY),
        ROUTE("POST", "/filesystem.Filesystem/ListDir", ACTION_USE_ENVD, e2b_list_directory,
              .request = "E2bPath", .status = 200, .framing = FRAMING_UNARY),
        ROUTE("POST", "/filesystem.Filesystem/Remove", ACTION_USE_ENVD, e2b_remove,
              .request = "E2bPath", .status = 200, .framing = FRAMING_UNARY),
        ROUTE("POST", "/filesystem.Filesystem/WatchDir", ACTION_USE_ENVD, e2b_watch_directory,
              .request = "E2bPath", .status = 200, .framing = FRAMING_STREAM),
        ROUTE("POST", "/filesystem.Filesystem/CreateWatcher", ACTION_USE_ENVD, e2b_create_watcher,
              .request = "E2bPath", .status = 200, .framing = FRAMING_UNARY),
        ROUTE("POST", "/filesystem.Filesystem/GetWatcherEvents", ACTION_USE_ENVD, e2b_get_watcher_events,
              .request = "E2bWatcher", .status = 200, .framing = FRAMING_UNARY),
        ROUTE("POST", "/filesystem.Filesystem/RemoveWatcher", ACTION_USE_ENVD, e2b_remove_watcher,
              .request = "E2bWatcher", .status = 200, .framing = FRAMING_UNARY),
        NULL,
};

const Route *const *const e2b_route_tables[] = {
        sandbox_routes,
        template_routes,
        secret_routes,
        volume_routes,
        envd_routes,
        process_routes,
        filesystem_routes,
        NULL,
};

const Route *const *const envd_route_tables[] = {
        envd_routes,
        process_routes,
        filesystem_routes,
        NULL,
};
/* clang-format on */
