/* routes.c: see call.h. */
#include "api/e2b/handlers.h"

#define PROCESS(name) "POST", "/process.Process/" name, ACCESS_GUEST
#define FILESYSTEM(name) "POST", "/filesystem.Filesystem/" name, ACCESS_GUEST
#define IN_VOLUME(method, name) method, "/volumecontent/*/" name, ACCESS_VOLUME

/* clang-format off */
const Route e2b_routes[] = {
        { "POST",   "/sandboxes",                    ACCESS_KEY, .wire = WIRE_JSON, .status = 201, .request = "E2bCreate", .handler = e2b_create_sandbox },
        { "POST",   "/v2/sandboxes",                 ACCESS_KEY, .wire = WIRE_JSON, .status = 201, .request = "E2bCreate", .handler = e2b_create_sandbox },
        { "GET",    "/sandboxes",                    ACCESS_KEY, .wire = WIRE_JSON, .status = 200, .request = NULL, .handler = e2b_list_running_sandboxes },
        { "GET",    "/v2/sandboxes",                 ACCESS_KEY, .wire = WIRE_JSON, .status = 200, .request = NULL, .handler = e2b_list_sandboxes },
        { "GET",    "/sandboxes/#",                  ACCESS_KEY, .wire = WIRE_JSON, .status = 200, .request = NULL, .handler = e2b_get_sandbox },
        { "DELETE", "/sandboxes/#",                  ACCESS_KEY, .wire = WIRE_JSON, .status = 204, .request = NULL, .handler = e2b_kill_sandbox },
        { "POST",   "/sandboxes/#/connect",          ACCESS_KEY, .wire = WIRE_JSON, .status = 200, .request = "E2bConnect", .handler = e2b_connect_sandbox },
        { "POST",   "/v2/sandboxes/#/connect",       ACCESS_KEY, .wire = WIRE_JSON, .status = 200, .request = "E2bConnect", .handler = e2b_connect_sandbox },
        { "POST",   "/sandboxes/#/resume",           ACCESS_KEY, .wire = WIRE_JSON, .status = 201, .request = "E2bConnect", .handler = e2b_connect_sandbox },
        { "POST",   "/sandboxes/#/pause",            ACCESS_KEY, .wire = WIRE_JSON, .status = 204, .request = "E2bPause", .handler = e2b_pause_sandbox },
        { "POST",   "/sandboxes/#/timeout",          ACCESS_KEY, .wire = WIRE_JSON, .status = 204, .request = "E2bTimeout", .handler = e2b_set_timeout },
        { "POST",   "/sandboxes/#/refreshes",        ACCESS_KEY, .wire = WIRE_JSON, .status = 204, .request = "E2bRefresh", .handler = e2b_refresh_sandbox },
        { "PUT",    "/sandboxes/#/paused-retention", ACCESS_KEY, .wire = WIRE_JSON, .status = 204, .request = "E2bRetention", .handler = e2b_set_retention },
        { "PUT",    "/sandboxes/#/network",          ACCESS_KEY, .wire = WIRE_JSON, .status = 204, .request = "E2bNetwork", .handler = e2b_set_network },
        { "GET",    "/sandboxes/#/metrics",          ACCESS_KEY, .wire = WIRE_JSON, .status = 200, .request = NULL, .handler = e2b_get_metrics },
        { "POST",   "/sandboxes/#/snapshots",        ACCESS_KEY, .wire = WIRE_JSON, .status = 201, .request = "E2bSnapshot", .handler = e2b_create_snapshot },
        { "POST",   "/sandboxes/#/fork",             ACCESS_KEY, .wire = WIRE_JSON, .status = 201, .request = "E2bFork", .handler = e2b_fork_sandbox },
        { "GET",    "/snapshots",                    ACCESS_KEY, .wire = WIRE_JSON, .status = 200, .request = NULL, .handler = e2b_list_snapshots },

        { "POST",   "/v3/templates",                 ACCESS_KEY, .wire = WIRE_JSON, .status = 202, .request = "E2bNewBuild", .handler = e2b_create_build },
        { "GET",    "/templates/*/files/*",          ACCESS_KEY, .wire = WIRE_JSON, .status = 201, .request = NULL, .handler = e2b_offer_upload },
        { "PUT",    "/templates/uploads/*/*",     ACCESS_UPLOAD, .wire = WIRE_RAW, .status = 200, .request = NULL, .handler = e2b_receive_upload },
        { "POST",   "/v2/templates/*/builds/*",      ACCESS_KEY, .wire = WIRE_JSON, .status = 202, .request = "E2bBuild", .handler = e2b_start_build },
        { "GET",    "/templates/*/builds/*/status",  ACCESS_KEY, .wire = WIRE_JSON, .status = 200, .request = NULL, .handler = e2b_get_build_status },
        { "GET",    "/templates/aliases/*",          ACCESS_KEY, .wire = WIRE_JSON, .status = 200, .request = NULL, .handler = e2b_find_alias },
        { "GET",    "/templates/*/builds",           ACCESS_KEY, .wire = WIRE_JSON, .status = 200, .request = NULL, .handler = e2b_list_builds },
        { "POST",   "/templates/tags",               ACCESS_KEY, .wire = WIRE_JSON, .status = 201, .request = "E2bTag", .handler = e2b_assign_tags },
        { "DELETE", "/templates/tags",               ACCESS_KEY, .wire = WIRE_JSON, .status = 204, .request = "E2bUntag", .handler = e2b_remove_tags },
        { "GET",    "/templates/*/tags",             ACCESS_KEY, .wire = WIRE_JSON, .status = 200, .request = NULL, .handler = e2b_list_tags },
        { "GET",    "/templates",                    ACCESS_KEY, .wire = WIRE_JSON, .status = 200, .request = NULL, .handler = e2b_list_templates },
        { "GET",    "/v2/templates",                 ACCESS_KEY, .wire = WIRE_JSON, .status = 200, .request = NULL, .handler = e2b_list_templates },
        { "GET",    "/v2/templates/*",               ACCESS_KEY, .wire = WIRE_JSON, .status = 200, .request = NULL, .handler = e2b_get_template },
        { "DELETE", "/templates/*",                  ACCESS_KEY, .wire = WIRE_JSON, .status = 204, .request = NULL, .handler = e2b_delete_template },

        { "POST",   "/secrets",                      ACCESS_KEY, .wire = WIRE_JSON, .status = 201, .request = "E2bNewSecret", .handler = e2b_create_secret },
        { "GET",    "/secrets",                      ACCESS_KEY, .wire = WIRE_JSON, .status = 200, .request = NULL, .handler = e2b_list_secrets },
        { "GET",    "/secrets/*",                    ACCESS_KEY, .wire = WIRE_JSON, .status = 200, .request = NULL, .handler = e2b_get_secret },
        { "POST",   "/secrets/*",                    ACCESS_KEY, .wire = WIRE_JSON, .status = 200, .request = "E2bSecret", .handler = e2b_update_secret },
        { "DELETE", "/secrets/*",                    ACCESS_KEY, .wire = WIRE_JSON, .status = 204, .request = NULL, .handler = e2b_delete_secret },

        { "POST",   "/volumes",                      ACCESS_KEY, .wire = WIRE_JSON, .status = 201, .request = "E2bNewVolume", .handler = e2b_create_volume },
        { "GET",    "/volumes",                      ACCESS_KEY, .wire = WIRE_JSON, .status = 200, .request = NULL, .handler = e2b_list_volumes },
        { "GET",    "/volumes/*",                    ACCESS_KEY, .wire = WIRE_JSON, .status = 200, .request = NULL, .handler = e2b_get_volume },
        { "DELETE", "/volumes/*",                    ACCESS_KEY, .wire = WIRE_JSON, .status = 204, .request = NULL, .handler = e2b_delete_volume },
        { IN_VOLUME("GET", "path"),    .wire = WIRE_JSON, .status = 200, .request = NULL, .handler = e2b_stat_in_volume },
        { IN_VOLUME("PATCH", "path"),  .wire = WIRE_JSON, .status = 200, .request = "E2bOwnership", .handler = e2b_stat_in_volume },
        { IN_VOLUME("DELETE", "path"), .wire = WIRE_JSON, .status = 204, .request = NULL, .handler = e2b_remove_in_volume },
        { IN_VOLUME("GET", "dir"),     .wire = WIRE_JSON, .status = 200, .request = NULL, .handler = e2b_list_in_volume },
        { IN_VOLUME("POST", "dir"),    .wire = WIRE_JSON, .status = 201, .request = NULL, .handler = e2b_make_directory_in_volume },
        { IN_VOLUME("GET", "file"),    .wire = WIRE_JSON, .status = 200, .request = NULL, .handler = e2b_read_in_volume },
        { IN_VOLUME("PUT", "file"),    .wire = WIRE_RAW, .status = 201, .request = NULL, .handler = e2b_write_in_volume },

        { "GET",  "/health", ACCESS_GUEST, .wire = WIRE_JSON, .status = 204, .request = NULL, .handler = e2b_get_health },
        { "GET",  "/envs",   ACCESS_GUEST, .wire = WIRE_JSON, .status = 200, .request = NULL, .handler = e2b_get_environment },
        { "GET",  "/files",  ACCESS_GUEST, .wire = WIRE_RAW, .status = 200, .request = NULL, .handler = e2b_download },
        { "POST", "/files",  ACCESS_GUEST, .wire = WIRE_RAW, .status = 200, .request = NULL, .handler = e2b_upload },

        { PROCESS("Start"),       .wire = WIRE_STREAM, .status = 200, .request = "E2bStart", .handler = e2b_start_process },
        { PROCESS("Connect"),     .wire = WIRE_STREAM, .status = 200, .request = "E2bProcess", .handler = e2b_connect_process },
        { PROCESS("List"),        .wire = WIRE_UNARY, .status = 200, .request = "E2bEmpty", .handler = e2b_list_processes },
        { PROCESS("SendInput"),   .wire = WIRE_UNARY, .status = 200, .request = "E2bProcess", .handler = e2b_send_input },
        { PROCESS("StreamInput"), .wire = WIRE_DUPLEX, .status = 200, .request = "E2bInputFrame", .handler = e2b_stream_input },
        { PROCESS("CloseStdin"),  .wire = WIRE_UNARY, .status = 200, .request = "E2bProcess", .handler = e2b_close_input },
        { PROCESS("SendSignal"),  .wire = WIRE_UNARY, .status = 200, .request = "E2bProcess", .handler = e2b_signal_process },
        { PROCESS("Update"),      .wire = WIRE_UNARY, .status = 200, .request = "E2bProcess", .handler = e2b_resize_terminal },

        { FILESYSTEM("Stat"),             .wire = WIRE_UNARY, .status = 200, .request = "E2bPath", .handler = e2b_stat },
        { FILESYSTEM("MakeDir"),          .wire = WIRE_UNARY, .status = 200, .request = "E2bPath", .handler = e2b_make_directory },
        { FILESYSTEM("Move"),             .wire = WIRE_UNARY, .status = 200, .request = "E2bMove", .handler = e2b_move },
        { FILESYSTEM("ListDir"),          .wire = WIRE_UNARY, .status = 200, .request = "E2bPath", .handler = e2b_list_directory },
        { FILESYSTEM("Remove"),           .wire = WIRE_UNARY, .status = 200, .request = "E2bPath", .handler = e2b_remove },
        { FILESYSTEM("WatchDir"),         .wire = WIRE_STREAM, .status = 200, .request = "E2bPath", .handler = e2b_watch_directory },
        { FILESYSTEM("CreateWatcher"),    .wire = WIRE_UNARY, .status = 200, .request = "E2bPath", .handler = e2b_create_watcher },
        { FILESYSTEM("GetWatcherEvents"), .wire = WIRE_UNARY, .status = 200, .request = "E2bWatcher", .handler = e2b_get_watcher_events },
        { FILESYSTEM("RemoveWatcher"),    .wire = WIRE_UNARY, .status = 200, .request = "E2bWatcher", .handler = e2b_remove_watcher },
        {},
};
/* clang-format on */

const char *e2b_audited_as(const Route *route) {
        return route->handler == e2b_create_secret   ? "createSecret"
               : route->handler == e2b_update_secret ? "updateSecret"
               : route->handler == e2b_delete_secret ? "deleteSecret"
                                                     : NULL;
}
